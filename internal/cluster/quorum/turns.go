package quorum

import (
	"slices"
	"time"
)

// turns is a leader's queue of the members that have claimed the next entry.
//
// Of all the entries decided from one image only the first takes effect, so a decision that takes long would lose
// to a stream of quick ones for ever. While the queue is not empty, only the member at its head may append.
//
// Turns are about progress alone. A leader that forgets or ignores them commits nothing wrong.
type turns struct {
	// timeout is how long a claim lasts without being repeated, and the least time that a turn lasts.
	timeout time.Duration
	queue   []turn
}

// turn is one member's place in the queue.
type turn struct {
	member uint64        // its Raft id
	heard  time.Time     // when it last repeated its claim
	waited time.Duration // for how long it had been claiming by then
	ends   time.Time     // zero until it is at the head
}

// claim puts a member at the end of the queue, or keeps its place.
func (t *turns) claim(now time.Time, member uint64, waited time.Duration) {
	at := t.place(member)
	if at < 0 {
		t.queue = append(t.queue, turn{member: member})
		at = len(t.queue) - 1
	}
	t.queue[at].heard = now
	t.queue[at].waited = min(waited, MaxWait)
}

// promote moves a member that has claimed to the head. The one that it interrupts gets a whole turn afterwards.
func (t *turns) promote(member uint64) {
	at := t.place(member)
	if at <= 0 {
		return
	}
	promoted := t.queue[at]
	t.queue[0].ends = time.Time{}
	t.queue = slices.Insert(slices.Delete(t.queue, at, at+1), 0, promoted)
}

func (t *turns) release(member uint64) {
	t.queue = slices.DeleteFunc(t.queue, func(claimed turn) bool { return claimed.member == member })
}

func (t *turns) place(member uint64) int {
	return slices.IndexFunc(t.queue, func(claimed turn) bool { return claimed.member == member })
}

// advance drops the claims of members that have fallen silent, and ends a turn that has run out.
//
// A turn lasts as long as its member had waited for it. So one that is stuck soon lets the others through, and one
// that merely needs longer gets twice the time at each attempt.
func (t *turns) advance(now time.Time) {
	t.queue = slices.DeleteFunc(t.queue, func(claimed turn) bool {
		silent := now.Sub(claimed.heard) >= t.timeout
		over := !claimed.ends.IsZero() && !now.Before(claimed.ends)
		return silent || over
	})
	if len(t.queue) > 0 && t.queue[0].ends.IsZero() {
		t.queue[0].ends = now.Add(max(t.timeout, t.queue[0].waited))
	}
}

// allows reports whether a member may append the next entry.
func (t *turns) allows(member uint64) bool {
	return len(t.queue) == 0 || t.queue[0].member == member
}
