package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// stateChange is what a change of the metadata means for this node's replica of one partition.
type stateChange struct {
	state   metadata.Partition // the new one, if holds
	was, is store.ReplicaID    // if held, and if holds
	// One that was taken away and assigned again is a new replica, with a new log: it both holds and removes.
	held, holds, removes bool
	newRole              bool
}

func (p *Partition) compare(before, after *metadata.Topic) stateChange {
	old, was, errBefore := p.assignment(before)
	state, is, errAfter := p.assignment(after)
	c := stateChange{state: state, was: was, is: is, held: errBefore == nil, holds: errAfter == nil}
	c.removes = c.held && is != was
	c.newRole = c.held != c.holds || c.removes || state.LeaderEpoch != old.LeaderEpoch || state.Leader != old.Leader
	if invariant.Enabled && c.held && c.holds && state.LeaderEpoch < old.LeaderEpoch {
		invariant.Violated("%v: the leader epoch went back from %d to %d", is, old.LeaderEpoch, state.LeaderEpoch)
	}
	return c
}

// applyAsleep takes up a change without waking the replica, or returns the replica if it is awake.
// The caller holds the topic's lock.
func (p *Partition) applyAsleep(c *stateChange) *awakePartition {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.awake.Load(); a != nil {
		a.changing = true
		return a
	}
	p.takeRole(c)
	if m := p.topic.manager; c.held && c.holds && c.state.Leader == m.NodeID {
		// Another ISR, or the leadership itself, may let the high watermark move.
		//rule:sleep-change-moves-watermark
		if _, settled := m.settledSummary(c.is); !settled {
			m.sleeper.settleSoon(p)
		}
	}
	return nil
}

// applyAwake takes up a change. It touches no file. Calls must not overlap.
func (p *awakePartition) applyAwake(c *stateChange) {
	p.roleMu.Lock()
	defer p.roleMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changing = false
	if c.newRole {
		p.resign()
	}
	p.takeRole(c)
	if c.removes {
		p.retire()
		return
	}
	p.state = new(c.state)
	p.maybeBecomeLeader()
}

// takeRole is the part of a change that is the same asleep and awake. A follower subscribes to its leader, and
// truncates nothing: only the leader can say where the logs diverge (KIP-101). The caller holds p.mu.
func (p *Partition) takeRole(c *stateChange) {
	if !c.newRole {
		//rule:sleep-dropped-follower-rejoins
		p.reviewSuspended(&c.state)
		if p.asFollower != nil && !slices.Contains(c.state.ISR, p.topic.manager.NodeID) {
			p.notifyWatchers() // its consumers go back to the leader
		}
		return
	}
	//rule:sleep-subscriptions-end-with-epoch
	p.suspended = nil
	if p.asFollower != nil {
		p.asFollower.end()
		p.asFollower = nil
	}
	if m := p.topic.manager; c.holds && c.state.Leader != m.NodeID && c.state.Leader != kafka.NoNode {
		p.asFollower = m.fetcher(c.state.Leader, c.is).follow(p, c.state.LeaderEpoch)
	}
	//rule:sleep-role-change-notifies
	p.notifyWatchers()
}

// resign ends the present role. Delayed operations wake, and find that the node no longer leads in their
// epoch. The caller holds both locks.
func (p *awakePartition) resign() {
	if p.asLeader != nil {
		for i := range p.asLeader.followers {
			if s := p.asLeader.followers[i].subscription; s != nil {
				s.markers.Release()
			}
		}
	}
	p.asLeader = nil
	p.leaderHighWatermark = 0
	p.completeDelayed(everyone)
}

// maybeBecomeLeader starts to lead if the metadata says so and the log is open, whichever of the two comes last.
// For one that leads already, it takes up a new ISR or assignment. The caller holds p.mu, and roleMu in either mode.
func (p *awakePartition) maybeBecomeLeader() {
	m, l := p.topic.manager, p.log.Load()
	if l == nil || p.state.Leader != m.NodeID {
		return
	}
	if invariant.Enabled && p.asFollower != nil {
		invariant.Violated("%v leads in epoch %d, and follows in %d", p.id, p.state.LeaderEpoch, p.asFollower.epoch)
	}
	if invariant.Enabled && !slices.Contains(p.state.ISR, m.NodeID) {
		invariant.Violated("%v: the leader %d is not in the ISR %v", p.id, m.NodeID, p.state.ISR)
	}
	if p.asLeader == nil {
		p.beginToLead(l.Records())
	} else {
		p.asLeader.update(p.state)
		p.notifyFollowers(nil) // one that has just joined or left the ISR changes its lane
	}
	// A smaller ISR may have let go of the follower that held either watermark back.
	p.advanceHighWatermark()
	p.advanceLowWatermark()
	if p.asLeader.underMinISR() { // acks=all now fails with NOT_ENOUGH_REPLICAS_AFTER_APPEND
		p.completeAndNotify(func(d delayedOffset) bool { return d.condition == Replicated })
	}
	if len(p.asLeader.followers) > 0 {
		p.scheduleISRCheck()
	}
}

// beginToLead begins a leader epoch, or goes on with one after sleep. The caller holds p.mu.
func (p *awakePartition) beginToLead(records log.Reader) {
	bounds, _ := records.Bounds() // every use of a log that has failed reports that
	_, epochStart := records.EpochEnd(p.state.LeaderEpoch - 1)
	p.asLeader = newLeaderState(p.topic.manager.NodeID, p.state, bounds.End)
	//rule:sleep-keeps-epoch-start
	p.asLeader.epochStart = epochStart
	p.asLeader.inherited = bounds.HighWatermark
	p.reached = reachedOffsets{epoch: p.state.LeaderEpoch}
	p.reached.offsets[Replicated] = bounds.HighWatermark
	//rule:sleep-resumes-subscriptions
	p.resumeSubscriptions(bounds.End)
}

// checkLeader refuses a request unless this node leads in the epoch that the caller knows.
func (t *Topic) checkLeader(state *metadata.Partition, epoch kafka.Epoch, leased bool) error {
	if err := checkEpoch(state, epoch); err != nil {
		return err
	}
	// Without a lease it may have been deposed unawares.
	if state.Leader != t.manager.NodeID || !leased || t.isDoubted(state) {
		return kerr.NotLeaderForPartition
	}
	return nil
}

// checkEpoch fences a request by its leader epoch (KIP-320): with an older one the caller's metadata is stale, and
// with a newer one this node's is.
func checkEpoch(state *metadata.Partition, epoch kafka.Epoch) error {
	//rule:kip320-reads-check-epoch
	callersEpoch := epoch
	switch {
	case callersEpoch != kafka.NoEpoch && callersEpoch < state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case callersEpoch > state.LeaderEpoch:
		return kerr.UnknownLeaderEpoch
	}
	return nil
}
