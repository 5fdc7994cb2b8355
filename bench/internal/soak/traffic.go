package soak

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	trimmed, compacted = "trimmed", "compacted"
	partitions         = 6 // of each topic
	keys               = 200
	segmentBytes       = "1048576"
	recordBytes        = 1024

	writePeriod = 50 * time.Millisecond
	visitPeriod = 250 * time.Millisecond
	guestStay   = 10 * time.Second
)

// traffic is all clients. Records go round the partitions of both topics, and each starts with its own offset.
type traffic struct {
	addr                 string
	producer             *kgo.Client
	sent, visits, guests int // each belongs to one goroutine

	mu   sync.Mutex
	read progress
}

// progress has the next unread offset of each partition, those of the compacted topic last.
type progress [2 * partitions]int64

func newTraffic(ctx context.Context, addr string) (*traffic, error) {
	producer, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected())
	if err != nil {
		return nil, err
	}
	for topic, settings := range map[string]map[string]*string{
		trimmed:   {"retention.bytes": new("2097152")},
		compacted: {"cleanup.policy": new("compact")},
	} {
		settings["segment.bytes"] = new(segmentBytes)
		if _, err := kadm.NewClient(producer).CreateTopic(ctx, partitions, 1, settings, topic); err != nil {
			producer.Close()
			return nil, fmt.Errorf("create topic %s: %w", topic, err)
		}
	}
	return &traffic{addr: addr, producer: producer}, nil
}

func (t *traffic) close() { t.producer.Close() }

func nthRecord(n int) *kgo.Record {
	slot, offset := n%len(progress{}), n/len(progress{})
	r := &kgo.Record{
		Topic: trimmed, Partition: int32(slot % partitions), Key: fmt.Append(nil, offset%keys),
		Value: make([]byte, recordBytes),
	}
	if slot >= partitions {
		r.Topic = compacted
	}
	binary.BigEndian.PutUint64(r.Value, uint64(offset))
	return r
}

// writer returns a step that writes all records that are due.
func (t *traffic) writer(rate int) func(context.Context) error {
	start := time.Now()
	return func(ctx context.Context) error {
		var due []*kgo.Record
		for ; t.sent < int(time.Since(start).Seconds()*float64(rate)) && len(due) < rate; t.sent++ {
			due = append(due, nthRecord(t.sent))
		}
		return t.producer.ProduceSync(ctx, due...).FirstErr()
	}
}

// add accepts a record again, as may happen after a rebalance. Only compaction may leave a gap.
func (p *progress) add(r *kgo.Record) error {
	next := &p[r.Partition]
	if r.Topic == compacted {
		next = &p[partitions+r.Partition]
	} else if r.Offset > *next {
		return fmt.Errorf("%s/%d skips from offset %d to %d; if retention overtook the group, lower --rate",
			r.Topic, r.Partition, *next, r.Offset)
	}
	if len(r.Value) != recordBytes || int64(binary.BigEndian.Uint64(r.Value)) != r.Offset {
		return fmt.Errorf("%s/%d has the wrong record at offset %d", r.Topic, r.Partition, r.Offset)
	}
	*next = max(*next, r.Offset+1)
	return nil
}

func (t *traffic) allRead() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var read int64
	for _, next := range t.read {
		read += next
	}
	if read != int64(t.sent) {
		return fmt.Errorf("the group has come through %d of %d records", read, t.sent)
	}
	return nil
}

// member reads as one of the group until ctx ends.
func (t *traffic) member(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.addr), kgo.ConsumerGroup("soak"),
		kgo.ConsumeTopics(trimmed, compacted),
		kgo.AutoCommitInterval(time.Second), kgo.HeartbeatInterval(time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := t.take(fetches); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read in a group: %w", err)
		}
	}
}

func (t *traffic) take(fetches kgo.Fetches) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for record := range fetches.RecordsAll() {
		if err := t.read.add(record); err != nil {
			return err
		}
	}
	return nil
}

// guest is a member for a while.
func (t *traffic) guest(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, guestStay)
	defer cancel()
	t.guests++
	return t.member(ctx)
}

// visit makes two short connections: one asks for metadata, and one hangs up in the middle of a request.
func (t *traffic) visit(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.addr))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client); err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.addr)
	if err != nil {
		return err
	}
	frame := kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrMetadataRequest(), 0)
	_, err = conn.Write(frame[:len(frame)-1])
	t.visits += 2
	return errors.Join(err, conn.Close())
}
