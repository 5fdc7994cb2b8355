package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	spreadRecordBytes = 100
	spreadPerRequest  = 1000
	initVersion       = 4

	producerAt = 43 // in a batch's header; the epoch and the sequence follow
	sequenceAt = 53
	// stampAt counts back from the end of a batch, to a place within its last value.
	stampAt = 32
)

// Spread writes to, and reads, every partition of equal topics on one node, as one idempotent producer.
// It keeps nothing for a partition: each record says where it belongs.
type Spread struct {
	addr     string
	topics   []Topic
	perTopic int
	model    batch
	written  int64 // records in each partition
}

// NewSpread gets a producer id.
func NewSpread(ctx context.Context, addr string, topics []Topic, perTopic int) (*Spread, error) {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version = initVersion
	reply := &kmsg.InitProducerIDResponse{Version: initVersion}
	if err := errors.Join(call(ctx, addr, req, reply), kerr.ErrorForCode(reply.ErrorCode)); err != nil {
		return nil, fmt.Errorf("get a producer id: %w", err)
	}
	model := newBatch(rand.NewChaCha8([32]byte{}), Shape{PerBatch: 1, RecordBytes: spreadRecordBytes}, time.Now())
	binary.BigEndian.PutUint64(model[producerAt:], uint64(reply.ProducerID))
	binary.BigEndian.PutUint16(model[producerAt+8:], uint16(reply.ProducerEpoch))
	return &Spread{addr: addr, topics: topics, perTopic: perTopic, model: model}, nil
}

// batchAt is the batch that belongs at an offset, and nowhere else.
func (s *Spread) batchAt(topic Topic, partition int32, offset int64) batch {
	b := batch(bytes.Clone(s.model))
	binary.BigEndian.PutUint32(b[sequenceAt:], uint32(offset))
	stamp := b[len(b)-stampAt:]
	binary.BigEndian.PutUint32(stamp[copy(stamp, topic.ID[:]):], uint32(partition))
	binary.BigEndian.PutUint32(b[crcAt:], b.checksum())
	return b
}

// eachRange visits the partitions of every topic from a number on, a request's worth at a time.
func (s *Spread) eachRange(ctx context.Context, from int, visit func(c *conn, t Topic, first, count int) error) error {
	c, err := At(s.addr).dial(ctx, 0)
	if err != nil {
		return err
	}
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()
	for i, topic := range s.topics {
		for first := from; first < s.perTopic; first += spreadPerRequest {
			if err := visit(c, topic, first, min(spreadPerRequest, s.perTopic-first)); err != nil {
				return fmt.Errorf("topic %d: %w", i, err)
			}
		}
	}
	return nil
}

// Write adds one record to every partition.
func (s *Spread) Write(ctx context.Context) error {
	reply := &kmsg.ProduceResponse{Version: produceVersion}
	err := s.eachRange(ctx, 0, func(c *conn, topic Topic, first, count int) error {
		batches := make([]batch, count)
		for i := range batches {
			batches[i] = s.batchAt(topic, int32(first+i), s.written)
		}
		if err := c.send(produceFrame(topic, first, batches)); err != nil {
			return err
		}
		if err := c.receive(reply); err != nil {
			return err
		}
		return allAccepted(reply, count)
	})
	s.written++
	return err
}

// Read fails unless every partition holds exactly what was written.
func (s *Spread) Read(ctx context.Context) error { return s.readFrom(ctx, 0) }

// ReadLast is Read for the last partition of each topic.
func (s *Spread) ReadLast(ctx context.Context) error { return s.readFrom(ctx, s.perTopic-1) }

// readFrom has each fetch session replace the last.
func (s *Spread) readFrom(ctx context.Context, from int) error {
	reading := new(session)
	return s.eachRange(ctx, from, func(c *conn, topic Topic, first, count int) error {
		reading.topic, reading.first, reading.ends = topic, int32(first), reading.ends[:0]
		for range count {
			reading.ends = append(reading.ends, s.written)
		}
		return readSession(c, reading, func(partition int32, b batch) error {
			offset := reading.positions[partition-reading.first]
			if b.baseOffset() != offset || !bytes.Equal(b.content(), s.batchAt(topic, partition, offset).content()) {
				return errors.New("a batch was never written here")
			}
			return nil
		})
	})
}
