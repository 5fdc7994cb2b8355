package replica

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

var errNotSubscribed = errors.New("the subscription is over")

// subscription is the leader's side of one follower's replication of one partition in one leader epoch. It lasts
// while the leader sleeps, so it is kept small.
type subscription struct {
	sender     *replicaSender
	handle     handle
	assignedAt metadata.Index            // of the follower's replica
	partition  atomic.Pointer[Partition] // nil until it has been found; set once, under the sender's unplaced
	queued     atomic.Uint32             // has a bit for each lane that it is in

	// The mutex that lock returns guards the rest.
	phase     phase
	full      bool          // the follower has no room for batches
	start     kafka.Offset  // as last reported
	next      *subscription // in the partition's list, while it is suspended
	*transfer               // nil once it has been suspended, until it is resumed
}

// phase only rises.
type phase uint8

const (
	requested phase = iota
	// attached means that the follower's log is known to be a prefix of the leader's. Only then do its acknowledgements
	// count, and only for as long as the partition names this subscription.
	attached
	over // the follower must subscribe again
)

// subscriptionRequest is what a kindSubscribe said.
type subscriptionRequest struct {
	Topic            kafka.TopicID
	End, Synced      kafka.Offset
	Partition        kafka.Partition
	Epoch, LastEpoch kafka.Epoch
	InTransaction    bool
}

// transfer is the part of a subscription that a level follower of a sleeping leader does without.
type transfer struct {
	request subscriptionRequest // until it is attached

	// Only the sending goroutine uses these, under the partition's roleMu.
	copier     log.Copier // where the next batches come from
	sentBounds log.Bounds // as the follower last heard them

	markers log.MarkerPin // follows the copier, and needs no lock for that
	synced  kafka.Offset  // as last reported
	// A log may end in a gap, which a follower has all of when it has the last batch.
	gapFrom, gapTo kafka.Offset

	// These cache a lookup in the topic's settings.
	settings  *settings
	throttled bool
}

func newTransfer(end, synced kafka.Offset) *transfer {
	return &transfer{copier: log.Copier{Next: end}, sentBounds: log.Bounds{Start: kafka.NoOffset}, synced: synced}
}

func newSubscription(rs *replicaSender, m *message) *subscription {
	s := &subscription{
		sender: rs, handle: m.Handle, assignedAt: m.Replica.AssignedAt, start: m.Start, full: m.Full,
		transfer: newTransfer(m.End, m.Synced),
	}
	s.request = subscriptionRequest{
		Topic: m.Replica.Topic, Partition: m.Replica.Partition, Epoch: m.Epoch, LastEpoch: m.LastEpoch,
		End: m.End, Synced: m.Synced, InTransaction: m.InTransaction,
	}
	return s
}

// lock locks and returns the mutex that guards the subscription: its partition's, once that has been found.
func (s *subscription) lock() *sync.Mutex {
	if s.partition.Load() == nil {
		s.sender.unplaced.Lock()
		if s.partition.Load() == nil {
			return &s.sender.unplaced
		}
		s.sender.unplaced.Unlock()
	}
	mu := &s.partition.Load().mu
	mu.Lock()
	return mu
}

// find returns the subscription's partition, and looks it up if need be. Only the sending goroutine calls it.
func (s *subscription) find() (*Partition, error) {
	if p := s.partition.Load(); p != nil {
		return p, nil
	}
	topic, err := s.sender.manager.TopicByID(s.request.Topic)
	if err != nil {
		return nil, err
	}
	p, err := topic.Partition(s.request.Partition)
	if err == nil {
		defer s.lock().Unlock()
		s.partition.Store(p)
	}
	return p, err
}

// standing returns the phase, and the leader epoch that is left to check. One that is attached counts only while its
// partition names it, which ends with the epoch.
func (s *subscription) standing() (phase, kafka.Epoch) {
	defer s.lock().Unlock()
	if s.phase != requested {
		return s.phase, kafka.NoEpoch
	}
	//rule:kip320-followers-check-epoch
	leaderEpoch := s.request.Epoch
	return requested, leaderEpoch
}

// serve adds to the frame what the follower should hear next, if anything. A subscription that cannot be served is
// parked, not refused: most often the follower has seen the metadata a moment before this node.
func (s *subscription) serve(frame []byte, from lane, maxBytes int) []byte {
	phase, epoch := s.standing()
	if phase == over {
		return frame
	}
	partition, err := s.find()
	if err != nil {
		s.enqueue(laneParked)
		return frame
	}
	frame, need := s.serveAsleep(frame, partition, epoch)
	if need == needsRoom && from != laneWaking {
		s.enqueue(laneWaking)
		return frame
	}
	if need == needsNothing {
		return frame
	}
	p, l, err := partition.acquireLeaderLogIf(epoch, s.sender.leased)
	if err != nil {
		s.enqueue(laneParked)
		return frame
	}
	defer p.releaseLog()
	if phase == requested {
		return s.attach(frame, p, l)
	}
	frame, err = s.appendBatches(frame, p, l, from, maxBytes)
	if err != nil && !errors.Is(err, errNotSubscribed) {
		_ = p.kafkaError(err) // logs it; after damage, the follower waits until that is healed or dropped
		s.enqueue(laneParked)
	}
	return frame
}

// attach compares the follower's log with the leader's. Only if it is a prefix does its synced end count.
// Otherwise the follower is told to truncate, and the subscription is over.
func (s *subscription) attach(frame []byte, p *awakePartition, l *store.Log) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.phase != requested {
		return frame
	}
	epoch, end := l.Records().EpochEnd(s.request.LastEpoch)
	bounds, err := l.Records().Bounds()
	if end, diverged := divergence(&s.request, epoch, end, bounds.End); err == nil && diverged {
		s.phase = over
		return (&message{Kind: kindDiverged, Handle: s.handle, LastEpoch: epoch, End: end}).appendTo(frame)
	}

	// The pin comes before the question of which markers are gone, so that the answer stays true.
	l.Records().PinMarkers(&s.markers, s.request.End)
	switch f := p.asLeader.follower(s.sender.follower); {
	case err != nil || f == nil || f.assignedAt != s.assignedAt:
		s.enqueue(laneParked)
	case p.mustTruncateFully(f, bounds, &s.request) && isDamagedBelow(l, s.request.End):
		s.enqueue(laneParked) // the follower may have the only good copy
	case p.mustTruncateFully(f, bounds, &s.request):
		s.phase = over
		frame = (&message{Kind: kindTruncateFully, Handle: s.handle}).appendTo(frame)
	case s.yieldsTo(f.subscription):
	default:
		s.phase = attached
		f.subscription = s
		f.brokerEpoch = s.sender.brokerEpoch
		if !p.asLeader.inISR(f) { // a member cannot shed its lag by subscribing again
			f.catchUpTo = bounds.End
			f.lag = 0
		}
		p.updateRemoteReplica(f)
		s.enqueue(p.laneOf(f))
		return frame
	}
	s.markers.Release()
	return frame
}

// yieldsTo reports whether the follower has a subscription on a later stream, which a dying one must not displace.
func (s *subscription) yieldsTo(known *subscription) bool {
	return known != nil && known.sender.serial > s.sender.serial
}

// appendBatches adds the next batches, or else news of the log's bounds. It sends up to the log's end, synced or not,
// so that the leader's sync and the followers' overlap.
func (s *subscription) appendBatches(
	frame []byte, p *awakePartition, l *store.Log, from lane, maxBytes int,
) ([]byte, error) {
	due, current := p.laneFor(s)
	switch {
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
	batches, err := l.Records().Copy(&copier, maxBytes)
	if errors.Is(err, log.ErrOffloaded) {
		return s.orderAdoption(frame, p, l)
	}
	if errors.Is(err, log.ErrOutOfRange) {
		s.end()
		return (&message{Kind: kindTruncateFully, Handle: s.handle, Start: copier.Next}).appendTo(frame), nil
	}
	if err != nil {
		return frame, err
	}
	if batches.Length == 0 && copier.Next < tail.End {
		s.bridgeGap(copier.Next, tail.End)
	}
	if s.full {
		batches, copier = log.Batches{}, s.copier
	}
	if batches.Length == 0 {
		unchanged := tail.HighWatermark == s.sentBounds.HighWatermark && tail.Start == s.sentBounds.Start
		if unchanged && !s.needsReminder(tail.Start) {
			return frame, nil
		}
	}
	if copier.Next > tail.End { // batches have come since, and one of them may be the first with a key
		tail, _ = l.Records().Tail()
	}

	m := message{
		Kind: kindBatches, Handle: s.handle, Start: tail.Start, HighWatermark: tail.HighWatermark,
		Keyed:     tail.Keyed,
		Throttled: from == laneThrottled,
	}
	size := batches.Length
	grown := kbin.AppendInt32(m.appendTo(frame), int32(size))
	if at := len(grown); size > 0 {
		grown = slices.Grow(grown, size)[:at+size]
		if _, err := batches.Read(grown[at:]); err != nil {
			return frame, err
		}
	}
	s.markers.Move(copier.Next)
	s.copier = copier
	s.sentBounds = tail.Bounds
	if m.Throttled {
		s.sender.owesCredit.Store(true)
	}
	if size > 0 && copier.Next < tail.End {
		s.enqueue(due)
	}
	return grown, nil
}

func (s *subscription) needsReminder(start kafka.Offset) bool {
	defer s.lock().Unlock()
	return s.missed(start)
}

// missed reports whether the follower could by now take a log start offset that it was told of too early: a log's
// start cannot pass its high watermark. The caller holds the lock.
func (s *subscription) missed(start kafka.Offset) bool { return s.start < start && start <= s.synced }

// report takes the follower's acknowledgement. A suspended one has all there is, so only its start can be news.
func (s *subscription) report(m *message) {
	defer s.lock().Unlock()
	s.start = m.Start
	if s.transfer != nil {
		s.synced = m.Synced
		s.tellLeader()
	}
}

// bridgeGap notes that the log has no batch between two offsets, so that acknowledging the first covers the second.
func (s *subscription) bridgeGap(from, to kafka.Offset) {
	defer s.lock().Unlock()
	s.gapFrom, s.gapTo = from, to
	s.tellLeader()
}

// tellLeader follows a change in what is known of the follower. The caller holds the lock.
func (s *subscription) tellLeader() {
	if p, f := s.remoteReplica(); f != nil {
		p.updateRemoteReplica(f)
	}
}

// remoteReplica returns nils unless the subscription counts with a leader that is awake. The caller holds the lock.
func (s *subscription) remoteReplica() (*awakePartition, *remoteReplica) {
	if s.phase == attached {
		if p := s.partition.Load().awake.Load(); p != nil {
			return p, p.followerOf(s)
		}
	}
	return nil, nil
}

// end detaches the subscription.
// What the follower reported still holds: an idle one stays in sync while its session lives.
func (s *subscription) end() {
	defer s.lock().Unlock()
	if s.transfer != nil {
		s.markers.Release()
	}
	if p, f := s.remoteReplica(); f != nil {
		f.subscription = nil
		f.aboutToJoin = false
		p.advanceHighWatermark()
	}
	if s.phase == attached {
		s.partition.Load().dropSuspended(s)
	}
	s.phase = over
}
