package replica

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// leaderState is what a leader knows of its followers within one leader epoch, and what follows from that: the high
// watermark, and when the ISR shrinks and expands. It does no I/O and reads no clock. Partition.mu guards it.
type leaderState struct {
	self  kafka.NodeID
	state *metadata.Partition // as the controller has committed it; the leader never edits the ISR itself
	// epochStart is the log end offset when the epoch began. No earlier leader's high watermark was above it.
	epochStart kafka.Offset
	// inherited is the high watermark when the epoch began or the replica woke. Every member of the ISR has that much,
	// whether or not it has said so since.
	inherited kafka.Offset
	// followers has every assigned replica but this one. update replaces it, so no pointer into it outlives the lock.
	followers []remoteReplica
	// pending is a change that the controller may yet commit, or nil. A refusal or a timeout does not end that doubt,
	// as an earlier copy of the request may still arrive. Only a new partition epoch does (KIP-497).
	pending *pendingISR
}

// pendingISR is a proposed ISR. It never changes, so it may be sent without the lock.
type pendingISR struct {
	isr     []kafka.NodeID
	joining []controller.Joiner // with the broker epochs under which they caught up (KIP-903)
}

// eligibility reports whether a run of a node may join an ISR, as far as this node knows.
type eligibility func(node kafka.NodeID, epoch metadata.Index) bool

func newLeaderState(self kafka.NodeID, state *metadata.Partition, end kafka.Offset) *leaderState {
	l := &leaderState{self: self, state: state, epochStart: end}
	l.update(state)
	return l
}

// update follows a change of the ISR or the assignment within the leader epoch.
func (l *leaderState) update(state *metadata.Partition) {
	if state.PartitionEpoch != l.state.PartitionEpoch {
		l.pending = nil
	}
	var followers []remoteReplica
	for _, node := range state.Replicas {
		assignedAt, _ := state.AssignedAt(node)
		switch known := l.follower(node); {
		case node == l.self:
		case known != nil && known.assignedAt == assignedAt:
			known.aboutToJoin = false
			followers = append(followers, *known)
		default:
			followers = append(followers, remoteReplica{
				node: node, assignedAt: assignedAt, synced: kafka.NoOffset, start: kafka.NoOffset,
				catchUpTo: l.epochStart,
			})
		}
	}
	l.state = state
	l.followers = followers
}

// follower returns nil for a node that has no replica of the partition.
func (l *leaderState) follower(node kafka.NodeID) *remoteReplica {
	for i := range l.followers {
		if l.followers[i].node == node {
			return &l.followers[i]
		}
	}
	return nil
}

func (l *leaderState) inISR(f *remoteReplica) bool { return slices.Contains(l.state.ISR, f.node) }

// countsForHighWatermark reports whether the high watermark waits for a follower. While a change is pending, either set
// may turn out to be the one that elections use, so it waits for their union: Kafka's maximal ISR (KIP-497).
func (l *leaderState) countsForHighWatermark(f *remoteReplica) bool {
	pending := l.pending != nil
	//rule:kip497-await-old-isr
	if pending && l.inISR(f) {
		return true
	}
	//rule:kip497-await-new-isr
	if pending && slices.Contains(l.pending.isr, f.node) {
		return true
	}
	return f.aboutToJoin || !pending && l.inISR(f)
}

// vouchesFor reports whether a follower is known to agree with the leader below the high watermark: it is
// electable, or its log has been compared in this epoch.
func (l *leaderState) vouchesFor(f *remoteReplica) bool {
	return l.inISR(f) || slices.Contains(l.state.ReplicaSets().ELR, f.node) || f.synced != kafka.NoOffset
}

// underMinISR reports whether the ISR is smaller than min.insync.replicas, so that no new record can be safe.
func (l *leaderState) underMinISR() bool { return len(l.state.ISR) < l.state.MinISR }

// highWatermark returns the offset below which every record is safe, or NoOffset if it must stand still.
// It may be below the log's high watermark, which then stays where it is.
func (l *leaderState) highWatermark(ownSynced kafka.Offset) kafka.Offset {
	// Replicas that were dropped below the minimum stay electable, as the ELR. That is safe only if they have all that
	// is visible, so nothing more may become visible, not even with acks=1 (KIP-966).
	//rule:kip966-watermark-stands-still
	if l.underMinISR() {
		return kafka.NoOffset
	}
	lowest := ownSynced
	for i := range l.followers {
		if f := &l.followers[i]; l.countsForHighWatermark(f) {
			lowest = min(lowest, f.synced)
		}
	}
	return lowest
}

// lowWatermark returns the lowest log start offset in the ISR, or NoOffset while one is unknown.
func (l *leaderState) lowWatermark(own kafka.Offset) kafka.Offset {
	for i := range l.followers {
		if f := &l.followers[i]; l.inISR(f) {
			own = min(own, f.start)
		}
	}
	return own
}

// shouldExpandISR holds for a follower that could be elected without loss. It has all that is visible, and all
// that an earlier leader may have made visible, which this leader's high watermark need not cover yet (KIP-207).
func (l *leaderState) shouldExpandISR(f *remoteReplica, highWatermark kafka.Offset, eligible eligibility) bool {
	//rule:kip207-joiners-reach-epoch
	reachedEpoch := f.synced >= l.epochStart
	caughtUp := f.synced >= highWatermark && reachedEpoch
	if l.inISR(f) || f.subscription == nil {
		return false
	}
	stuck := f.subscription.full && f.synced < f.catchUpTo // it would only fall out again
	return caughtUp && !stuck && eligible(f.node, f.brokerEpoch)
}

// shouldShrinkISR holds for a member that has been behind for too long. One that is silent but has everything stays:
// if its node is gone, the controller fences that and shrinks the ISR itself.
func (l *leaderState) shouldShrinkISR(f *remoteReplica, maxLag time.Duration) bool {
	return l.inISR(f) && f.lag > maxLag
}

// proposeISR sets l.pending if the ISR should shrink or expand, and reports whether it did.
// One change is pending at a time, since each names the partition epoch that it builds on.
func (l *leaderState) proposeISR(highWatermark kafka.Offset, maxLag time.Duration, eligible eligibility) bool {
	if l.pending != nil {
		return false
	}
	joins := func(f *remoteReplica) bool { return l.shouldExpandISR(f, highWatermark, eligible) }
	changes := false
	for i := range l.followers { // most calls change nothing, and must not allocate
		changes = changes || joins(&l.followers[i]) || l.shouldShrinkISR(&l.followers[i], maxLag)
	}
	if !changes {
		return false
	}
	next := &pendingISR{isr: slices.Clone(l.state.ISR)}
	for i := range l.followers {
		switch f := &l.followers[i]; {
		case joins(f):
			next.isr = append(next.isr, f.node)
			next.joining = append(next.joining, controller.Joiner{Node: f.node, Epoch: f.brokerEpoch})
			f.lag = 0
		case l.shouldShrinkISR(f, maxLag):
			next.isr = slices.DeleteFunc(next.isr, func(node kafka.NodeID) bool { return node == f.node })
		}
	}
	l.pending = next
	return true
}

// knownEnd returns how much a follower must have. It says who lags, and moves no watermark.
func (l *leaderState) knownEnd(f *remoteReplica) kafka.Offset {
	if l.inISR(f) {
		return max(f.synced, l.inherited)
	}
	return f.synced
}

// atRest reports whether nothing is left to do until the next append or change of the metadata.
func (l *leaderState) atRest(bounds log.Bounds, eligible eligibility) bool {
	// The high watermark must go on waiting for a follower whose joining the controller may yet commit.
	//rule:sleep-awaits-pending-isr
	if l.pending != nil {
		return false
	}
	for i := range l.followers {
		f := &l.followers[i]
		switch s := f.subscription; {
		case s == nil:
			// Its lag must go on being counted, or it would never be dropped.
			//rule:sleep-awaits-absent-follower
			if l.inISR(f) && bounds.HighWatermark < bounds.End {
				return false
			}
			//rule:sleep-awaits-level-followers
		case s.synced != bounds.End:
			return false
		case !l.inISR(f) && eligible(f.node, f.brokerEpoch):
			return false
		}
	}
	return true
}

// tick ages the followers that are behind, and reports whether another tick is
// needed. Lag is counted in ticks, so a leader that was paused blames nobody for that.
func (l *leaderState) tick(elapsed time.Duration, end kafka.Offset, eligible eligibility) (again bool) {
	for i := range l.followers {
		f := &l.followers[i]
		inISR := l.inISR(f)
		candidate := !inISR && f.subscription != nil
		has := l.knownEnd(f)
		caughtUp := has >= f.catchUpTo
		keepsPace := caughtUp && f.lag == 0 // it took no more than one tick
		f.aboutToJoin = candidate && keepsPace && eligible(f.node, f.brokerEpoch)
		if caughtUp {
			f.catchUpTo = end
			f.lag = 0
		} else {
			f.lag += elapsed
		}
		again = again || candidate || inISR && has < end
	}
	return again || l.pending != nil
}
