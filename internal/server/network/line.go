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

// line orders waiters so that each address gets the same number of bytes, however many connections it has.
type line struct {
	lanes map[netip.Addr]*lane // none is empty
	clock int64                // what the address that was served last has had
}

type lane struct {
	waiters []*waiter
	had     int64 // bytes, counted from the clock when it opened
}

func (l *lane) finish() int64 { return l.had + l.waiters[0].bytes }

func (l *line) join(w *waiter) {
	own := l.lanes[w.from]
	if own == nil {
		own = &lane{had: l.clock}
		l.lanes[w.from] = own
	}
	at := sort.Search(len(own.waiters), func(i int) bool { return own.waiters[i].due.After(w.due) })
	own.waiters = slices.Insert(own.waiters, at, w)
}

// first returns nil if nobody waits.
func (l *line) first() *waiter {
	var best *lane
	for _, next := range l.lanes {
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
func (l *line) serve(w *waiter) {
	own := l.lanes[w.from]
	own.had = own.finish()
	l.clock = max(l.clock, own.had)
	l.leave(w)
	close(w.granted)
}

func (l *line) leave(w *waiter) {
	own := l.lanes[w.from]
	at := slices.Index(own.waiters, w)
	own.waiters = slices.Delete(own.waiters, at, at+1)
	if len(own.waiters) == 0 {
		delete(l.lanes, w.from)
	}
}
