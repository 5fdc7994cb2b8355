package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// This feature moves clients to transaction version 2 (KIP-890). Version 1 is served as well.
const (
	transactionFeature = "transaction.version"
	transactionLevel   = record.BumpingVersion
)

// addPartitionsToTxn serves the versions that clients send. Later ones are for Kafka's brokers to ask each other.
func (s *Server) addPartitionsToTxn(
	ctx context.Context, c *caller, req *kmsg.AddPartitionsToTxnRequest,
) *kmsg.AddPartitionsToTxnResponse {
	var partitions []kafka.TopicPartition
	for _, topic := range req.Topics {
		partitions = appendPartitions(partitions, topic.Topic, topic.Partitions)
	}
	var denied, unknown record.Partitions
	err := s.authorizeTransaction(c, req.TransactionalID)
	if err == nil {
		denied, unknown, err = s.checkTxnPartitions(ctx, c, partitions)
	}
	if err == nil {
		err = s.Transactions.AddPartitionsToTxn(ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch),
			partitions)
	}
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	for topic, numbers := range record.Partitions(nil).With(partitions).ByTopic() {
		results := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic}
		for _, number := range numbers {
			result := kmsg.AddPartitionsToTxnResponseTopicPartition{
				Partition: number, ErrorCode: fencingCode(err, req.Version >= 2),
			}
			if tp := (kafka.TopicPartition{Topic: topic, Partition: kafka.Partition(number)}); denied.Has(tp) {
				result.ErrorCode = kerr.TopicAuthorizationFailed.Code
			} else if unknown.Has(tp) {
				result.ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
			results.Partitions = append(results.Partitions, result)
		}
		resp.Topics = append(resp.Topics, results)
	}
	return resp
}

func appendPartitions(partitions []kafka.TopicPartition, topic string, numbers []int32) []kafka.TopicPartition {
	for _, number := range numbers {
		partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: kafka.Partition(number)})
	}
	return partitions
}

// checkTxnPartitions returns those that the caller may not write, those that do not exist and, if there are any,
// the error for the others.
func (s *Server) checkTxnPartitions(
	ctx context.Context, c *caller, partitions []kafka.TopicPartition,
) (denied, unknown record.Partitions, err error) {
	var allowed, refused []kafka.TopicPartition
	for _, p := range partitions {
		if s.authorize(c, acl.Write, acl.Topic(p.Topic)) == nil {
			allowed = append(allowed, p)
		} else {
			refused = append(refused, p)
		}
	}
	unknown, err = s.findUnknown(ctx, allowed)
	if len(refused) > 0 {
		return denied.With(refused), unknown, kerr.OperationNotAttempted
	}
	return nil, unknown, err
}

// findUnknown returns the partitions that do not exist and, if there are any, the error for the others.
func (s *Server) findUnknown(ctx context.Context, partitions []kafka.TopicPartition) (record.Partitions, error) {
	exists := func(p kafka.TopicPartition) bool {
		topic := s.Image().Topic(p.Topic)
		return topic != nil && topic.Partitions.Has(p.Partition)
	}
	unknown := slices.DeleteFunc(slices.Clone(partitions), exists)
	if len(unknown) == 0 {
		return nil, nil
	}
	if s.Controller.ReadIndex(ctx) != nil { // another node may have shown them to the client
		return nil, kerr.CoordinatorNotAvailable
	}
	unknown = slices.DeleteFunc(unknown, exists)
	if len(unknown) == 0 {
		return nil, nil
	}
	return record.Partitions(nil).With(unknown), kerr.OperationNotAttempted
}

func (s *Server) addOffsetsToTxn(
	ctx context.Context, c *caller, req *kmsg.AddOffsetsToTxnRequest,
) *kmsg.AddOffsetsToTxnResponse {
	resp := kmsg.NewPtrAddOffsetsToTxnResponse()
	if err := s.authorizeTxnOffsets(c, req.TransactionalID, req.Group); err != nil {
		resp.ErrorCode = kafka.Code(err)
		return resp
	}
	topic, err := s.internalTopic(ctx, kafka.OffsetsTopic)
	if err == nil {
		offsets := kafka.TopicPartition{
			Topic: topic.Name, Partition: coordinator.PartitionFor(req.Group, topic.Partitions.Len()),
		}
		err = s.Transactions.AddPartitionsToTxn(ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch),
			[]kafka.TopicPartition{offsets})
	}
	resp.ErrorCode = fencingCode(err, req.Version >= 2)
	return resp
}

func (s *Server) endTxn(ctx context.Context, c *caller, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	next, err := record.Nobody, s.authorizeTransaction(c, req.TransactionalID)
	if err == nil {
		next, err = s.Transactions.EndTxn(ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch),
			req.Commit, req.Version >= 5)
	}
	resp := kmsg.NewPtrEndTxnResponse()
	resp.ProducerID = int64(next.ID)
	resp.ProducerEpoch = int16(next.Epoch)
	resp.ErrorCode = fencingCode(err, req.Version >= 2)
	return resp
}
