package network

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/invariant"
)

// While memory is short, a client must move one part in paceSteps of what it holds in each paceStep.
const (
	paceStep  = time.Second
	paceSteps = 32
)

// Anybody can announce a large frame. So among the claims of one address, each counts as
// later by a handicapStep for every time that it is larger than what its connection has delivered so far.
const handicapStep = 50 * time.Millisecond

var errTooSlow = errors.New(
	"it held memory that others waited for, while it was slow to send a request or to read a reply")

// account is what one connection holds of one budget, and how fast its client lets go of that.
type account struct {
	budget *budget
	conn   *conn
	held   atomic.Int64  // the sum of its claims
	yield  chan struct{} // see Frame.Yield

	due   atomic.Int64  // when the present step must be done; 0 while the node is not waiting for the client
	moved int64         // in the present step
	spent time.Duration // waiting for the client in the present step
}

// claim is one request's part of an account. The zero value is none.
// A copy must replace its original, or the bytes are released twice.
type claim struct {
	account *account
	bytes   int64
}

func (a *account) open(b *budget, c *conn) {
	a.budget, a.conn = b, c
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts[a] = struct{}{}
}

func (a *account) close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	delete(a.budget.accounts, a)
}

// acquire waits until there is room.
func (a *account) acquire(ctx context.Context, bytes int64) (claim, error) {
	b := a.budget
	c := claim{a, b.clamp(bytes)}
	taken := b.queued.Load() == 0 && b.take(c.bytes) // nobody may pass the queue
	if !taken {
		// The client may need the replies that are buffered before it lets go of anything.
		if err := a.conn.flushIfOwner(); err != nil {
			return claim{}, err
		}
		handicap := min(time.Duration(bytes/(a.conn.delivered+FreeBytes))*handicapStep, frameTimeout/2)
		w := &waiter{
			from: addressOf(a.conn.raw), bytes: c.bytes, due: time.Now().Add(handicap), granted: make(chan struct{}),
		}
		if err := b.await(ctx, w); err != nil {
			return claim{}, err
		}
	}
	a.held.Add(c.bytes)
	return c, nil
}

// overdraw accounts for memory that is in use already.
func (a *account) overdraw(bytes int64) claim {
	c := claim{account: a}
	c.resize(bytes)
	return c
}

// resize sets what a claim holds, without waiting.
func (c *claim) resize(bytes int64) {
	if change := bytes - c.bytes; change != 0 {
		c.bytes = bytes
		held := c.account.held.Add(change)
		if invariant.Enabled && held < 0 {
			invariant.Violated("a connection holds %d bytes after a change of %d", held, change)
		}
		c.account.budget.add(change)
	}
}

func (c *claim) release() { c.resize(0) }

// begin starts a wait for the client. One goroutine at a time calls it and end.
func (a *account) begin(now time.Time) { a.due.Store(now.Add(paceStep - a.spent).UnixNano()) }

// end finishes a wait in which some bytes moved.
func (a *account) end(bytes int) {
	due := a.due.Swap(0)
	a.moved += int64(bytes)
	if a.moved >= a.held.Load()/paceSteps {
		a.moved, a.spent = 0, 0
	} else {
		a.spent = paceStep - time.Until(time.Unix(0, due))
	}
}

// hurry wakes a parked request, and closes a connection whose client has fallen behind. It never waits.
func (a *account) hurry() {
	select {
	case a.yield <- struct{}{}:
	default:
	}
	if due := a.due.Load(); due == 0 || time.Now().UnixNano() < due {
		return
	}
	if already := a.conn.evicted.Swap(true); !already {
		a.conn.cancel()
		_ = a.conn.raw.Close() // its reader and writer report that
	}
}
