package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	minRedial, maxRedial = 20 * time.Millisecond, time.Second
	// changesAtOnce lets the truncations and deletions of one frame share their syncs.
	changesAtOnce = 256
)

var errNothingToFollow = errors.New("the node leads nothing that this one follows")

// replicaFetcher is the follower's end of the replication stream from one leader. One goroutine subscribes and
// acknowledges, and another applies what the leader sends. Despite Kafka's name, it does not poll.
type replicaFetcher struct {
	manager *Manager
	leader  kafka.NodeID

	// mu guards the fields below, and part of each followerState.
	mu         sync.Mutex
	partitions map[*followerState]struct{} // all that have not ended; they outlast a stream
	live       map[handle]*followerState   // those whose batches are wanted; a message for any other is dropped
	queue      []*followerState            // those with something to tell the leader, each once
	backingOff []*followerState            // those that failed, until the next ping
	lastHandle handle                      // only rises
	owesCredit bool                        // throttled batches have come, and the leader waits before it sends more
	wake       chan struct{}
}

func newReplicaFetcher(m *Manager, leader kafka.NodeID) *replicaFetcher {
	return &replicaFetcher{
		manager: m, leader: leader, partitions: map[*followerState]struct{}{}, live: map[handle]*followerState{},
		wake: make(chan struct{}, 1),
	}
}

// follow begins a partition's time as a follower. The subscription is made later, by the fetcher's goroutine.
func (f *replicaFetcher) follow(p *Partition, epoch kafka.Epoch) *followerState {
	fs := &followerState{fetcher: f, partition: p, epoch: epoch, damagedAt: kafka.NoOffset}
	fs.change(func() { f.partitions[fs] = struct{}{} })
	return fs
}

// enqueue has appendReport called for a partition. The caller holds f.mu.
func (f *replicaFetcher) enqueue(fs *followerState) {
	if !fs.queued {
		fs.queued = true
		f.queue = append(f.queue, fs)
		raise(f.wake)
	}
}

// fetcher returns the replica fetcher for a leader, and starts it on first use.
func (m *Manager) fetcher(leader kafka.NodeID) *replicaFetcher {
	m.streamsMu.Lock()
	defer m.streamsMu.Unlock()
	f := m.fetchers[leader]
	if f == nil {
		f = newReplicaFetcher(m, leader)
		m.fetchers[leader] = f
		m.workers.Go(func() { f.run(m.running) })
	}
	return f
}

// run keeps a stream open while there is something to follow.
func (f *replicaFetcher) run(ctx context.Context) {
	for delay := minRedial; ; delay = min(2*delay, maxRedial) {
		for !f.reset() {
			delay = minRedial
			select {
			case <-f.wake:
			case <-ctx.Done():
				return
			}
		}
		began := time.Now()
		stream, err := f.manager.Dial(ctx, f.leader)
		if err == nil {
			err = duplex(ctx, ctx, stream, func(ctx context.Context) error { return f.send(ctx, stream) }, f.apply)
		}
		f.manager.Logger.Debug("the stream from a leader ended", "leader", f.leader, "cause", err)
		if time.Since(began) > maxRedial || errors.Is(err, errNothingToFollow) {
			delay = minRedial
		}
		if !clock.Sleep(ctx, delay) {
			return
		}
	}
}

// reset forgets all that the last stream knew, and reports whether another is needed.
func (f *replicaFetcher) reset() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.live)
	f.queue = nil
	f.backingOff = nil
	f.owesCredit = false
	for fs := range f.partitions {
		fs.handle = 0
		fs.queued = false
		fs.paused = false
		f.enqueue(fs)
	}
	return len(f.partitions) > 0
}

// send subscribes and acknowledges until the stream ends. A partition's report is made up when its turn comes, so
// many changes cost one message.
func (f *replicaFetcher) send(ctx context.Context, stream Stream) error {
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var creditDue <-chan time.Time
	frame := (&message{Kind: kindHello, BrokerEpoch: f.manager.Controller.BrokerEpoch()}).appendTo(nil)
	for {
		// Opening logs can take long, so the first partitions of a long queue go ahead without the rest.
		for began := time.Now(); len(frame) < frameBytes && time.Since(began) < highWatermarkDelay; {
			fs := f.next()
			if fs == nil {
				break
			}
			frame = fs.appendReport(frame)
		}
		if creditDue == nil {
			frame, creditDue = f.credit(frame)
		}
		if len(frame) > 0 {
			if err := stream.Send(frame); err != nil {
				return err
			}
			frame = frame[:0]
		}

		select {
		case <-ctx.Done():
			return nil
		case <-f.wake:
		case <-creditDue:
			creditDue = nil
		case <-ping.C:
			if !f.endBackOff() {
				return errNothingToFollow
			}
			frame = (&message{Kind: kindPing}).appendTo(frame)
		}
	}
}

// next takes the first of the queue, or returns nil. While more remain, the sender stays awake.
func (f *replicaFetcher) next() *followerState {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) == 0 {
		return nil
	}
	fs := f.queue[0]
	f.queue[0] = nil
	f.queue = f.queue[1:]
	fs.queued = false
	if len(f.queue) > 0 {
		raise(f.wake)
	}
	return fs
}

// endBackOff lets the partitions that failed try again. It reports whether anything is left to follow.
func (f *replicaFetcher) endBackOff() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fs := range f.backingOff {
		fs.paused = false
		f.enqueue(fs)
	}
	f.backingOff = nil
	return len(f.partitions) > 0
}

// credit asks for more throttled batches once this node's rate allows.
func (f *replicaFetcher) credit(frame []byte) ([]byte, <-chan time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.owesCredit {
		return frame, nil
	}
	if delay := f.manager.fetchPacer.delay(f.manager.Settings().FollowerThrottleRate, time.Now()); delay > 0 {
		return frame, time.After(delay)
	}
	f.owesCredit = false
	return (&message{Kind: kindCredit}).appendTo(frame), nil
}

// apply acts on one frame from the leader. Nothing is left running when it
// returns, so no change to a log can cross a later subscription.
func (f *replicaFetcher) apply(frame []byte) error {
	var changes errgroup.Group
	changes.SetLimit(changesAtOnce)
	err := eachMessage(frame, func(m *message) error {
		fs := f.received(m)
		switch {
		case m.Kind != kindBatches && m.Kind != kindDiverged && m.Kind != kindTruncateFully && m.Kind != kindPing:
			return fmt.Errorf("a leader sent a message of kind %d", m.Kind)
		case fs == nil:
		case m.Kind == kindBatches:
			if startMoved := fs.append(m); startMoved {
				changes.Go(fs.deleteBeforeStart)
			}
		default:
			fs.pause()
			order := *m // eachMessage reuses m
			changes.Go(func() error { return fs.truncateAndResubscribe(&order) })
		}
		return nil
	})
	return errors.Join(err, changes.Wait())
}

// received accounts for a message, and returns the partition that wants it, if any.
func (f *replicaFetcher) received(m *message) *followerState {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m.Throttled {
		f.manager.fetchPacer.spend(len(m.Data))
		f.owesCredit = true
		raise(f.wake)
	}
	return f.live[m.Handle]
}
