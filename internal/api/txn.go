package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/shard"
	"github.com/partita-log/partita/internal/txn/record"
)

// This feature moves clients to the second generation of the protocol (KIP-890). The first is served as well.
const (
	transactionFeature = "transaction.version"
	transactionLevel   = record.BumpingVersion
)

// addPartitionsToTxn serves the versions that clients send. Later ones are for Kafka's brokers to ask each other.
func (s *Server) addPartitionsToTxn(ctx context.Context, _ *caller, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	var partitions []kafka.TopicPartition
	for _, topic := range req.Topics {
		partitions = appendPartitions(partitions, topic.Topic, topic.Partitions)
	}
	unknown, err := s.findUnknown(ctx, partitions)
	if err == nil {
		err = s.Transactions.Add(ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch), partitions)
	}
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	for topic, numbers := range record.Partitions(nil).With(partitions).ByTopic() {
		results := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic}
		for _, number := range numbers {
			result := kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: number, ErrorCode: fencingCode(err, req.Version >= 2)}
			if unknown.Has(kafka.TopicPartition{Topic: topic, Partition: kafka.Partition(number)}) {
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

// findUnknown returns the partitions that do not exist and, if there are any, the error for the others.
func (s *Server) findUnknown(ctx context.Context, partitions []kafka.TopicPartition) (record.Partitions, error) {
	exists := func(p kafka.TopicPartition) bool {
		topic := s.Image().Topic(p.Topic)
		return topic != nil && p.Partition >= 0 && int(p.Partition) < len(topic.Partitions)
	}
	unknown := slices.DeleteFunc(slices.Clone(partitions), exists)
	if len(unknown) == 0 {
		return nil, nil
	}
	if s.Controller.ReadIndex(ctx) != nil { // another node may have shown them to the client
		return nil, kerr.CoordinatorNotAvailable
	}
	if unknown = slices.DeleteFunc(unknown, exists); len(unknown) == 0 {
		return nil, nil
	}
	return record.Partitions(nil).With(unknown), kerr.OperationNotAttempted
}

func (s *Server) addOffsetsToTxn(ctx context.Context, _ *caller, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	topic, err := s.internalTopic(ctx, kafka.OffsetsTopic)
	if err == nil {
		offsets := kafka.TopicPartition{Topic: topic.Name, Partition: shard.PartitionFor(req.Group, len(topic.Partitions))}
		err = s.Transactions.Add(ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch), []kafka.TopicPartition{offsets})
	}
	resp := kmsg.NewPtrAddOffsetsToTxnResponse()
	resp.ErrorCode = fencingCode(err, req.Version >= 2)
	return resp
}

func (s *Server) endTxn(ctx context.Context, _ *caller, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	next, err := s.Transactions.End(ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch), req.Commit, req.Version >= 5)
	resp := kmsg.NewPtrEndTxnResponse()
	resp.ProducerID, resp.ProducerEpoch, resp.ErrorCode = int64(next.ID), int16(next.Epoch), fencingCode(err, req.Version >= 2)
	return resp
}
