package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/group/machine"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// offsetTopic is a topic as an offset request names it: by name, or from version 10 by id.
type offsetTopic struct {
	name string
	id   kafka.TopicID
}

// find returns the topic, if it exists and has the partition.
func (t offsetTopic) find(image *metadata.Image, byID bool, partition int32) (*metadata.Topic, error) {
	topic := image.Topic(t.name)
	if byID {
		if topic = image.TopicByID(t.id); topic == nil {
			return nil, kerr.UnknownTopicID
		}
	}
	if topic == nil || partition < 0 || int(partition) >= len(topic.Partitions) {
		return nil, kerr.UnknownTopicOrPartition
	}
	return topic, nil
}

// offsetVerdict is the answer for one partition of a commit or a deletion.
type offsetVerdict struct {
	topic     offsetTopic
	partition int32
	err       error
}

// verdictsByTopic gathers each topic's verdicts, keeping their order.
func verdictsByTopic(verdicts []offsetVerdict) [][]offsetVerdict {
	var topics [][]offsetVerdict
	places := make(map[offsetTopic]int)
	for _, verdict := range verdicts {
		i, seen := places[verdict.topic]
		if !seen {
			i, places[verdict.topic] = len(topics), len(topics)
			topics = append(topics, nil)
		}
		topics[i] = append(topics[i], verdict)
	}
	return topics
}

func (s *Server) offsetCommit(ctx context.Context, _ *caller, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	offsets, known, unknown := decodeCommit(s.Image(), req)
	if len(offsets) > 0 {
		outcomes, err := s.Groups.Commit(ctx, machine.CommitRequest{
			Claim:        groupClaim(req.Group, req.Generation, req.MemberID, req.InstanceID),
			RetentionMs:  req.RetentionTimeMillis,
			KnowsMissing: req.Version >= 9,
			Offsets:      offsets,
		})
		for i := range known {
			if known[i].err = err; err == nil {
				known[i].err = outcomes[i]
			}
		}
	}
	resp := kmsg.NewPtrOffsetCommitResponse()
	for _, verdicts := range verdictsByTopic(slices.Concat(unknown, known)) {
		topic := kmsg.OffsetCommitResponseTopic{Topic: verdicts[0].topic.name, TopicID: verdicts[0].topic.id}
		for _, v := range verdicts {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: v.partition, ErrorCode: kafka.Code(v.err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// decodeCommit returns the offsets of the partitions that exist with a verdict
// to fill in for each, and the verdicts on those that do not.
func decodeCommit(image *metadata.Image, req *kmsg.OffsetCommitRequest) (offsets []machine.Offset, known, unknown []offsetVerdict) {
	for _, t := range req.Topics {
		named := offsetTopic{t.Topic, t.TopicID}
		for _, p := range t.Partitions {
			topic, err := named.find(image, req.Version >= 10, p.Partition)
			if err != nil {
				unknown = append(unknown, offsetVerdict{named, p.Partition, err})
				continue
			}
			offset := machine.Offset{
				TopicID:     topic.ID,
				Partition:   kafka.Partition(p.Partition),
				Offset:      kafka.Offset(p.Offset),
				LeaderEpoch: kafka.Epoch(p.LeaderEpoch),
			}
			if p.Metadata != nil {
				offset.Metadata = *p.Metadata
			}
			offsets, known = append(offsets, offset), append(known, offsetVerdict{named, p.Partition, nil})
		}
	}
	return offsets, known, unknown
}

func (s *Server) offsetDelete(ctx context.Context, _ *caller, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	resp := kmsg.NewPtrOffsetDeleteResponse()
	if req.Group == "" {
		resp.ErrorCode = kerr.InvalidGroupID.Code
		return resp
	}
	partitions, verdicts := decodeOffsetDelete(s.Image(), req)
	outcomes, err := s.Groups.DeleteOffsets(ctx, req.Group, partitions)
	if err != nil {
		resp.ErrorCode = kafka.Code(err)
		return resp
	}
	for i, tp := range partitions {
		verdicts = append(verdicts, offsetVerdict{offsetTopic{name: tp.Topic}, int32(tp.Partition), outcomes[i]})
	}
	for _, verdicts := range verdictsByTopic(verdicts) {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: verdicts[0].topic.name}
		for _, v := range verdicts {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: v.partition, ErrorCode: kafka.Code(v.err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func decodeOffsetDelete(image *metadata.Image, req *kmsg.OffsetDeleteRequest) (known []kafka.TopicPartition, unknown []offsetVerdict) {
	for _, t := range req.Topics {
		named := offsetTopic{name: t.Topic}
		for _, p := range t.Partitions {
			if _, err := named.find(image, false, p.Partition); err != nil {
				unknown = append(unknown, offsetVerdict{named, p.Partition, err})
			} else {
				known = append(known, kafka.TopicPartition{Topic: t.Topic, Partition: kafka.Partition(p.Partition)})
			}
		}
	}
	return known, unknown
}
