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
	// changesAtOnce lets the cuts and deletions of one frame share their syncs.
	changesAtOnce = 256
)

var errNothingToFollow = errors.New("the node leads nothing that this one follows")

// fetcher is the follower's end of the stream to one leader. One goroutine
// subscribes and reports, and another applies what the leader sends.
type fetcher struct {
	manager *Manager
	leader  kafka.NodeID

	mu         sync.Mutex // taken after a partition's
	followings map[*following]struct{}
	live       map[handle]*following // those whose batches are wanted
	queue      []*following          // those with something to tell the leader
	resting    []*following          // those that failed, until the next ping
	lastHandle handle
	owesCredit bool
	wake       chan struct{}
}

// following is a partition's time as a follower in one leader epoch.
type following struct {
	fetcher   *fetcher
	partition *Partition
	epoch     kafka.Epoch

	watermark, start kafka.Offset // the leader's; guarded by the partition's lock

	// Guarded by the fetcher's lock.
	handle    handle       // as the leader knows it; 0 if it does not
	damagedAt kafka.Offset // where the leader sent bad batches, or NoOffset
	queued    bool
	paused    bool // it must not subscribe yet
	ended     bool
}

func newFetcher(m *Manager, leader kafka.NodeID) *fetcher {
	return &fetcher{
		manager: m, leader: leader, followings: map[*following]struct{}{}, live: map[handle]*following{},
		wake: make(chan struct{}, 1),
	}
}

func (f *fetcher) follow(p *Partition, epoch kafka.Epoch) *following {
	w := &following{fetcher: f, partition: p, epoch: epoch, damagedAt: kafka.NoOffset}
	w.change(func() { f.followings[w] = struct{}{} })
	return w
}

func (w *following) end() {
	w.change(func() {
		w.ended = true
		delete(w.fetcher.followings, w)
		delete(w.fetcher.live, w.handle)
	})
}

// change edits the following under the fetcher's lock, and has the leader told of the result.
func (w *following) change(edit func()) {
	f := w.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	f.enqueue(w)
}

func (f *fetcher) enqueue(w *following) {
	if !w.queued {
		w.queued, f.queue = true, append(f.queue, w)
		raise(f.wake)
	}
}

// pause gives up the subscription. Whatever is under way for it will be ignored.
func (w *following) pause() {
	w.change(func() {
		w.paused = true
		delete(w.fetcher.live, w.handle)
	})
}

func (w *following) resume() { w.change(func() { w.paused = false }) }

// rest pauses until the next ping, so that a lasting fault does not spin.
func (w *following) rest(damagedAt kafka.Offset) {
	w.change(func() {
		f := w.fetcher
		w.paused, w.damagedAt, f.resting = true, damagedAt, append(f.resting, w)
		delete(f.live, w.handle)
	})
}

// run keeps a stream open while there is something to follow.
func (f *fetcher) run(ctx context.Context) {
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
func (f *fetcher) reset() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.live)
	f.queue = nil
	f.resting = nil
	f.owesCredit = false
	for w := range f.followings {
		w.handle = 0
		w.queued = false
		w.paused = false
		f.enqueue(w)
	}
	return len(f.followings) > 0
}

func (f *fetcher) send(ctx context.Context, stream Stream) error {
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var creditDue <-chan time.Time
	frame := (&message{Kind: kindHello, NodeEpoch: f.manager.Controller.NodeEpoch()}).appendTo(nil)
	for {
		// Opening logs can take long, so the first partitions of a long queue go ahead without the rest.
		for began := time.Now(); len(frame) < frameBytes && time.Since(began) < watermarkDelay; {
			w := f.next()
			if w == nil {
				break
			}
			frame = w.tell(frame)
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
			if !f.wakeResting() {
				return errNothingToFollow
			}
			frame = (&message{Kind: kindPing}).appendTo(frame)
		}
	}
}

// next takes the first of the queue, or returns nil. While more remain, the sender stays awake.
func (f *fetcher) next() *following {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) == 0 {
		return nil
	}
	w := f.queue[0]
	f.queue[0], f.queue, w.queued = nil, f.queue[1:], false
	if len(f.queue) > 0 {
		raise(f.wake)
	}
	return w
}

// wakeResting also reports whether anything is left to follow.
func (f *fetcher) wakeResting() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.resting {
		w.paused = false
		f.enqueue(w)
	}
	f.resting = nil
	return len(f.followings) > 0
}

// credit asks for more throttled batches once this node's rate allows.
func (f *fetcher) credit(frame []byte) ([]byte, <-chan time.Time) {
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
func (f *fetcher) apply(frame []byte) error {
	var changes errgroup.Group
	changes.SetLimit(changesAtOnce)
	err := eachMessage(frame, func(m *message) error {
		w := f.received(m)
		switch {
		case m.Kind != kindBatches && m.Kind != kindDiverged && m.Kind != kindRestart && m.Kind != kindPing:
			return fmt.Errorf("a leader sent a message of kind %d", m.Kind)
		case w == nil:
		case m.Kind == kindBatches:
			if w.append(m) {
				changes.Go(w.deleteBeforeStart)
			}
		default:
			w.pause()
			order := *m
			changes.Go(func() error { return w.realign(&order) })
		}
		return nil
	})
	return errors.Join(err, changes.Wait())
}

// received accounts for a message, and returns the following that wants it, if any.
func (f *fetcher) received(m *message) *following {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m.Throttled {
		f.manager.fetchPacer.spend(len(m.Data))
		f.owesCredit = true
		raise(f.wake)
	}
	return f.live[m.Handle]
}
