package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

func (s *Server) authorizeTransaction(c *caller, transactionalID string) error {
	return s.authorize(c, acl.Write, acl.TransactionalID(transactionalID))
}

// authorizeProducer lets a client have an id of its own if it can write somewhere (KIP-679).
func (s *Server) authorizeProducer(c *caller, transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return s.authorizeTransaction(c, *transactionalID)
	case s.Policy != nil && s.Policy.AllowsSome(s.Image().ACLs(), c.client(), acl.Write, kmsg.ACLResourceTypeTopic):
		return nil
	default:
		return s.authorize(c, acl.IdempotentWrite, acl.Cluster)
	}
}

// authorizeBatches refuses a whole Produce that has a batch of a transaction which the caller may not write.
func (s *Server) authorizeBatches(c *caller, req *kmsg.ProduceRequest) error {
	if s.Policy == nil || req.TransactionID == nil { // without an id, appendBatch refuses such a batch
		return nil
	}
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			if header, err := batch.Frame(p.Records); err == nil && header.Attributes.Has(batch.Transactional) {
				return s.authorizeTransaction(c, *req.TransactionID)
			}
		}
	}
	return nil
}

// authorizeWrite takes a topic's name in the request, and the topic if there is one. An unknown id stands for no name.
func (s *Server) authorizeWrite(c *caller, req *kmsg.ProduceRequest, name string, topic *replica.Topic) error {
	if topic != nil {
		name = topic.Name
	} else if req.Version >= firstProduceByID {
		return nil
	}
	return s.authorize(c, acl.Write, acl.Topic(name))
}
