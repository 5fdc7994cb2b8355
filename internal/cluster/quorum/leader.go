package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/partita-log/partita/internal/cluster/metadata"
)

// transferTimeouts is how many election timeouts lie between a leader's attempts at a transfer for a bad disk.
const transferTimeouts = 5

// leaderState is what a leader keeps for one term. None of it is stored: a new leader is safe without it.
type leaderState struct {
	term        uint64
	since       time.Time
	nextBasis   metadata.Index // entries decided from an earlier image would be stale
	turns       turns
	forwarded   map[uint64]forwarded      // each member's last proposal, while it waits for its image or its turn
	changing    *membership               // the membership that a change has been proposed to
	transferee  uint64                    // to whom a transfer is in progress
	lastTried   uint64                    // the transferee before that, who did not take over
	fitToLead   func(*metadata.Node) bool // by which the transferee was chosen
	transferred time.Time                 // when a transfer for a bad disk last began
}

func (o Options) newLeaderState(term uint64) leaderState {
	return leaderState{
		term: term, since: time.Now(), turns: turns{timeout: o.timeout()}, forwarded: map[uint64]forwarded{},
	}
}

// maintainQuorum is the leader's care for the group itself. It takes the next step towards the wanted membership, and
// transfers the leadership if this node is leaving or cannot keep up.
func (d *driver) maintainQuorum() {
	if d.options.Transport == nil || !d.leading() {
		return
	}
	if d.mayChangeMembership() {
		if next := nextMembership(d.state.membership, d.memberHealth()); next != nil {
			d.changeMembership(next)
			return
		}
	}
	self, _ := d.state.membership.byRaftID(d.options.RaftID)
	if self.leaving && d.mayChangeMembership() || d.fallenBehind() {
		d.transferLeadership()
		return
	}
	d.transferIfImpaired()
}

// transferIfImpaired offers the leadership of a node with a bad disk to one with a sound disk, if there is one.
// Nothing is proposed during a transfer, so one that fails is followed by a spell of work.
func (d *driver) transferIfImpaired() {
	self := d.state.image.Node(d.options.NodeID)
	if self == nil || !self.Impaired || time.Since(d.leaderState.transferred) < transferTimeouts*d.options.timeout() {
		return
	}
	d.transferLeadershipTo(func(node *metadata.Node) bool { return node.Active() && !node.Impaired })
	if d.leaderState.transferee != raft.None {
		d.leaderState.transferred = time.Now()
	}
}

// mayChangeMembership reports whether Raft would take a change, and no other is on its way.
func (d *driver) mayChangeMembership() bool {
	return d.established() && d.leaderState.transferee == raft.None && d.leaderState.changing != d.state.membership &&
		!d.stalled()
}

func (d *driver) changeMembership(next *membership) {
	// Raft sees a change that changes nothing. Applying it tells Raft the real ones (see membership.changesTo).
	change := &raftpb.ConfChange{Type: raftpb.ConfChangeUpdateNode.Enum(), Context: next.encode()}
	if err := d.raft.ProposeConfChange(change); err == nil {
		d.leaderState.changing = d.state.membership
	}
}

// matched returns the last entry that a leader knows each member to have stored.
func (d *driver) matched() map[uint64]uint64 {
	matched := map[uint64]uint64{}
	d.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { matched[id] = p.Match })
	return matched
}

// round is one lap of a member's catching up: to the entry that was the last when the lap began.
type round struct {
	from, goal uint64
	began      time.Time
	quick      bool // the lap before had entries to store, and took less than the limit
}

// keepsUp reports whether a member is only a short time behind. While entries keep coming, one that is slower than
// the voters never has the very last of them.
func (r *round) keepsUp(now time.Time, match, last uint64, limit time.Duration) bool {
	inTime := now.Sub(r.began) < limit
	if match >= r.goal {
		*r = round{from: match, goal: last, began: now, quick: inTime && r.goal > r.from}
	}
	return r.quick && inTime
}

// memberHealth also notes when each member was last caught up.
func (d *driver) memberHealth() memberHealth {
	self := d.options.self()
	health := memberHealth{
		self:     self.raftID,
		live:     map[uint64]bool{self.raftID: true},
		caughtUp: map[uint64]bool{},
		address:  map[uint64]string{self.raftID: self.Address},
	}
	for id, match := range d.matched() {
		health.caughtUp[id] = match >= d.state.index
		if c := d.contacts[id]; c != nil && !c.gone && time.Since(c.heard) < d.options.timeout() {
			health.live[id] = true
			health.address[id] = c.address
			if health.caughtUp[id] {
				c.caughtUp = c.heard
			}
			keepsUp := c.round.keepsUp(time.Now(), match, d.state.index, d.options.timeout())
			health.caughtUp[id] = health.caughtUp[id] || keepsUp
		}
	}
	return health
}

// transferLeadership asks a voter that is up to date to take over, and reports whether there is one that may yet.
func (d *driver) transferLeadership() bool {
	// One in controlled shutdown is about to go too.
	return d.transferLeadershipTo(func(node *metadata.Node) bool { return node == nil || !node.InControlledShutdown })
}

// transferLeadershipTo considers only the voters whose node is fit. That is nil for one that has not registered.
func (d *driver) transferLeadershipTo(fit func(*metadata.Node) bool) bool {
	if d.leaderState.transferee != raft.None {
		return true
	}
	if d.options.Transport == nil {
		return false
	}
	health := d.memberHealth()
	commit := d.raft.BasicStatus().GetCommit()
	matched := d.matched()
	others := d.state.membership.filter(func(m Member) bool {
		return m.Voter && !m.leaving && m.raftID != health.self && health.live[m.raftID]
	})
	others = slices.DeleteFunc(others, func(m Member) bool { return !fit(d.state.image.Node(m.Node)) })
	// The one that was tried last is chosen only if no other is up to date.
	for _, m := range others {
		if matched[m.raftID] >= commit &&
			(d.leaderState.transferee == raft.None || d.leaderState.transferee == d.leaderState.lastTried) {
			d.leaderState.transferee = m.raftID
		}
	}
	if d.leaderState.transferee != raft.None {
		d.leaderState.lastTried = d.leaderState.transferee
		d.leaderState.fitToLead = fit
		d.raft.TransferLeader(d.leaderState.transferee)
	}
	return len(others) > 0
}

// redirectTransfer gives up on a transferee that has died. Raft would wait an election timeout for it, and take no
// proposal meanwhile.
func (d *driver) redirectTransfer() {
	d.raft.TransferLeader(d.options.RaftID) // which is how Raft is told to abort
	d.leaderState.transferee = raft.None
	d.transferLeadershipTo(d.leaderState.fitToLead)
}
