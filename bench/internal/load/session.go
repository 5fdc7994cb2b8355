package load

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The limits are the defaults of Kafka's Java consumer.
const (
	fetchVersion      = 17
	fetchMaxBytes     = 50 << 20
	partitionMaxBytes = 1 << 20
	fetchWaitMillis   = 500
)

// visitor is shown every batch that is read. An error ends the reading.
type visitor func(partition int32, b batch) error

// session reads a range of partitions to their known ends through an incremental fetch session (KIP-227).
type session struct {
	topic     Topic
	first     int32
	ends      []int64 // like positions, indexed from the first partition
	positions []int64
	moved     []int32 // partitions whose position the broker has yet to hear
	id, epoch int32

	empty, allowedEmpty int // replies in a row
}

// rewind goes back to offset 0. The next request is a full one, which replaces the broker's session.
func (s *session) rewind() {
	s.epoch, s.positions, s.moved = 0, make([]int64, len(s.ends)), s.moved[:0]
	for i := range s.ends {
		s.moved = append(s.moved, s.first+int32(i))
	}
}

func (s *session) done() bool {
	for i, end := range s.ends {
		if s.positions[i] < end {
			return false
		}
	}
	return true
}

func (s *session) request() *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version = fetchVersion
	req.SessionID = s.id
	req.SessionEpoch = s.epoch
	req.MinBytes = 1
	req.MaxBytes = fetchMaxBytes
	req.MaxWaitMillis = fetchWaitMillis
	partitions := make([]kmsg.FetchRequestTopicPartition, len(s.moved))
	for i, partition := range s.moved {
		p := &partitions[i]
		p.Default()
		p.Partition = partition
		p.FetchOffset = s.positions[partition-s.first]
		p.PartitionMaxBytes = partitionMaxBytes
	}
	req.Topics = []kmsg.FetchRequestTopic{{TopicID: s.topic.ID, Partitions: partitions}}
	return req
}

// advance takes in the reply to the last request. Everything was acknowledged before
// the reading began, so a reply that brings nothing is a fault, unless that is allowed.
func (s *session) advance(reply *kmsg.FetchResponse, visit visitor) error {
	if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
		return err
	}
	if reply.SessionID == 0 {
		return errors.New("the broker gave no fetch session; restart it if its session cache is full")
	}
	s.id = reply.SessionID
	s.epoch++
	s.moved = s.moved[:0]
	for _, topic := range reply.Topics {
		for i := range topic.Partitions {
			if err := s.advancePartition(&topic.Partitions[i], visit); err != nil {
				return fmt.Errorf("partition %d: %w", topic.Partitions[i].Partition, err)
			}
		}
	}
	s.empty++
	if len(s.moved) > 0 {
		s.empty = 0
	}
	if s.empty > s.allowedEmpty {
		return errors.New("a fetch brought nothing, though acknowledged records are unread")
	}
	return nil
}

func (s *session) advancePartition(p *kmsg.FetchResponseTopicPartition, visit visitor) error {
	i := int(p.Partition - s.first)
	if i < 0 || i >= len(s.ends) {
		return errors.New("it was not asked for")
	}
	if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
		return err
	}
	if p.HighWatermark != s.ends[i] {
		return fmt.Errorf("it holds %d records, and %d were acknowledged", p.HighWatermark, s.ends[i])
	}
	before := s.positions[i]
	for data := p.RecordBatches; ; {
		b, rest, err := cutBatch(data)
		if err != nil {
			return err
		}
		if b == nil {
			break
		}
		if err := visit(p.Partition, b); err != nil {
			return fmt.Errorf("at offset %d: %w", s.positions[i], err)
		}
		s.positions[i], data = b.nextOffset(), rest
	}
	if s.positions[i] > before {
		s.moved = append(s.moved, p.Partition)
	}
	return nil
}
