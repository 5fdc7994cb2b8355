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

// subscription is one follower's wish for one partition in one leader epoch.
type subscription struct {
	feed    *feed
	request message
	queued  [lanes]bool // guarded by the feed's lock

	// The sender's.
	copier log.Copier
	told   log.Bounds

	mu            sync.Mutex // taken before the partition's
	partition     *Partition // nil until it is attached
	over          bool
	hold          log.MarkerPin // follows the copier
	start, synced kafka.Offset  // as last reported
	// A log may end in a gap, which a follower has all of when it has the last batch.
	gapFrom, gapTo kafka.Offset

	// Guarded by the partition's lock.
	settings *settings
	listed   bool // those settings throttle it
}

func newSubscription(f *feed, m *message) *subscription {
	return &subscription{
		feed: f, request: *m, copier: log.Copier{Next: m.End}, told: log.Bounds{Start: kafka.NoOffset}, start: m.Start,
		synced: m.Synced,
	}
}

// serve adds to the frame what the follower should hear next, if anything.
func (s *subscription) serve(frame []byte, from lane, maxBytes int) []byte {
	s.mu.Lock()
	p, over := s.partition, s.over
	s.mu.Unlock()
	if over {
		return frame
	}
	attached := p != nil
	l, err := s.lead(&p)
	if err == nil {
		defer p.done()
		if !attached {
			return s.attach(frame, p, l)
		}
		frame, err = s.copy(frame, p, l, from, maxBytes)
		if err != nil && !errors.Is(err, errNotSubscribed) {
			_ = p.refusal(err) // notes damage
		}
	}
	if err != nil && !errors.Is(err, errNotSubscribed) {
		s.enqueue(laneParked)
	}
	return frame
}

// lead finds the partition unless it is known, and is Partition.lead on it.
func (s *subscription) lead(p **Partition) (*store.Log, error) {
	if *p == nil {
		topic, err := s.feed.manager.TopicByID(s.request.Replica.Topic)
		if err == nil {
			*p, err = topic.Partition(s.request.Replica.Partition)
		}
		if err != nil {
			return nil, err
		}
	}
	//rule:kip320-followers-check-epoch
	leaderEpoch := s.request.Epoch
	return (*p).lead(leaderEpoch)
}

// attach compares the follower's log with the leader's. Only if it is a prefix does its synced end count.
func (s *subscription) attach(frame []byte, p *Partition, l *store.Log) []byte {
	epoch, end := l.Records().EpochEnd(s.request.LastEpoch)
	bounds, err := l.Records().Bounds()
	//rule:kip101-truncate-at-epoch-end
	if s.request.LastEpoch == kafka.NoEpoch { // it is empty, wherever it starts
		end = bounds.End
	}
	//rule:kip279-step-back
	lacksEpoch := epoch < s.request.LastEpoch
	if err == nil && (lacksEpoch || end < s.request.End) {
		s.end()
		return (&message{Kind: kindDiverged, Handle: s.request.Handle, LastEpoch: epoch, End: end}).appendTo(frame)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.over {
		l.Records().Hold(&s.hold, s.request.End)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch f := p.leading.follower(s.feed.follower); {
	case s.over:
	case err != nil || f == nil || f.assignedAt != s.request.Replica.AssignedAt:
		s.enqueue(laneParked)
	case s.request.InTransaction && l.Records().MayLackMarker(s.request.End) && !p.leading.inISR(f):
		// It would take its producer's next marker for the one that it has missed.
		fallthrough
	case s.request.LastEpoch != kafka.NoEpoch && s.request.End <= bounds.Start && !p.leading.vouchesFor(f):
		// The epochs that would show whether it diverged were deleted with their records. It
		// must not keep what it has, or its producers' retries could pass for duplicates.
		s.over = true
		return (&message{Kind: kindRestart, Handle: s.request.Handle}).appendTo(frame)
	case f.feed == nil || f.feed.feed.serial <= s.feed.serial: // a stream that is dying must not displace its successor
		s.partition, f.feed, f.nodeEpoch = p, s, s.feed.nodeEpoch
		if !p.leading.inISR(f) {
			f.target, f.behind = bounds.End, 0
		}
		p.heard(f)
		s.enqueue(p.laneOf(f))
	}
	return frame
}

// copy adds the next batches, or else news of the log's bounds.
func (s *subscription) copy(frame []byte, p *Partition, l *store.Log, from lane, maxBytes int) ([]byte, error) {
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
	copier := s.copier
	extent, err := l.Records().Copy(&copier, maxBytes)
	if errors.Is(err, log.ErrOutOfRange) {
		s.end()
		return (&message{Kind: kindRestart, Handle: s.request.Handle, Start: copier.Next}).appendTo(frame), nil
	}
	if err == nil && extent.Length == 0 && copier.Next < tail.End {
		s.bridgeGap(copier.Next, tail.End)
	}
	if err != nil || extent.Length == 0 && tail.Watermark == s.told.Watermark && tail.Start == s.told.Start &&
		!s.needsReminder(tail.Start) {
		return frame, err
	}
	if copier.Next > tail.End { // batches have come since, and one of them may be the first with a key
		tail, _ = l.Records().Tail()
	}

	m := message{
		Kind: kindBatches, Handle: s.request.Handle, Start: tail.Start, Watermark: tail.Watermark, Keyed: tail.Keyed,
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
	s.hold.Move(copier.Next)
	s.copier, s.told = copier, tail.Bounds
	if m.Throttled {
		s.feed.owesCredit.Store(true)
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

// missed reports whether the follower could by now take a start that it was told of too early. The caller holds s.mu.
func (s *subscription) missed(start kafka.Offset) bool { return s.start < start && start <= s.synced }

func (s *subscription) report(m *message) {
	s.update(func() { s.start, s.synced = m.Start, m.Synced })
}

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
			p.heard(f)
		}
	}
}

// end detaches the subscription, and returns the partition that it was attached to, if any.
// What the follower reported still holds: an idle one stays in sync while its session lives.
func (s *subscription) end() *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold.Release()
	p := s.partition
	s.partition, s.over = nil, true
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if f := p.followerOf(s); f != nil {
			f.feed, f.awaited = nil, false
			p.advance()
		}
	}
	return p
}

// followerOf returns nil once the subscription no longer counts. The caller holds p.mu.
func (p *Partition) followerOf(s *subscription) *follower {
	if p.leading != nil {
		if f := p.leading.follower(s.feed.follower); f != nil && f.feed == s {
			return f
		}
	}
	return nil
}

// heard acts on a follower's report. The caller holds the locks of the subscription and the partition.
func (p *Partition) heard(f *follower) {
	s := f.feed
	startMoved := f.start != s.start
	f.start, f.synced = s.start, s.synced
	if f.synced >= s.gapFrom {
		f.synced = max(f.synced, s.gapTo)
	}
	p.advance()
	if startMoved {
		p.advanceDeleted()
	}
	if bounds, _ := p.log.Load().Records().Bounds(); s.missed(bounds.Start) {
		s.enqueue(laneWatermark)
	}
	if !p.leading.inISR(f) {
		p.proposeChange()
	}
}

func (p *Partition) laneFor(s *subscription) (lane, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.followerOf(s); f != nil {
		return p.laneOf(f), true
	}
	return 0, false
}

// laneOf never throttles a replica that produces wait for.
func (p *Partition) laneOf(f *follower) lane {
	if p.leading.counts(f) {
		return laneInSync
	}
	s := f.feed
	if current := p.topic.settings.Load(); s.settings != current {
		partition := int32(p.id.Partition)
		s.settings = current
		s.listed = current.LeaderThrottled.Has(partition, int32(p.leading.self)) ||
			current.FollowerThrottled.Has(partition, int32(f.node))
	}
	if s.listed {
		return laneThrottled
	}
	return laneCatchUp
}

// feedFollowers tells the streams that the partition has news: at once, or when it suits them. The caller holds p.mu.
func (p *Partition) feedFollowers(atOnce bool) {
	for i := range p.leading.followers {
		switch f := &p.leading.followers[i]; {
		case f.feed == nil:
		case atOnce:
			f.feed.enqueue(p.laneOf(f))
		default:
			f.feed.enqueue(laneWatermark)
		}
	}
}
