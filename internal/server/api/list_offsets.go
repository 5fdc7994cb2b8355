package api

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/storage/log"
)

// Before this version of ListOffsets, clients do not know that code.
const firstWithOffsetNotAvailable = 5

// lookupSince gives the version of ListOffsets that introduced each lookup that is not a time.
var lookupSince = map[replica.Lookup]int16{
	replica.Latest: 0, replica.Earliest: 0, replica.Newest: 7, replica.EarliestLocal: 8, replica.LatestTiered: 9,
	replica.EarliestPendingUpload: 11,
}

func (s *Server) listOffsets(_ context.Context, c *caller, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	asked := map[string]map[int32]int{} // how often each partition is named
	for _, topic := range req.Topics {
		if asked[topic.Topic] == nil {
			asked[topic.Topic] = make(map[int32]int, len(topic.Partitions))
		}
		named := asked[topic.Topic]
		for _, p := range topic.Partitions {
			named[p.Partition]++
		}
	}
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range req.Topics {
		out, named := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}, asked[topic.Topic]
		out.Partitions = make([]kmsg.ListOffsetsResponseTopicPartition, 0, len(topic.Partitions))
		refusal := s.authorize(c, acl.Describe, acl.Topic(topic.Topic))
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: kafka.Partition(p.Partition)}
			found, err := log.NotFound, error(kerr.InvalidRequest)
			switch times := named[p.Partition]; {
			case times == 0: // a partition that is named twice is refused once
				continue
			case refusal != nil:
				err = refusal
			case times == 1:
				found, err = s.lookUp(tp, kafka.Epoch(p.CurrentLeaderEpoch), replica.Lookup(p.Timestamp), req)
			}
			delete(named, p.Partition)
			out.Partitions = append(out.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: kafka.Code(err),
				Timestamp: int64(found.Timestamp), Offset: int64(found.Offset), LeaderEpoch: int32(found.Epoch),
			})
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (s *Server) lookUp(
	tp kafka.TopicPartition, epoch kafka.Epoch, lookup replica.Lookup, req *kmsg.ListOffsetsRequest,
) (log.Found, error) {
	if since, known := lookupSince[lookup]; lookup < 0 && (!known || req.Version < since) {
		return log.NotFound, kerr.UnsupportedVersion
	}
	partition, err := s.Replicas.Partition(tp.Topic, tp.Partition)
	if err != nil {
		return log.NotFound, err
	}
	find := partition.Find
	if req.IsolationLevel == readCommitted {
		find = partition.FindCommitted
	}
	found, err := find(epoch, lookup)
	if req.Version < firstWithOffsetNotAvailable && errors.Is(err, kerr.OffsetNotAvailable) {
		err = kerr.LeaderNotAvailable
	}
	return found, err
}

func (s *Server) offsetForLeaderEpoch(
	_ context.Context, c *caller, req *kmsg.OffsetForLeaderEpochRequest,
) *kmsg.OffsetForLeaderEpochResponse {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range req.Topics {
		out := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		refusal := s.authorizeTopic(c, acl.Describe, topic.Topic, acl.ClusterAction)
		for _, p := range topic.Partitions {
			epoch, end := kafka.NoEpoch, kafka.NoOffset
			partition, err := s.Replicas.Partition(topic.Topic, kafka.Partition(p.Partition))
			err = cmp.Or(refusal, err)
			if err == nil {
				epoch, end, err = partition.EpochEnd(kafka.Epoch(p.CurrentLeaderEpoch), kafka.Epoch(p.LeaderEpoch))
			}
			out.Partitions = append(out.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: p.Partition, ErrorCode: kafka.Code(err), LeaderEpoch: int32(epoch), EndOffset: int64(end),
			})
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}
