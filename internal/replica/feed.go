package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// lane is a queue of subscriptions that have something to send. Each frame
// takes from every lane, so a replica that is catching up cannot hold back one that produces wait for.
type lane uint8

const (
	laneInSync lane = iota
	laneCatchUp
	laneThrottled
	// laneWatermark is for news without batches.
	// It waits for watermarkDelay, in which batches will most often carry it.
	laneWatermark
	// laneParked is for subscriptions that this node cannot serve as it knows the metadata.
	// It waits for that to change.
	laneParked
	lanes

	watermarkDelay = 50 * time.Millisecond
)

// feed is the leader's end of a stream. One goroutine reads what the follower
// reports, and another pushes batches as they are appended. An idle partition costs neither anything.
type feed struct {
	manager   *Manager
	stream    Stream
	follower  kafka.NodeID
	serial    uint64 // higher for a later stream
	nodeEpoch metadata.Index

	subscriptions map[handle]*subscription // the reader's

	mu     sync.Mutex
	queues [lanes][]*subscription
	wake   chan struct{}

	imageChanged atomic.Bool
	owesCredit   atomic.Bool // the follower has throttled batches that it has not accounted for
}

// Serve feeds the follower at the other end of a stream until the stream fails, ctx ends or the manager closes.
func (m *Manager) Serve(ctx context.Context, follower kafka.NodeID, stream Stream) {
	f := &feed{
		manager: m, stream: stream, follower: follower, subscriptions: map[handle]*subscription{},
		wake: make(chan struct{}, 1),
	}
	defer stream.Close()
	if !m.addFeed(f) {
		return
	}
	defer m.removeFeed(f)
	err := duplex(ctx, m.running, stream, f.send, func(frame []byte) error { return eachMessage(frame, f.handle) })
	for _, s := range f.subscriptions {
		s.end()
	}
	m.Logger.Debug("a follower's stream ended", "follower", follower, "cause", err)
}

// duplex runs both directions of a stream, and returns the first failure once both have stopped.
func duplex(
	ctx, running context.Context, stream Stream, send func(context.Context) error, received func(frame []byte) error,
) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer context.AfterFunc(running, func() { stop(running.Err()) })()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	var sending sync.WaitGroup
	sending.Go(func() { stop(send(ctx)) })
	stop(receive(stream, received))
	_ = stream.Close()
	sending.Wait()
	return context.Cause(ctx)
}

func (f *feed) handle(m *message) error {
	s := f.subscriptions[m.Handle]
	switch {
	case m.Kind == kindHello && f.nodeEpoch == 0:
		f.nodeEpoch = m.NodeEpoch
	case m.Kind == kindSubscribe && s == nil:
		if limit := 2 * f.manager.Settings().MaxPartitions; len(f.subscriptions) >= limit {
			return fmt.Errorf("node %d subscribed to more than %d partitions", f.follower, limit)
		}
		s = newSubscription(f, m)
		f.subscriptions[m.Handle] = s
		s.enqueue(laneInSync)
	case m.Kind == kindProgress && s != nil:
		s.report(m)
	case m.Kind == kindUnsubscribe && s != nil:
		delete(f.subscriptions, m.Handle)
		if p := s.end(); p != nil && m.End != kafka.NoOffset {
			p.scrubNear(m.End)
		}
	case m.Kind == kindCredit:
		f.owesCredit.Store(false)
		raise(f.wake)
	case m.Kind != kindPing:
		return fmt.Errorf("a follower sent a message of kind %d out of turn", m.Kind)
	}
	return nil
}

func (s *subscription) enqueue(l lane) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if !s.queued[l] {
		s.queued[l], f.queues[l] = true, append(f.queues[l], s)
		if len(f.queues[l]) == 1 && l != laneParked {
			raise(f.wake)
		}
	}
}

// next takes the first subscription of a lane, or returns nil.
func (f *feed) next(l lane) *subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queues[l]) == 0 {
		return nil
	}
	s := f.queues[l][0]
	f.queues[l][0], f.queues[l], s.queued[l] = nil, f.queues[l][1:], false
	return s
}

func (f *feed) queued(l lane) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.queues[l])
}

// promote moves all of a waiting lane to where it will be served.
func (f *feed) promote(l lane) {
	for range f.queued(l) {
		f.next(l).enqueue(laneInSync)
	}
}

func (f *feed) send(ctx context.Context) error {
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var watermarksDue, throttleDue <-chan time.Time
	var frame []byte
	for {
		if f.imageChanged.Swap(false) {
			f.promote(laneParked)
		}
		frame = f.fill(frame, laneInSync, frameBytes)
		frame = f.fill(frame, laneCatchUp, frameBytes)
		if throttleDue == nil {
			frame, throttleDue = f.fillThrottled(frame)
		}
		if len(frame) > 0 {
			if err := f.stream.Send(frame); err != nil {
				return err
			}
			frame = reuse(frame)
		}
		if watermarksDue == nil && f.queued(laneWatermark) > 0 {
			watermarksDue = time.After(watermarkDelay)
		}
		if f.queued(laneInSync)+f.queued(laneCatchUp) > 0 {
			raise(f.wake)
		}

		select {
		case <-ctx.Done():
			return nil
		case <-f.wake:
		case <-throttleDue:
			throttleDue = nil
		case <-watermarksDue:
			watermarksDue = nil
			f.promote(laneWatermark)
		case <-ping.C:
			f.promote(laneParked) // some were parked by passing trouble
			frame = (&message{Kind: kindPing}).appendTo(frame)
		}
	}
}

// reuse empties a frame, and lets go of one that a huge batch has grown.
func reuse(frame []byte) []byte {
	if cap(frame) > 8*frameBytes {
		return nil
	}
	return frame[:0]
}

// fill serves each subscription of a lane at most once, until about maxBytes have been added to the frame.
func (f *feed) fill(frame []byte, l lane, maxBytes int) []byte {
	limit := len(frame) + maxBytes
	for n := f.queued(l); n > 0 && len(frame) < limit; n-- {
		frame = f.next(l).serve(frame, l, maxBytes)
	}
	return frame
}

// fillThrottled obeys this node's rate by its pacer, and the follower's by waiting for its credit.
func (f *feed) fillThrottled(frame []byte) ([]byte, <-chan time.Time) {
	m := f.manager
	if f.queued(laneThrottled) == 0 || f.owesCredit.Load() {
		return frame, nil
	}
	rate := m.Settings().LeaderThrottleRate
	if delay := m.sendPacer.delay(rate, time.Now()); delay > 0 {
		return frame, time.After(delay)
	}
	maxBytes := int64(frameBytes / 4)
	if rate > 0 {
		maxBytes = min(maxBytes, rate/10+1)
	}
	before := len(frame)
	frame = f.fill(frame, laneThrottled, int(maxBytes))
	m.sendPacer.spend(len(frame) - before)
	raise(f.wake) // in case that sent nothing that earns a credit
	return frame, nil
}

var errNotSubscribed = errors.New("the subscription is over")
