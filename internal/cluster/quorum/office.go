package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/partita-log/partita/internal/cluster/metadata"
)

// yieldTimeouts is how many election timeouts lie between a leader's attempts to hand over for a bad disk.
const yieldTimeouts = 5

// office is what a leader keeps for one term.
type office struct {
	term      uint64
	since     time.Time
	nextBasis metadata.Index // entries decided from an earlier image would be stale
	turns     turns
	forwarded map[uint64]forwarded // each member's last proposal, while it waits for its image or its turn
	changing  *roster              // the roster that a change has been proposed to
	successor uint64               // to whom a hand-over is in progress
	lastTried uint64               // the successor before that, who did not take over
	yielded   time.Time            // when a hand-over for a bad disk last began
}

func (o Options) newOffice(term uint64) office {
	return office{term: term, since: time.Now(), turns: turns{timeout: o.timeout()}, forwarded: map[uint64]forwarded{}}
}

// steer is the leader's care for the group itself.
func (d *driver) steer() {
	if d.options.Transport == nil || !d.leading() {
		return
	}
	if d.mayChangeRoster() {
		if next := nextRoster(d.state.roster, d.outlook()); next != nil {
			d.changeRoster(next)
			return
		}
	}
	self, _ := d.state.roster.byRaftID(d.options.RaftID)
	if self.leaving && d.mayChangeRoster() || d.stalled() || d.announcer.stuckFor(stuckTimeouts*d.options.timeout()) {
		d.handOver()
		return
	}
	d.yieldIfImpaired()
}

// yieldIfImpaired offers the office of a node with a bad disk to one with a sound disk. If there is none, the office
// stays put. Nothing is proposed during a hand-over, so one that fails is followed by a spell of work.
func (d *driver) yieldIfImpaired() {
	self := d.state.image.Node(d.options.NodeID)
	if self == nil || !self.Impaired || time.Since(d.office.yielded) < yieldTimeouts*d.options.timeout() {
		return
	}
	d.handOverTo(func(node *metadata.Node) bool { return node.Active() && !node.Impaired })
	if d.office.successor != raft.None {
		d.office.yielded = time.Now()
	}
}

// mayChangeRoster reports whether Raft would take a change, and no other is on its way.
func (d *driver) mayChangeRoster() bool {
	return d.established() && d.office.successor == raft.None && d.office.changing != d.state.roster && !d.stalled()
}

func (d *driver) changeRoster(next *roster) {
	if d.raft.ProposeConfChange(&raftpb.ConfChange{
		Type: raftpb.ConfChangeUpdateNode.Enum(), Context: next.encode(),
	}) == nil {
		d.office.changing = d.state.roster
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

// outlook also notes when each member was last caught up.
func (d *driver) outlook() outlook {
	self := d.options.self()
	o := outlook{
		self.raftID, map[uint64]bool{self.raftID: true}, map[uint64]bool{},
		map[uint64]string{self.raftID: self.Address},
	}
	for id, match := range d.matched() {
		o.caughtUp[id] = match >= d.state.index
		if c := d.contacts[id]; c != nil && !c.gone && time.Since(c.heard) < d.options.timeout() {
			o.live[id], o.address[id] = true, c.address
			if o.caughtUp[id] {
				c.caughtUp = c.heard
			}
			if c.round.keepsUp(time.Now(), match, d.state.index, d.options.timeout()) {
				o.caughtUp[id] = true
			}
		}
	}
	return o
}

// handOver asks a voter that is up to date to take over, and reports whether there is one that may yet.
func (d *driver) handOver() bool {
	// Else it is about to go too.
	return d.handOverTo(func(node *metadata.Node) bool { return node == nil || !node.Stopping })
}

// handOverTo is handOver among the voters whose node is fit. That is nil for one that has not registered.
func (d *driver) handOverTo(fit func(*metadata.Node) bool) bool {
	if d.office.successor != raft.None {
		return true
	}
	if d.options.Transport == nil {
		return false
	}
	o := d.outlook()
	commit := d.raft.BasicStatus().GetCommit()
	matched := d.matched()
	others := d.state.roster.filter(func(m Member) bool {
		return m.Voter && !m.leaving && m.raftID != o.self && o.live[m.raftID]
	})
	others = slices.DeleteFunc(others, func(m Member) bool { return !fit(d.state.image.Node(m.Node)) })
	for _, m := range others {
		if matched[m.raftID] >= commit &&
			(d.office.successor == raft.None || d.office.successor == d.office.lastTried) {
			d.office.successor = m.raftID
		}
	}
	if d.office.successor != raft.None {
		d.office.lastTried = d.office.successor
		d.raft.TransferLeader(d.office.successor)
	}
	return len(others) > 0
}
