package quorum

import (
	"time"

	"go.etcd.io/raft/v3"

	"github.com/partita-log/partita/internal/base/invariant"
)

// Urgency is how soon a claim is served.
type Urgency uint8

const (
	// InTurn waits behind the nodes that have claimed earlier.
	InTurn Urgency = iota
	// AtOnce goes ahead of them. Only the leader's own claims can.
	AtOnce
)

// claims are this node's own. To the leader, they are one.
type claims struct {
	open  [AtOnce + 1]int // by urgency
	since time.Time       // from when some claim has been open
	sent  attempt
}

func (c *claims) any() bool { return c.open[InTurn]+c.open[AtOnce] > 0 }

// Claim asks the leader to keep other nodes' entries out, so that a decision made here cannot lose to them again and
// again (see turns). It returns at once: until its turn comes, the caller's entries go on being refused as stale.
// The caller must call release, once.
func (q *Quorum) Claim(urgency Urgency) (release func()) {
	// Posting fails only if the quorum has stopped, and then no claim matters.
	_ = q.post(q.running, func(d *driver) {
		if !d.claims.any() {
			d.claims.since = time.Now()
		}
		d.claims.open[urgency]++
	})
	return func() {
		_ = q.post(q.running, func(d *driver) {
			if invariant.Enabled && d.claims.open[urgency] == 0 {
				invariant.Violated("a claim of urgency %d is released twice", urgency)
			}
			d.claims.open[urgency]--
		})
	}
}

// sendClaim keeps the leader told of whether this node wants a turn.
func (d *driver) sendClaim() {
	c := &d.claims
	// A node that cannot store or announce entries could not use its turn.
	wanted := c.any() && !d.fallenBehind()
	switch {
	case d.leading() && wanted:
		d.leaderState.turns.claim(time.Now(), d.options.RaftID, time.Since(c.since))
		if c.open[AtOnce] > 0 {
			d.leaderState.turns.promote(d.options.RaftID)
		}
	case d.leading():
		d.leaderState.turns.release(d.options.RaftID)
	case wanted:
		if c.sent.renew(d.leaderAndTerm(), d.options.timeout()/electionTicks) {
			d.tell(c.sent.to.leader, message{kind: kindClaim, waited: time.Since(c.since)})
		}
	case c.sent.to.leader != raft.None:
		d.tell(c.sent.to.leader, message{kind: kindRelease}) // if this is lost, the claim runs out
		c.sent = attempt{}
	}
}
