package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// maxDescribedProducers bounds one reply. A partition may be named any number of times.
const maxDescribedProducers = 1 << 20

type activeProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

func (s *Server) describeProducers(
	_ context.Context, c *caller, req *kmsg.DescribeProducersRequest,
) *kmsg.DescribeProducersResponse {
	resp, room := kmsg.NewPtrDescribeProducersResponse(), maxDescribedProducers
	for _, topic := range req.Topics {
		out := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			result := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
			var err error
			result.ActiveProducers, err = s.activeProducers(c, topic.Topic, kafka.Partition(index), room)
			if err != nil {
				result.ErrorCode, result.ErrorMessage = kafka.Code(err), kafka.Message(err)
			}
			out.Partitions = append(out.Partitions, result)
			room -= len(result.ActiveProducers)
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (s *Server) activeProducers(c *caller, topic string, index kafka.Partition, room int) ([]activeProducer, error) {
	if err := kafka.CheckTopicName(topic); err != nil {
		return nil, err
	}
	if err := s.authorize(c, acl.Read, acl.Topic(topic)); err != nil {
		return nil, err
	}
	if room <= 0 {
		return nil, kafka.Errorf(kerr.PolicyViolation,
			"the reply already describes %d producers; ask about fewer partitions at once", maxDescribedProducers)
	}
	partition, err := s.Replicas.Partition(topic, index)
	if err != nil {
		return nil, err
	}
	producers, err := partition.Producers()
	if err != nil {
		return nil, err
	}
	active := make([]activeProducer, len(producers))
	for i, p := range producers {
		active[i] = activeProducer{
			ProducerID: int64(p.ID), ProducerEpoch: int32(p.Epoch), LastSequence: int32(p.LastSequence),
			LastTimestamp:    int64(p.LastTimestamp),
			CoordinatorEpoch: int32(p.CoordinatorEpoch), CurrentTxnStartOffset: int64(p.Transaction),
		}
	}
	return active, nil
}
