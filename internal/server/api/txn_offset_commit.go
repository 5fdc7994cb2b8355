package api

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

const (
	firstTxnCommitWithAbortable      = 4
	firstTxnCommitThatAddsPartitions = 5
	firstTxnCommitByID               = 6 // which also brought GROUP_ID_NOT_FOUND and STALE_MEMBER_EPOCH
)

func (s *Server) txnOffsetCommit(
	ctx context.Context, c *caller, req *kmsg.TxnOffsetCommitRequest,
) *kmsg.TxnOffsetCommitResponse {
	refusal := s.authorizeTxnOffsets(c, req.TransactionalID, req.Group)
	offsets, known, refused := decodeCommit(s.offsetScope(c, refusal), asPlainCommit(req))
	if len(offsets) > 0 {
		outcomes, err := s.commitInTransaction(ctx, req, offsets)
		for i := range known {
			known[i].err = err
			if err == nil {
				known[i].err = outcomes[i]
			}
		}
	}
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	for _, results := range resultsByTopic(slices.Concat(refused, known)) {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: results[0].topic.name, TopicID: results[0].topic.id}
		for _, v := range results {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{
				Partition: v.partition, ErrorCode: kafka.Code(v.err),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (s *Server) authorizeTxnOffsets(c *caller, transactionalID, groupID string) error {
	if err := s.authorizeTransaction(c, transactionalID); err != nil {
		return err
	}
	return s.authorize(c, acl.Read, acl.Group(groupID))
}

// asPlainCommit returns the OffsetCommit that names the same offsets in the same way.
func asPlainCommit(req *kmsg.TxnOffsetCommitRequest) *kmsg.OffsetCommitRequest {
	plain := &kmsg.OffsetCommitRequest{Group: req.Group}
	if req.Version >= firstTxnCommitByID {
		plain.Version = 10
	}
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			})
		}
		plain.Topics = append(plain.Topics, topic)
	}
	return plain
}

func (s *Server) commitInTransaction(
	ctx context.Context, req *kmsg.TxnOffsetCommitRequest, offsets []machine.Offset,
) ([]error, error) {
	if req.Group == "" {
		return nil, kerr.InvalidGroupID
	}
	who := transactor{
		id: req.TransactionalID, producer: kafka.ProducerID(req.ProducerID),
		epoch:          kafka.ProducerEpoch(req.ProducerEpoch),
		implicit:       req.Version >= firstTxnCommitThatAddsPartitions,
		knowsAbortable: req.Version >= firstTxnCommitWithAbortable,
	}
	guard, err := s.guardOffsets(ctx, who, req.Group)
	if err != nil {
		return nil, err
	}
	return s.Groups.CommitOffsets(ctx, machine.CommitRequest{
		Claim:        groupClaim(req.Group, req.Generation, req.MemberID, req.InstanceID),
		RetentionMs:  machine.DefaultRetention,
		KnowsMissing: req.Version >= firstTxnCommitByID,
		Offsets:      offsets,
		Txn:          &record.Txn{Producer: who.producer, Epoch: who.epoch, Guard: guard},
	})
}

// guardOffsets does for a group's partition of the offsets topic what a Produce does for any other.
func (s *Server) guardOffsets(ctx context.Context, who transactor, groupID string) (kafka.VerificationGuard, error) {
	topic := s.Image().Topic(kafka.OffsetsTopic)
	if topic == nil {
		return kafka.VerificationGuard{}, kerr.NotCoordinator
	}
	at := kafka.TopicPartition{Topic: topic.Name, Partition: group.PartitionFor(groupID, topic.Partitions.Len())}
	partition, err := s.Replicas.Partition(at.Topic, at.Partition)
	if err != nil {
		return kafka.VerificationGuard{}, kerr.NotCoordinator
	}
	guard, open, err := partition.VerificationGuard(who.producer, who.epoch)
	switch {
	case errors.Is(err, kerr.KafkaStorageError):
		return guard, kerr.CoordinatorNotAvailable
	case err != nil:
		return guard, kerr.NotCoordinator
	case open:
		return guard, nil
	}
	verification, refusals := s.verifyTransaction(ctx, who, []kafka.TopicPartition{at})
	guard.Verification = verification
	return guard, refusals[0]
}
