package quorum

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	// hurriedTimeouts is for how many election timeouts a voter that knows the leader to be gone
	// asks for votes, once a tick.
	hurriedTimeouts = 2
	// ballotTicks is how long it leaves the first election that begins to finish. Each later one gets twice as long.
	ballotTicks = 3
	// leaderlessTimeouts is how many election timeouts without a leader are worth a warning.
	leaderlessTimeouts = 10
)

// view is what the driver shows to other goroutines.
type view struct {
	leader     kafka.NodeID // kafka.NoNode if none is known
	term       uint64
	membership *membership
}

// leaderAndTerm is the leadership that requests are sent to. They are sent again when any of it changes.
type leaderAndTerm struct {
	leader, term uint64
	established  bool // this node has applied an entry of the term
}

// election is a voter's attempt to get a leader sooner than Raft's timeout would.
type election struct {
	due        <-chan time.Time // nil unless an attempt is under way
	gone       uint64           // the leader that it is to replace
	term       uint64           // the latest that it has seen
	ballot     time.Duration    // how long it leaves the next election to finish
	until      time.Time        // when it leaves the matter to Raft
	leaderless time.Time        // since when no leader is known, or since that was last logged
}

// Leader returns the node that leads the group as far as this one knows, and its term.
func (q *Quorum) Leader() (node kafka.NodeID, term uint64, ok bool) {
	v := q.view.Get()
	return v.leader, v.term, v.leader != kafka.NoNode
}

// LeaderChanged returns a channel that is closed when Leader or Members next changes. Take it before reading them.
func (q *Quorum) LeaderChanged() <-chan struct{} {
	_, changed := q.view.Watch()
	return changed
}

// TransferLeadership returns once another node leads the group, if this one did and there is another voter.
func (q *Quorum) TransferLeadership(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*q.options.timeout())
	defer cancel()
	for begun := false; ; begun = true {
		changed := q.LeaderChanged()
		waiting, err := ask(ctx, q, func(d *driver) bool {
			if d.leading() && d.transferLeadership() {
				return true
			}
			return begun && d.leaderAndTerm().leader == raft.None
		})
		if err != nil || !waiting {
			return err
		}
		if err := q.pause(ctx, changed, q.options.timeout()/electionTicks); err != nil {
			return err
		}
	}
}

func (d *driver) leaderAndTerm() leaderAndTerm {
	status := d.raft.BasicStatus()
	return leaderAndTerm{status.Lead, status.GetTerm(), status.GetTerm() == d.state.term}
}

func (d *driver) leading() bool { return d.leaderAndTerm().leader == d.options.RaftID }

// established reports whether this node leads and has applied all that earlier leaders committed.
func (d *driver) established() bool { return d.leading() && d.leaderAndTerm().established }

func (d *driver) noteLeader() {
	status := d.raft.BasicStatus()
	now := view{leader: kafka.NoNode, term: status.GetTerm(), membership: d.state.membership}
	if status.Lead == d.options.RaftID {
		now.leader = d.options.NodeID
	} else if c := d.contacts[status.Lead]; c != nil {
		now.leader = c.node
	}
	if d.leaderState.term != now.term {
		d.leaderState = d.options.newLeaderState(now.term)
	}
	d.leaderState.transferee = status.LeadTransferee
	before := d.view.Get()
	if now == before {
		return
	}
	d.view.Set(now)
	if now.leader != kafka.NoNode && now.leader != before.leader && len(now.membership.members) > 1 {
		d.options.Logger.Info("the metadata quorum has a new leader", "leader", now.leader, "term", now.term)
	}
}

func (d *driver) reportLeaderless() {
	switch since := &d.election.leaderless; {
	case d.leaderAndTerm().leader != raft.None || since.IsZero():
		*since = time.Now()
	case time.Since(*since) >= leaderlessTimeouts*d.options.timeout():
		*since = time.Now()
		d.options.Logger.Warn("the metadata quorum has no leader; start a majority of its voters, or if they are "+
			"lost for good, use --recover-quorum on the survivor with the highest last_entry",
			"voters", nodesOf(d.state.membership.voters()), "last_entry", d.log.lastIndex())
	}
}

// noteGone acts on a member whose connection ended and who then refused a new one.
// If that was a mistake, the other voters still hear the leader and ignore this one's campaign.
func (d *driver) noteGone(raftID uint64) {
	if c := d.contacts[raftID]; c != nil {
		c.gone = true
	}
	if d.leading() && d.leaderState.transferee == raftID {
		d.redirectTransfer()
	}
	if d.leaderAndTerm().leader == raftID {
		_ = d.raft.ForgetLeader() // never fails; this node may now vote for another
		d.campaignSoon(raftID)
	}
}

// campaignSoon has the voters campaign one after the other, so that their votes do not split.
func (d *driver) campaignSoon(gone uint64) {
	voters := d.state.membership.filter(func(m Member) bool { return m.Voter && m.raftID != gone })
	if rank := slices.IndexFunc(voters, func(m Member) bool { return m.raftID == d.options.RaftID }); rank >= 0 {
		tick := d.options.timeout() / electionTicks
		// Even the first waits a moment, for the others to notice too.
		d.election = election{
			gone: gone, term: d.leaderAndTerm().term, ballot: ballotTicks * tick,
			until: time.Now().Add(hurriedTimeouts * d.options.timeout()),
			due:   time.After(tick/20 + tick*time.Duration(rank)/time.Duration(len(voters))),
		}
	}
}

func (d *driver) campaign() {
	e := &d.election
	now := d.leaderAndTerm()
	tick := d.options.timeout() / electionTicks
	switch {
	case time.Now().After(e.until), now.leader != raft.None && (now.leader != e.gone || now.term != e.term),
		d.stalled():
		e.due = nil
	case d.writer.done != nil:
		e.ballot = max(e.ballot, 3*time.Since(d.writer.since)) // the others' disks may be as slow
		e.due = time.After(tick / 10)
	case now.term != e.term:
		e.term = now.term
		e.due = time.After(e.ballot)
		e.ballot *= 2
	default:
		_ = d.raft.Campaign() // never fails
		e.due = time.After(tick)
	}
}
