package replica

import (
	"errors"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

var errNotSubscribed = errors.New("the subscription is over")

// subscription is the leader's side of one follower's replication of one partition in one leader epoch. It is
// attached once the follower's log is known to be a prefix of the leader's; only then do its acknowledgements count.
type subscription struct {
	sender  *replicaSender
	request message     // the one that began it
	queued  [lanes]bool // guarded by the sender's lock

	// Only the sending goroutine uses these.
	copier     log.Copier // where the next batches come from
	sentBounds log.Bounds // as the follower last heard them

	// mu guards the fields from here to gapTo.
	mu            sync.Mutex
	partition     *Partition    // nil until it is attached, and after end
	over          bool          // for good; the follower must subscribe again
	markers       log.MarkerPin // follows the copier, and needs no lock for that
	start, synced kafka.Offset  // as last reported
	// A log may end in a gap, which a follower has all of when it has the last batch.
	gapFrom, gapTo kafka.Offset

	// These cache a lookup in the topic's settings. The partition's lock guards them.
	settings  *settings
	throttled bool
}

func newSubscription(f *replicaSender, m *message) *subscription {
	return &subscription{
		sender: f, request: *m, copier: log.Copier{Next: m.End}, sentBounds: log.Bounds{Start: kafka.NoOffset},
		start:  m.Start,
		synced: m.Synced,
	}
}

// serve adds to the frame what the follower should hear next, if anything. A subscription that cannot be served is
// parked, not refused: most often the follower has seen the metadata a moment before this node.
func (s *subscription) serve(frame []byte, from lane, maxBytes int) []byte {
	s.mu.Lock()
	p, over := s.partition, s.over
	s.mu.Unlock()
	if over {
		return frame
	}
	attached := p != nil
	p, l, err := s.acquireLeaderLog(p)
	if err != nil {
		s.enqueue(laneParked)
		return frame
	}
	defer p.releaseLog()
	if !attached {
		return s.attach(frame, p, l)
	}
	frame, err = s.appendBatches(frame, p, l, from, maxBytes)
	if err != nil && !errors.Is(err, errNotSubscribed) {
		_ = p.kafkaError(err) // notes damage
		s.enqueue(laneParked)
	}
	return frame
}

// acquireLeaderLog is that of the partition, which it looks up if p is nil.
func (s *subscription) acquireLeaderLog(p *Partition) (*Partition, *store.Log, error) {
	if p == nil {
		topic, err := s.sender.manager.TopicByID(s.request.Replica.Topic)
		if err == nil {
			p, err = topic.Partition(s.request.Replica.Partition)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	//rule:kip320-followers-check-epoch
	leaderEpoch := s.request.Epoch
	l, err := p.acquireLeaderLog(leaderEpoch)
	return p, l, err
}

// attach compares the follower's log with the leader's. Only if it is a prefix does its synced end count.
// Otherwise the follower is told to truncate, and the subscription is over.
func (s *subscription) attach(frame []byte, p *Partition, l *store.Log) []byte {
	epoch, end := l.Records().EpochEnd(s.request.LastEpoch)
	bounds, err := l.Records().Bounds()
	if end, diverged := divergence(&s.request, epoch, end, bounds.End); err == nil && diverged {
		s.end()
		return (&message{Kind: kindDiverged, Handle: s.request.Handle, LastEpoch: epoch, End: end}).appendTo(frame)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return frame
	}
	// The pin comes before the question of which markers are gone, so that the answer stays true.
	l.Records().PinMarkers(&s.markers, s.request.End)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch f := p.asLeader.follower(s.sender.follower); {
	case err != nil || f == nil || f.assignedAt != s.request.Replica.AssignedAt:
		s.enqueue(laneParked)
	case p.mustTruncateFully(f, bounds, &s.request):
		s.over = true
		return (&message{Kind: kindTruncateFully, Handle: s.request.Handle}).appendTo(frame)
	case f.subscription != nil && f.subscription.sender.serial > s.sender.serial:
		// A stream that is dying must not displace its successor.
	default:
		s.partition = p
		f.subscription = s
		f.brokerEpoch = s.sender.brokerEpoch
		if !p.asLeader.inISR(f) { // a member cannot shed its lag by subscribing again
			f.catchUpTo = bounds.End
			f.lag = 0
		}
		p.updateRemoteReplica(f)
		s.enqueue(p.laneOf(f))
	}
	return frame
}

// appendBatches adds the next batches, or else news of the log's bounds. It sends up to the log's end, synced or not,
// so that the leader's sync and the followers' overlap.
func (s *subscription) appendBatches(
	frame []byte, p *Partition, l *store.Log, from lane, maxBytes int,
) ([]byte, error) {
	switch due, current := p.laneFor(s); {
	case !current:
		return frame, errNotSubscribed
	case due != from && (due == laneThrottled || from == laneThrottled):
		s.enqueue(due)
		return frame, nil
	}
	tail, err := l.Records().Tail()
	if err != nil {
		return frame, err
	}
	copier := s.copier // a copy, so that a failure leaves the position as it was
	extent, err := l.Records().Copy(&copier, maxBytes)
	if errors.Is(err, log.ErrOutOfRange) {
		s.end()
		return (&message{Kind: kindTruncateFully, Handle: s.request.Handle, Start: copier.Next}).appendTo(frame), nil
	}
	if err != nil {
		return frame, err
	}
	if extent.Length == 0 {
		if copier.Next < tail.End {
			s.bridgeGap(copier.Next, tail.End)
		}
		unchanged := tail.HighWatermark == s.sentBounds.HighWatermark && tail.Start == s.sentBounds.Start
		if unchanged && !s.needsReminder(tail.Start) {
			return frame, nil
		}
	}
	if copier.Next > tail.End { // batches have come since, and one of them may be the first with a key
		tail, _ = l.Records().Tail()
	}

	m := message{
		Kind: kindBatches, Handle: s.request.Handle, Start: tail.Start, HighWatermark: tail.HighWatermark,
		Keyed:     tail.Keyed,
		Throttled: from == laneThrottled,
	}
	grown := kbin.AppendInt32(m.appendTo(frame), int32(extent.Length))
	if at := len(grown); extent.Length > 0 {
		grown = slices.Grow(grown, extent.Length)[:at+extent.Length]
		if err := extent.Cache.ReadAt(extent.Name, grown[at:], extent.Position); err != nil {
			return frame, errors.Join(err, l.Records().Recheck(extent))
		}
		if err := l.Records().CheckHeaders(extent, grown[at:], copier.Next); err != nil {
			return frame, err
		}
	}
	s.markers.Move(copier.Next)
	s.copier = copier
	s.sentBounds = tail.Bounds
	if m.Throttled {
		s.sender.owesCredit.Store(true)
	}
	if due, current := p.laneFor(s); current && extent.Length > 0 && copier.Next < tail.End {
		s.enqueue(due)
	}
	return grown, nil
}

func (s *subscription) needsReminder(start kafka.Offset) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.missed(start)
}

// missed reports whether the follower could by now take a log start offset that it was told of too early: a log's
// start cannot pass its high watermark. The caller holds s.mu.
func (s *subscription) missed(start kafka.Offset) bool { return s.start < start && start <= s.synced }

// report takes the follower's acknowledgement.
func (s *subscription) report(m *message) {
	s.update(func() { s.start, s.synced = m.Start, m.Synced })
}

// bridgeGap notes that the log has no batch between two offsets, so that acknowledging the first covers the second.
func (s *subscription) bridgeGap(from, to kafka.Offset) {
	s.update(func() { s.gapFrom, s.gapTo = from, to })
}

// update changes what is known of the follower, and tells the partition.
func (s *subscription) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if p := s.partition; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if f := p.followerOf(s); f != nil {
			p.updateRemoteReplica(f)
		}
	}
}

// end detaches the subscription, and returns the partition that it was attached to, if any.
// What the follower reported still holds: an idle one stays in sync while its session lives.
func (s *subscription) end() *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markers.Release()
	p := s.partition
	s.partition, s.over = nil, true
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if f := p.followerOf(s); f != nil {
			f.subscription = nil
			f.aboutToJoin = false
			p.advanceHighWatermark()
		}
	}
	return p
}
