package network

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/invariant"
)

const (
	// FreeBytes is what a connection may hold without a budget. The connection limit
	// bounds that, and heartbeats must get through when the budgets are spent.
	FreeBytes = 16 << 10
	// reclaimInterval is how often a budget that is short looks for memory to take back.
	reclaimInterval = 100 * time.Millisecond
)

var errNoMemory = errors.New("a request waited " + frameTimeout.String() +
	" for memory; raise queued.max.request.bytes and the node's memory, or send less at a time")

// budget shares memory among connections. While there is enough, a claim takes no
// lock and allocates nothing. While it is short, it takes back what parked
// requests hold, and closes the connections whose clients sit on theirs.
type budget struct {
	total int64
	// used is never negative. It passes total only by memory that was in use before it was counted (see overdraw).
	used   atomic.Int64
	queued atomic.Int32 // the length of the queue; written under mu

	mu       sync.Mutex // guards the rest
	accounts map[*account]struct{}
	queue    fairQueue
	timer    *time.Timer // nil unless it is short
}

func newBudget(bytes int64) *budget {
	return &budget{total: bytes, accounts: map[*account]struct{}{}, queue: fairQueue{lanes: map[netip.Addr]*lane{}}}
}

// clamp counts what is too large as most of the budget: no two such fit, and small ones still do.
func (b *budget) clamp(bytes int64) int64 { return min(bytes, b.total-b.total/4) }

// take counts the bytes if they fit, and reports whether they did.
func (b *budget) take(bytes int64) bool {
	for used := b.used.Load(); used+bytes <= b.total; used = b.used.Load() {
		if b.used.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
	return false
}

// add counts memory that has been freed, or is in use already.
func (b *budget) add(bytes int64) {
	used := b.change(bytes)
	if used > b.total || b.queued.Load() > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.grant()
	}
}

// change returns what is used afterwards. It wakes nobody.
func (b *budget) change(bytes int64) int64 {
	used := b.used.Add(bytes)
	if invariant.Enabled && used < 0 {
		invariant.Violated("a memory budget has %d bytes in use after a change of %d", used, bytes)
	}
	return used
}

// await takes the waiter's bytes when its turn comes.
func (b *budget) await(ctx context.Context, w *waiter) error {
	b.mu.Lock()
	b.queue.join(w)
	b.queued.Add(1) // before grant looks, so that no release in between goes unnoticed
	b.grant()
	b.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, frameTimeout, errNoMemory)
	defer cancel()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-w.granted:
		b.change(-w.bytes) // its turn came as it gave up
	default:
		b.queue.leave(w)
		b.queued.Add(-1)
	}
	b.grant()
	return context.Cause(ctx)
}

// grant admits those who fit, and watches the holders if any do not. The caller holds b.mu.
func (b *budget) grant() {
	for {
		w := b.queue.first()
		if w == nil {
			break
		}
		if fits := b.take(w.bytes); !fits {
			break
		}
		b.queue.serve(w)
		b.queued.Add(-1)
	}
	if b.timer == nil && b.short() {
		b.timer = time.AfterFunc(reclaimInterval, b.reclaim)
	}
}

func (b *budget) short() bool { return b.queued.Load() > 0 || b.used.Load() > b.total }

// reclaim hurries the holders, and runs again for as long as the budget is short.
func (b *budget) reclaim() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer = nil
	if !b.short() {
		return
	}
	for a := range b.accounts {
		// Alone, it is in nobody's way.
		if held := a.held.Load(); held > 0 && (b.queued.Load() > 0 || held < b.used.Load()) {
			a.hurry()
		}
	}
	b.grant()
}
