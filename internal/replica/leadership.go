package replica

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// leadership is what a leader knows of its followers within one epoch, and
// what follows from that: the watermark, and changes to the in-sync set. It
// does no I/O and reads no clock.
type leadership struct {
	self       kafka.NodeID
	state      *metadata.Partition
	epochStart kafka.Offset // the log's end when the epoch began
	followers  []follower
	// proposal is a change that the controller may yet commit. Only a new partition epoch ends that doubt.
	proposal *proposal
}

type proposal struct {
	isr     []kafka.NodeID
	joining []controller.Joiner
}

type follower struct {
	node       kafka.NodeID
	assignedAt metadata.Index
	feed       *subscription // nil while it is not subscribed

	nodeEpoch     metadata.Index // of the run of its node that last reported
	synced, start kafka.Offset   // as reported; NoOffset before that

	// A follower is in sync while it keeps reaching what was the leader's end a short while ago.
	target kafka.Offset
	behind time.Duration // since target was set
	// awaited means that it is outside the in-sync set but keeping pace. The
	// watermark waits for it, or under steady load it would never draw level.
	awaited bool
}

// eligibility reports whether a run of a node may join an in-sync set, as far as this node knows.
type eligibility func(node kafka.NodeID, epoch metadata.Index) bool

func newLeadership(self kafka.NodeID, state *metadata.Partition, end kafka.Offset) *leadership {
	l := &leadership{self: self, state: state, epochStart: end}
	l.update(state)
	return l
}

// update follows a change within the leader epoch.
func (l *leadership) update(state *metadata.Partition) {
	if state.PartitionEpoch != l.state.PartitionEpoch {
		l.proposal = nil
	}
	var followers []follower
	for _, node := range state.Replicas {
		assignedAt, _ := state.AssignedAt(node)
		switch known := l.follower(node); {
		case node == l.self:
		case known != nil && known.assignedAt == assignedAt:
			known.awaited = false
			followers = append(followers, *known)
		default:
			followers = append(followers, follower{
				node: node, assignedAt: assignedAt, synced: kafka.NoOffset, start: kafka.NoOffset, target: l.epochStart,
			})
		}
	}
	l.state, l.followers = state, followers
}

func (l *leadership) follower(node kafka.NodeID) *follower {
	for i := range l.followers {
		if l.followers[i].node == node {
			return &l.followers[i]
		}
	}
	return nil
}

func (l *leadership) inISR(f *follower) bool { return slices.Contains(l.state.ISR, f.node) }

// counts reports whether the watermark waits for a follower. While a change is
// pending, either set may turn out to be the one that elections use (KIP-497).
func (l *leadership) counts(f *follower) bool {
	pending := l.proposal != nil
	//rule:kip497-await-old-isr
	if pending && l.inISR(f) {
		return true
	}
	//rule:kip497-await-new-isr
	if pending && slices.Contains(l.proposal.isr, f.node) {
		return true
	}
	return f.awaited || !pending && l.inISR(f)
}

// vouchesFor reports whether a follower is known to agree with the leader below the watermark.
func (l *leadership) vouchesFor(f *follower) bool {
	return l.inISR(f) || slices.Contains(l.state.ReplicaSets().ELR, f.node) || f.synced != kafka.NoOffset
}

// belowMinimum reports whether too few replicas are in sync for a record to be safe.
func (l *leadership) belowMinimum() bool { return len(l.state.ISR) < l.state.MinISR }

// watermark returns the offset below which every record is safe, or NoOffset if it must stand still.
func (l *leadership) watermark(ownSynced kafka.Offset) kafka.Offset {
	// Replicas that were dropped below the minimum stay electable, because they have all that is visible (KIP-966).
	//rule:kip966-watermark-stands-still
	if l.belowMinimum() {
		return kafka.NoOffset
	}
	lowest := ownSynced
	for i := range l.followers {
		if f := &l.followers[i]; l.counts(f) {
			lowest = min(lowest, f.synced)
		}
	}
	return lowest
}

// lowestStart returns the offset below which no in-sync replica has a record.
func (l *leadership) lowestStart(own kafka.Offset) kafka.Offset {
	for i := range l.followers {
		if f := &l.followers[i]; l.inISR(f) {
			own = min(own, f.start)
		}
	}
	return own
}

// mayJoin holds for a follower that has all that is visible, and all that an earlier leader may
// have made visible (KIP-207).
func (l *leadership) mayJoin(f *follower, watermark kafka.Offset, eligible eligibility) bool {
	//rule:kip207-joiners-reach-epoch
	reachedEpoch := f.synced >= l.epochStart
	return !l.inISR(f) && f.feed != nil && f.synced >= watermark && reachedEpoch && eligible(f.node, f.nodeEpoch)
}

// propose makes a proposal if the in-sync set should change and none is pending. It reports whether it did.
func (l *leadership) propose(watermark kafka.Offset, maxLag time.Duration, eligible eligibility) bool {
	if l.proposal != nil {
		return false
	}
	joins := func(f *follower) bool { return l.mayJoin(f, watermark, eligible) }
	leaves := func(f *follower) bool { return l.inISR(f) && f.behind > maxLag }
	changes := false
	for i := range l.followers {
		changes = changes || joins(&l.followers[i]) || leaves(&l.followers[i])
	}
	if !changes {
		return false
	}
	l.proposal = &proposal{isr: slices.Clone(l.state.ISR)}
	for i := range l.followers {
		switch f := &l.followers[i]; {
		case joins(f):
			l.proposal.isr = append(l.proposal.isr, f.node)
			l.proposal.joining = append(l.proposal.joining, controller.Joiner{Node: f.node, Epoch: f.nodeEpoch})
			f.behind = 0
		case leaves(f):
			l.proposal.isr = slices.DeleteFunc(l.proposal.isr, func(node kafka.NodeID) bool { return node == f.node })
		}
	}
	return true
}

// tick ages the followers that are behind, and reports whether another tick is
// needed. Lag is counted in ticks, so a leader that was paused blames nobody for that.
func (l *leadership) tick(elapsed time.Duration, end kafka.Offset, eligible eligibility) (again bool) {
	for i := range l.followers {
		f := &l.followers[i]
		reached := f.synced >= f.target
		f.awaited = reached && f.behind == 0 && !l.inISR(f) && f.feed != nil && eligible(f.node, f.nodeEpoch)
		if reached {
			f.target, f.behind = end, 0
		} else {
			f.behind += elapsed
		}
		again = again || l.inISR(f) && f.synced < end || !l.inISR(f) && f.feed != nil
	}
	return again || l.proposal != nil
}
