package load

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Producer writes to a topic with acks=all, and remembers what was acknowledged.
// It never retries: after an error it is good only for Close.
type Producer struct {
	shape   Shape
	scripts []*script
	conns   []*conn // one for each script
}

// NewProducer encodes its requests and connects.
func NewProducer(ctx context.Context, at Endpoint, topic Topic, shape Shape) (*Producer, error) {
	p := &Producer{shape: shape, scripts: newScripts(topic, shape, time.Now())}
	for i := range p.scripts {
		c, err := at.dial(ctx, i)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.conns = append(p.conns, c)
	}
	return p, nil
}

// Close disconnects.
func (p *Producer) Close() {
	for _, c := range p.conns {
		c.close()
	}
}

// Written is the size of all acknowledged values.
func (p *Producer) Written() int64 {
	var requests int64
	for _, s := range p.scripts {
		requests += int64(s.acknowledged)
	}
	return requests * p.shape.requestBytes()
}

// Latencies has, for each request of the last Fill, the time from its first byte to its reply.
func (p *Producer) Latencies() []time.Duration {
	var all []time.Duration
	for _, s := range p.scripts {
		all = append(all, s.latencies...)
	}
	return all
}

// Touch writes to every partition, so that the cost of a first write is not measured later.
func (p *Producer) Touch(ctx context.Context) error {
	return p.run(ctx, func(s *script, sent int) bool { return sent < len(s.route) })
}

// Fill sends until Written would reach volume or the time is up, then waits for the replies.
// It returns the size of the values that it added.
func (p *Producer) Fill(ctx context.Context, volume int64, limit time.Duration) (int64, error) {
	before, start := p.Written(), time.Now()
	var claimed atomic.Int64
	claimed.Store(before)
	size := p.shape.requestBytes()
	err := p.run(ctx, func(*script, int) bool {
		return claimed.Add(size)-size < volume && time.Since(start) < limit
	})
	return p.Written() - before, err
}

// run sends on every connection until more, which is told how many requests a script has ever sent, says no.
func (p *Producer) run(ctx context.Context, more func(s *script, sent int) bool) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, c := range p.conns {
		group.Go(func() error {
			defer context.AfterFunc(ctx, c.close)()
			return p.pipeline(c, p.scripts[i], more)
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	return nil
}

func (p *Producer) pipeline(c *conn, s *script, more func(s *script, sent int) bool) error {
	reply := &kmsg.ProduceResponse{Version: produceVersion}
	sentAt := make([]time.Time, p.shape.InFlight)
	s.latencies = s.latencies[:0]
	for {
		for sent := s.acknowledged + c.inFlight(); c.inFlight() < p.shape.InFlight && more(s, sent); sent++ {
			sentAt[sent%len(sentAt)] = time.Now()
			if err := c.send(s.frames[sent%len(s.frames)]); err != nil {
				return err
			}
		}
		if c.inFlight() == 0 {
			return nil
		}
		if err := c.receive(reply); err != nil {
			return err
		}
		if err := allAccepted(reply, p.shape.PerRequest); err != nil {
			return err
		}
		s.latencies = append(s.latencies, time.Since(sentAt[s.acknowledged%len(sentAt)]))
		s.acknowledged++
	}
}

func allAccepted(reply *kmsg.ProduceResponse, batches int) error {
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != batches {
		return fmt.Errorf("a reply does not answer exactly the %d batches of its request", batches)
	}
	for i := range reply.Topics[0].Partitions {
		if partition := &reply.Topics[0].Partitions[i]; partition.ErrorCode != 0 {
			return fmt.Errorf("partition %d: %w", partition.Partition, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return nil
}
