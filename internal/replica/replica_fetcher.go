package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	minRedial, maxRedial = 20 * time.Millisecond, time.Second
	// changesAtOnce lets the truncations and deletions of one frame share their syncs.
	changesAtOnce = 256
	// reportsPerLook is how many reports share a look at the clock.
	reportsPerLook = 32
)

var errNothingToFollow = errors.New("the node leads nothing that this one follows")

// replicaFetcher is the follower's end of one replication stream from a leader. One goroutine subscribes and
// acknowledges, and another applies what the leader sends. Despite Kafka's name, it does not poll.
type replicaFetcher struct {
	manager *Manager
	leader  kafka.NodeID

	// queue has those with something to tell the leader, each once.
	queue   queue[*followerState]
	wake    chan struct{}
	changes []func() // the frame's truncations and deletions; only the applying goroutine uses it

	// leaderSteps is the metadata index of the last kindSteps on this stream, and 0 between streams.
	leaderSteps atomic.Uint64

	// mu guards the fields below, and part of each followerState.
	mu sync.Mutex
	// following counts those that have not ended. They outlast a stream: between streams each is live, queued or
	// backing off.
	following  int
	live       handleTable[followerState] // those whose batches are wanted; a message for any other is dropped
	backingOff []*followerState           // those that failed, until the next ping
	full       []*followerState           // those that subscribed without room for batches, until there is some
	damagedAt  map[handle]kafka.Offset    // where the leader sent bad batches, until it has been told
	lastHandle handle                     // only rises
	owesCredit bool                       // throttled batches have come, and the leader waits before it sends more
}

// follow begins a partition's time as a follower. The subscription is made later, by the fetcher's goroutine.
func (f *replicaFetcher) follow(p *Partition, epoch kafka.Epoch) *followerState {
	fs := &followerState{fetcher: f, partition: p, epoch: epoch}
	fs.change(func() { f.following++ })
	return fs
}

// enqueue has appendReport called for a partition. The caller holds f.mu.
func (f *replicaFetcher) enqueue(fs *followerState) {
	if fs.queued {
		return
	}
	fs.queued = true
	if first := f.queue.push(fs); first {
		raise(f.wake)
	}
}

// fetcher returns the replica fetcher for a replica and its leader, and starts it on first use.
func (m *Manager) fetcher(leader kafka.NodeID, replica store.ReplicaID) *replicaFetcher {
	id := streamID{leader, streamOf(replica, m.streams)}
	m.streamsMu.Lock()
	defer m.streamsMu.Unlock()
	f := m.fetchers[id]
	if f == nil {
		f = &replicaFetcher{
			manager: m, leader: leader, damagedAt: map[handle]kafka.Offset{}, wake: make(chan struct{}, 1),
		}
		m.fetchers[id] = f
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
			f.dismissConsumers()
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

// dismissConsumers follows the end of a stream, after which no high watermark would move.
func (f *replicaFetcher) dismissConsumers() {
	f.leaderSteps.Store(0)
	f.mu.Lock()
	followed := slices.Collect(f.live.values())
	f.mu.Unlock()
	for _, fs := range followed {
		fs.partition.notifyWatchers()
	}
}

// reset forgets all that the last stream knew, and reports whether another is needed.
func (f *replicaFetcher) reset() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := slices.AppendSeq(f.backingOff, f.live.values())
	for range f.queue.length() {
		fs := f.queue.pop()
		fs.queued = false
		known = append(known, fs)
	}
	f.live = handleTable[followerState]{}
	f.backingOff = nil
	f.owesCredit = false
	clear(f.damagedAt)
	for _, fs := range known {
		fs.handle = 0
		fs.paused = false
		if !fs.ended {
			f.enqueue(fs)
		}
	}
	return f.following > 0
}

// send subscribes and acknowledges until the stream ends. A partition's report is made up when its turn comes, so
// many changes cost one message.
func (f *replicaFetcher) send(ctx context.Context, stream Stream) error {
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var creditDue <-chan time.Time
	frame := (&message{Kind: kindHello, BrokerEpoch: f.manager.Controller.BrokerEpoch()}).appendTo(nil)
	for {
		frame = f.appendReports(frame)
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

// appendReports serves the queue. While more remain, the sender stays awake.
func (f *replicaFetcher) appendReports(frame []byte) []byte {
	began := time.Now()
	for n := f.queue.length(); n > 0; n-- {
		frame = f.queue.pop().appendReport(frame)
		// Waking logs can take long, so the first partitions of a long queue go ahead without the rest.
		if len(frame) >= frameBytes || n%reportsPerLook == 0 && time.Since(began) >= highWatermarkDelay {
			break
		}
	}
	if f.queue.length() > 0 {
		raise(f.wake)
	}
	return frame
}

// endBackOff lets the partitions that failed, or had no room, try again. It reports whether anything is left to follow.
func (f *replicaFetcher) endBackOff() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fs := range f.backingOff {
		fs.paused = false
		f.enqueue(fs)
	}
	f.backingOff = nil
	if !f.manager.Store.Full() {
		for _, fs := range f.full { // each gives up its subscription, and makes another
			fs.full = false
			f.live.remove(fs.handle)
			f.enqueue(fs)
		}
		f.full = nil
	}
	return f.following > 0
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

var ordersAndPing = []envelope.Kind{kindBatches, kindDiverged, kindTruncateFully, kindAdopt, kindPing}

// apply acts on one frame from the leader. Nothing is left running when it
// returns, so no change to a log can cross a later subscription.
func (f *replicaFetcher) apply(frame []byte) error {
	at, round := f.manager.clock.read(), f.manager.Store.Gather()
	err := eachMessage(frame, func(m *message) error {
		fs := f.received(m)
		switch {
		case m.Kind == kindSteps:
			f.leaderSteps.Store(uint64(m.Steps))
		case !slices.Contains(ordersAndPing, m.Kind):
			return fmt.Errorf("a leader sent a message of kind %d", m.Kind)
		case fs == nil:
		case m.Kind == kindBatches:
			if start := fs.append(m, at); start != kafka.NoOffset {
				f.later(func() { fs.deleteBefore(start) })
			}
		default:
			fs.pause()
			order := *m // eachMessage reuses m
			f.later(func() { fs.truncateAndResubscribe(&order) })
		}
		return nil
	})
	round.Done()
	return errors.Join(err, f.runChanges())
}

// later puts off a change that waits for a round of its own until the frame's appends are done.
func (f *replicaFetcher) later(change func()) { f.changes = append(f.changes, change) }

func (f *replicaFetcher) runChanges() error {
	if len(f.changes) == 0 {
		return nil
	}
	var running errgroup.Group
	running.SetLimit(changesAtOnce)
	for _, change := range f.changes {
		running.Go(func() error {
			change()
			return nil // an error would end the stream for every partition
		})
	}
	f.changes = nil
	return running.Wait()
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
	return f.live.get(m.Handle)
}
