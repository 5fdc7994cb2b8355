package network

import (
	"net/netip"
	"slices"
	"sort"
	"time"
)

// waiter is a claim that did not fit.
type waiter struct {
	from    netip.Addr
	bytes   int64
	due     time.Time // orders those of one address
	granted chan struct{}
}

// fairQueue orders waiters so that each address gets the same number of bytes, however many connections it has.
// It is fair queueing with bytes for time: the lane that would finish first goes next. The budget's lock guards it.
type fairQueue struct {
	lanes map[netip.Addr]*lane // none is empty
	clock int64                // what the address that was served last has had
}

type lane struct {
	waiters []*waiter
	had     int64 // bytes, counted from the clock when it opened
}

func (l *lane) finish() int64 { return l.had + l.waiters[0].bytes }

func (q *fairQueue) join(w *waiter) {
	own := q.lanes[w.from]
	if own == nil {
		own = &lane{had: q.clock}
		q.lanes[w.from] = own
	}
	at := sort.Search(len(own.waiters), func(i int) bool { return own.waiters[i].due.After(w.due) })
	own.waiters = slices.Insert(own.waiters, at, w)
}

// first returns nil if nobody waits.
func (q *fairQueue) first() *waiter {
	var best *lane
	for _, next := range q.lanes {
		if best == nil || next.finish() < best.finish() {
			best = next
		}
	}
	if best == nil {
		return nil
	}
	return best.waiters[0]
}

// serve lets the first waiter go.
func (q *fairQueue) serve(w *waiter) {
	own := q.lanes[w.from]
	own.had = own.finish()
	q.clock = max(q.clock, own.had)
	q.leave(w)
	close(w.granted)
}

func (q *fairQueue) leave(w *waiter) {
	own := q.lanes[w.from]
	at := slices.Index(own.waiters, w)
	own.waiters = slices.Delete(own.waiters, at, at+1)
	if len(own.waiters) == 0 {
		delete(q.lanes, w.from)
	}
}
