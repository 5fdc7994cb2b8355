package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// A subscription is suspended while its follower has synced all of the log and the leader sleeps. It then has no
// transfer, and is in the partition's list. The follower is not told, and need not be of a release that sleeps.

// need is what a subscription wants of a leader that may be asleep.
type need uint8

const (
	needsNothing need = iota
	needsLeader       // at once: it is awake, or the high watermark waits for this follower
	needsRoom         // when there is room for it to wake: the follower is to catch up, or to join the ISR
)

// serveAsleep does what can be done for the subscription without waking the leader.
func (s *subscription) serveAsleep(frame []byte, p *Partition, epoch kafka.Epoch) ([]byte, need) {
	if !p.lockAsleep() {
		return frame, needsLeader
	}
	defer p.unlockAsleep()
	m, follower := p.topic.manager, s.sender.follower
	if s.phase == over || s.phase == attached && p.suspendedOf(follower) != s {
		return frame, needsNothing
	}
	state, id, err := p.assignment(p.topic.meta.Load())
	if err == nil && s.phase == requested {
		err = p.topic.checkLeader(&state, epoch, s.sender.leased)
	}
	if at, assigned := state.AssignedAt(follower); err != nil || !assigned || at != s.assignedAt {
		s.enqueue(laneParked)
		return frame, needsNothing
	}
	summary, settled := m.settledSummary(id)
	inISR := slices.Contains(state.ISR, follower)
	switch {
	case s.phase == attached:
	case settled && isLevel(&s.request, &summary, inISR):
		s.attachAsleep(p)
	case inISR:
		return frame, needsLeader
	default:
		return frame, needsRoom
	}
	if !inISR {
		if m.isrEligible(follower, s.sender.brokerEpoch, &state) {
			return frame, needsRoom
		}
		s.enqueue(laneIneligible)
	}
	// The follower's high watermark and start may lag, or the leader fell asleep before it could say that they moved.
	bounds := message{
		Kind: kindBatches, Handle: s.handle, Start: summary.Start, HighWatermark: summary.HighWatermark,
		Keyed: summary.Keyed,
	}
	return kbin.AppendBytes(bounds.appendTo(frame), nil), needsNothing
}

// isLevel reports whether a subscriber has synced just what the leader has, so that neither divergence nor
// mustTruncateFully could find fault with it.
func isLevel(request *subscriptionRequest, leader *log.Summary, inISR bool) bool {
	//rule:sleep-attach-compares-epochs
	sameEpoch := request.LastEpoch == leader.LastEpoch
	//rule:sleep-attach-compares-ends
	sameEnd := request.End == leader.End && request.Synced == leader.End
	comparable := request.LastEpoch == kafka.NoEpoch || request.End > leader.Start
	return sameEpoch && sameEnd && (inISR || comparable && !request.InTransaction)
}

// attachAsleep attaches a level follower to a sleeping leader. The caller holds p.mu.
func (s *subscription) attachAsleep(p *Partition) {
	s.phase = attached
	known := p.suspendedOf(s.sender.follower)
	if s.yieldsTo(known) {
		return
	}
	p.dropSuspended(known)
	p.suspend(s)
}

// suspend adds to the list of suspended subscriptions. The caller holds p.mu, as for all that use the list.
func (p *Partition) suspend(s *subscription) {
	s.markers.Release()
	s.transfer = nil
	s.next, p.suspended = p.suspended, s
}

// suspendedOf returns nil if the node has no suspended subscription.
func (p *Partition) suspendedOf(node kafka.NodeID) *subscription {
	s := p.suspended
	for s != nil && s.sender.follower != node {
		s = s.next
	}
	return s
}

// dropSuspended does nothing if s is not in the list.
func (p *Partition) dropSuspended(s *subscription) {
	for link := &p.suspended; *link != nil; link = &(*link).next {
		if *link == s {
			*link, s.next = s.next, nil
			return
		}
	}
}

// reviewSuspended has the senders look at the level followers that are outside the ISR, and may be able to join it.
func (p *Partition) reviewSuspended(state *metadata.Partition) {
	for s := p.suspended; s != nil; s = s.next {
		if !slices.Contains(state.ISR, s.sender.follower) {
			s.enqueue(laneCatchUp)
		}
	}
}

// suspendSubscriptions prepares a leader that is at rest for sleep. The caller holds both locks.
func (p *awakePartition) suspendSubscriptions() {
	if p.asLeader == nil {
		return
	}
	for i := range p.asLeader.followers {
		if s := p.asLeader.followers[i].subscription; s != nil {
			p.suspend(s)
		}
	}
	p.reviewSuspended(p.state)
}

// resumeSubscriptions follows the waking of a leader whose log ends at an offset. It must precede every append: the
// followers have only what the log had while it slept. The caller holds p.mu.
func (p *awakePartition) resumeSubscriptions(end kafka.Offset) {
	for p.suspended != nil {
		s := p.suspended
		p.dropSuspended(s)
		f := p.asLeader.follower(s.sender.follower)
		if f == nil || f.assignedAt != s.assignedAt {
			continue
		}
		s.transfer = newTransfer(end, end)
		p.log.Load().Records().PinMarkers(&s.markers, end)
		f.subscription = s
		f.brokerEpoch = s.sender.brokerEpoch
		p.updateRemoteReplica(f)
	}
}
