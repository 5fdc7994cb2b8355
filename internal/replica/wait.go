package replica

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

// Mark is an offset that a partition's watermark is to reach within one leader epoch.
type Mark struct {
	Partition *Partition
	Epoch     kafka.Epoch
	End       kafka.Offset
}

// Outcome returns nil if the records below the mark are safe. Otherwise nobody knows yet whether they will be.
func (m Mark) Outcome() error {
	p := m.Partition
	l, err := p.lead(m.Epoch)
	if err != nil {
		return kerr.NotLeaderForPartition
	}
	defer p.done()
	switch bounds, err := l.Records().Bounds(); {
	case bounds.Watermark >= m.End:
		return nil
	case err != nil:
		return p.refusal(err)
	}
	return kerr.RequestTimedOut
}

// Wait is for a set of marks. It is over when each has been reached or never
// will be, which their Outcome tells apart. The zero Wait is for none.
type Wait struct {
	remaining atomic.Int32
	over      chan struct{}
}

type waiter struct {
	end  kafka.Offset
	wait *Wait
}

// Add extends the wait to a mark, and reports whether that is still ahead.
func (w *Wait) Add(m Mark) bool {
	p := m.Partition
	p.roleMu.RLock()
	defer p.roleMu.RUnlock()
	if p.role.check(m.Epoch) != nil {
		return true // so that the caller asks for its outcome
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watermark >= m.End {
		return false
	}
	if w.over == nil {
		w.over = make(chan struct{}, 1)
	}
	w.remaining.Add(1)
	p.waiters = append(p.waiters, waiter{m.End, w})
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

func (w *Wait) release() {
	if w.remaining.Add(-1) == 0 {
		select {
		case w.over <- struct{}{}:
		default:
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

// announce wakes those who wait for a watermark.
func (p *Partition) announce(watermark kafka.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if watermark > p.watermark {
		p.watermark = watermark
		p.wake(func(w waiter) bool { return w.end <= watermark })
	}
}

// wakeAll ends every wait, whatever it was for.
func (p *Partition) wakeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wake(func(waiter) bool { return true })
}

// notify calls the watchers alone.
func (p *Partition) notify() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wake(func(waiter) bool { return false })
}

func (p *Partition) wake(due func(waiter) bool) {
	p.waiters = slices.DeleteFunc(p.waiters, func(w waiter) bool {
		if !due(w) {
			return false
		}
		w.wait.release()
		return true
	})
	for _, w := range p.watchers {
		w.Changed()
	}
}
