package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/kafka"
)

// deletionsAtOnce lets the partitions of one DeleteRecords share their syncs.
const deletionsAtOnce = 64

func (s *Server) deleteRecords(_ context.Context, _ *caller, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	resp := kmsg.NewPtrDeleteRecordsResponse()
	var deletions errgroup.Group
	deletions.SetLimit(deletionsAtOnce)
	for _, topic := range req.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			deletions.Go(func() error {
				start, err := s.deleteBefore(topic.Topic, kafka.Partition(p.Partition), kafka.Offset(p.Offset))
				if err != nil {
					start = kafka.NoOffset
				}
				results[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: int64(start), ErrorCode: kafka.Code(err)}
				return nil
			})
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	_ = deletions.Wait() // each result holds its own error
	return resp
}

func (s *Server) deleteBefore(topic string, index kafka.Partition, offset kafka.Offset) (kafka.Offset, error) {
	partition, err := s.Replicas.Partition(topic, index)
	switch {
	case err != nil:
		return 0, err
	case kafka.IsInternalTopic(topic):
		return 0, kerr.InvalidTopicException
	}
	return partition.DeleteBefore(offset)
}
