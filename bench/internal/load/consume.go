package load

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Consumer reads what a Producer wrote, which must have finished writing. Its connections
// share out the partitions, and each has one fetch in flight, as Java's consumer has.
type Consumer struct {
	source   *Producer
	ends     []int64 // of each partition
	sessions []*session
	conns    []*conn // one for each session
}

// NewConsumer opens the given number of connections.
func NewConsumer(ctx context.Context, at Endpoint, topic Topic, source *Producer, connections int) (*Consumer, error) {
	c := &Consumer{source: source}
	for _, partition := range newChecker(source.shape, source.scripts).partitions {
		c.ends = append(c.ends, partition.end)
	}
	for i := range connections {
		conn, err := at.dial(ctx, i)
		if err != nil {
			c.Close()
			return nil, err
		}
		first, end := i*len(c.ends)/connections, (i+1)*len(c.ends)/connections
		s := &session{topic: topic, first: int32(first), ends: c.ends[first:end]}
		c.conns, c.sessions = append(c.conns, conn), append(c.sessions, s)
	}
	return c, nil
}

// Close disconnects.
func (c *Consumer) Close() {
	for _, conn := range c.conns {
		conn.close()
	}
}

// AllowEmpty lets that many fetches in a row bring nothing, as those may whose records are in a bucket.
func (c *Consumer) AllowEmpty(fetches int) {
	for _, s := range c.sessions {
		s.allowedEmpty = fetches
	}
}

// Verify reads the topic and fails unless it holds every acknowledged batch once, intact and in
// order, and nothing else.
func (c *Consumer) Verify(ctx context.Context) error {
	check := newChecker(c.source.shape, c.source.scripts)
	if err := c.readAll(ctx, check.batch); err != nil {
		return err
	}
	return check.complete()
}

// Reread reads the whole topic again and again until the time is up, and returns the size of the values read.
func (c *Consumer) Reread(ctx context.Context, limit time.Duration) (int64, error) {
	var read int64
	for start := time.Now(); read == 0 || time.Since(start) < limit; read += c.source.Written() {
		if err := c.readAll(ctx, func(int32, batch) error { return nil }); err != nil {
			return 0, err
		}
	}
	return read, nil
}

// ReadOne reads a single partition on the first connection, and returns the size of its values.
func (c *Consumer) ReadOne(ctx context.Context, partition int) (int64, error) {
	defer context.AfterFunc(ctx, c.conns[0].close)()
	s := &session{topic: c.sessions[0].topic, first: int32(partition), ends: c.ends[partition : partition+1]}
	err := readSession(c.conns[0], s, func(int32, batch) error { return nil })
	return c.ends[partition] * int64(c.source.shape.RecordBytes), err
}

func (c *Consumer) readAll(ctx context.Context, visit visitor) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, conn := range c.conns {
		group.Go(func() error {
			defer context.AfterFunc(ctx, conn.close)()
			return readSession(conn, c.sessions[i], visit)
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("consume: %w", err)
	}
	return nil
}

func readSession(c *conn, s *session, visit visitor) error {
	var frame []byte
	reply := &kmsg.FetchResponse{Version: fetchVersion}
	for s.rewind(); !s.done(); {
		frame = formatter.AppendRequest(frame[:0], s.request(), 0)
		if err := c.send(frame); err != nil {
			return err
		}
		if err := c.receive(reply); err != nil {
			return err
		}
		if err := s.advance(reply, visit); err != nil {
			return err
		}
	}
	return nil
}
