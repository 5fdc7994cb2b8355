package replica

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

// Stage is how far the records below an offset have come.
type Stage uint8

// The stages that a request can wait for.
const (
	Replicated Stage = iota // synced on every in-sync replica, and so below the watermark
	Synced                  // synced on the leader
	Deleted                 // gone from every in-sync replica
	stages
)

// progress is how far each stage has come in the last epoch that the node led.
type progress struct {
	epoch   kafka.Epoch
	reached [stages]kafka.Offset
}

func (p *progress) covers(w waiter) bool { return p.reached[w.stage] >= w.end }

// Mark is an offset that a stage is to reach within one leader epoch.
type Mark struct {
	Partition *Partition
	Epoch     kafka.Epoch
	End       kafka.Offset
	Stage     Stage
}

// Outcome returns nil if the mark has been reached. Otherwise nobody knows yet whether its records will get there.
func (m Mark) Outcome() error {
	m.Partition.mu.Lock()
	defer m.Partition.mu.Unlock()
	return m.outcome()
}

func (m Mark) outcome() error {
	switch p := m.Partition; {
	case p.progress.epoch == m.Epoch && p.progress.reached[m.Stage] >= m.End:
		return nil
	case p.progress.epoch != m.Epoch || p.leading == nil:
		return kerr.NotLeaderForPartition
	case p.damage.Load() != nil:
		return kafka.Errorf(kerr.KafkaStorageError, "%v", p.damage.Load())
	case m.Stage == Replicated && p.leading.belowMinimum():
		return kerr.NotEnoughReplicasAfterAppend
	}
	return kerr.RequestTimedOut
}

// Wait is for a set of marks. It is over when each has been reached or cannot
// be waited for any longer, which their Outcome tells apart. The zero Wait is for none.
type Wait struct {
	remaining atomic.Int32
	over      chan struct{}
	// Followers means that some mark depends on other nodes.
	Followers bool
}

type waiter struct {
	end   kafka.Offset
	stage Stage
	wait  *Wait
}

// Add extends the wait to a mark, and reports whether that has yet to be reached.
func (w *Wait) Add(m Mark) bool {
	p := m.Partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := m.outcome(); err != error(kerr.RequestTimedOut) { //nolint:errorlint // outcome returns it bare
		return err != nil
	}
	if w.over == nil {
		w.over = make(chan struct{}, 1)
	}
	w.remaining.Add(1)
	w.Followers = w.Followers || m.Stage != Synced && len(p.leading.followers) > 0
	p.waiters = append(p.waiters, waiter{m.End, m.Stage, w})
	return true
}

// Over reports whether Block would return at once.
func (w *Wait) Over() bool { return w.remaining.Load() == 0 }

// Block returns when the wait is over, or ctx ends. No Add may follow it.
func (w *Wait) Block(ctx context.Context) {
	for !w.Over() && ctx.Err() == nil {
		select {
		case <-w.over: // perhaps from before the last Add
		case <-ctx.Done():
		}
	}
}

// Watcher is a fetch that wants to know when a partition has something new to tell it.
type Watcher interface {
	// Changed must not block, nor call the partition.
	Changed()
}

// Watch calls w after each change of the watermark or the role, and each DeleteBefore, until Unwatch.
func (p *Partition) Watch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, w)
}

// Unwatch undoes Watch.
func (p *Partition) Unwatch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.watchers, w); i >= 0 {
		p.watchers = slices.Delete(p.watchers, i, i+1)
	}
}

func everyone(waiter) bool { return true }

// wake is release and notify. Like them, it needs p.mu.
func (p *Partition) wake(due func(waiter) bool) {
	p.release(due)
	p.notify()
}

func (p *Partition) release(due func(waiter) bool) {
	p.waiters = slices.DeleteFunc(p.waiters, func(w waiter) bool {
		if !due(w) {
			return false
		}
		if w.wait.remaining.Add(-1) == 0 {
			raise(w.wait.over)
		}
		return true
	})
}

func (p *Partition) notify() {
	for _, w := range p.watchers {
		w.Changed()
	}
}

// raise wakes the goroutine that reads a channel with room for one.
func raise(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
