package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// applyState takes the role that the metadata gives the replica; nil removes it. It touches no file.
// Calls must not overlap.
func (p *Partition) applyState(state *metadata.Partition) {
	// Every change raises the partition epoch. Reading p.state needs no lock here, since nothing else writes it.
	before := p.state
	if before != nil && state != nil && state.PartitionEpoch == before.PartitionEpoch {
		return
	}
	if invariant.Enabled && before != nil && state != nil && state.LeaderEpoch < before.LeaderEpoch {
		invariant.Violated("%v: the leader epoch went back from %d to %d", p.id, before.LeaderEpoch, state.LeaderEpoch)
	}
	p.roleMu.Lock()
	defer p.roleMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if state != nil {
		state = new(*state) // so as not to keep an old image's partitions alive
	}
	p.state = state
	if before == nil || state == nil || state.LeaderEpoch != before.LeaderEpoch || state.Leader != before.Leader {
		p.resign()
		p.maybeBecomeFollower()
	}
	p.maybeBecomeLeader()
	if p.damage.Load() != nil {
		p.scheduleISRCheck() // which reports it, now that there may be other replicas to take over
	}
}

// resign ends the present role. Delayed operations and fetches wake, and find that the node no longer leads in their
// epoch. The caller holds both locks.
func (p *Partition) resign() {
	if p.asFollower != nil {
		p.asFollower.end()
	}
	p.asLeader = nil
	p.asFollower = nil
	p.completeAndNotify(everyone)
}

// maybeBecomeFollower subscribes to the leader, if that is another node. It truncates nothing: only the leader can say
// where the logs diverge (KIP-101). The caller holds both locks.
func (p *Partition) maybeBecomeFollower() {
	m := p.topic.manager
	if p.state != nil && p.state.Leader != m.NodeID && p.state.Leader != kafka.NoNode {
		p.asFollower = m.fetcher(p.state.Leader).follow(p, p.state.LeaderEpoch)
	}
}

// maybeBecomeLeader starts to lead if the metadata says so and the log is open, whichever of the two comes last.
// For one that leads already, it takes up a new ISR or assignment. The caller holds p.mu, and roleMu in either mode.
func (p *Partition) maybeBecomeLeader() {
	m, l := p.topic.manager, p.log.Load()
	if l == nil || p.state == nil || p.state.Leader != m.NodeID {
		return
	}
	if invariant.Enabled && p.asFollower != nil {
		invariant.Violated("%v leads in epoch %d, and follows in %d", p.id, p.state.LeaderEpoch, p.asFollower.epoch)
	}
	if invariant.Enabled && !slices.Contains(p.state.ISR, m.NodeID) {
		invariant.Violated("%v: the leader %d is not in the ISR %v", p.id, m.NodeID, p.state.ISR)
	}
	if p.asLeader == nil {
		bounds, _ := l.Records().Bounds() // every use of a damaged log reports that
		p.asLeader = newLeaderState(m.NodeID, p.state, bounds.End)
		p.reached = reachedOffsets{epoch: p.state.LeaderEpoch}
		p.reached.offsets[Replicated] = bounds.HighWatermark
	} else {
		p.asLeader.update(p.state)
	}
	// A smaller ISR may have let go of the follower that held either watermark back.
	p.advanceHighWatermark()
	p.advanceLowWatermark()
	if p.asLeader.underMinISR() { // acks=all now fails with NOT_ENOUGH_REPLICAS_AFTER_APPEND
		p.completeAndNotify(func(d delayedOffset) bool { return d.condition == Replicated })
	}
	if len(p.asLeader.followers) > 0 {
		p.scheduleISRCheck()
		p.notifyFollowers(true) // one that has just joined or left the ISR changes its lane
	}
}

// checkLeader fences a request by its leader epoch (KIP-320): with an older one the caller's metadata is stale, and
// with a newer one this node's is. The caller holds roleMu.
func (p *Partition) checkLeader(epoch kafka.Epoch) error {
	switch m := p.topic.manager; {
	case p.state == nil && p.topic.deleted.Load():
		return errUnknownPartition
	case p.state == nil:
		return kerr.NotLeaderForPartition
	case epoch != kafka.NoEpoch && epoch < p.state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case epoch > p.state.LeaderEpoch:
		return kerr.UnknownLeaderEpoch
	case p.state.Leader != m.NodeID || !m.Controller.Leased(): // without a lease it may have been deposed unawares
		return kerr.NotLeaderForPartition
	}
	return nil
}
