package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/resize"
)

var (
	// ErrMoved refuses a write that was meant for another resize.Stay than this node knows to be the present one.
	ErrMoved = kafka.Errorf(kerr.NotEnoughReplicas, "the topic is being resized, and the write belongs in another log")
	// ErrUnagreed means that an election could still add records to a log, or take some away.
	ErrUnagreed = kafka.Errorf(kerr.NotEnoughReplicas, "the partition's in-sync replicas do not all have its log yet")
)

// Via says which partition a write was sent to, and which resize.Stay of that the writer takes for the present one.
type Via struct {
	SentTo kafka.Partition
	Stay   metadata.Index
}

// routes say which logs of a folded topic take which batches.
type routes struct {
	topic  *metadata.Topic
	fewest kafka.Partition // no partition below it has ever been retired
	calm   time.Time       // from when no log remembers a producer of an earlier stay
}

// Reroute has the logs of folded topics refuse what a change of the metadata sends elsewhere. When it returns, each
// write that they admitted before is in its log. It comes before Apply, and before anything else acts on the change.
func (m *Manager) Reroute(delta metadata.Delta) {
	m.noteSteps(delta)
	for _, id := range delta.Steps {
		t, meta := m.find(id), delta.After.TopicByID(id)
		if t == nil || !resize.Folded(meta) {
			continue
		}
		t.route(meta)
		for p := range t.partitions() {
			if a := p.awake.Load(); a != nil {
				a.roleMu.Lock()
				a.roleMu.Unlock() //nolint:staticcheck // the point is to wait for those who share it
			}
		}
	}
}

func (t *Topic) route(meta *metadata.Topic) {
	if !resize.Folded(meta) {
		return
	}
	fewest := meta.Count()
	for i := range meta.Steps {
		if s := &meta.Steps[i]; s.Folds() {
			fewest = min(fewest, s.To)
		}
	}
	calm := meta.LastStep().At.Add(t.manager.Settings().ProducerExpiry + resize.ClockMargin)
	t.routes.Store(&routes{topic: meta, fewest: kafka.Partition(fewest), calm: calm})
}

// Moves reports whether the batches that are sent to a partition go to another log, are about to, or lately did.
func (t *Topic) Moves(p kafka.Partition) bool {
	r := t.routes.Load()
	return r != nil && p >= r.fewest && (int(p) >= r.topic.Count() || time.Now().Before(r.calm))
}

// checkRoute refuses a batch that this log no longer takes. Via is nil for one that was sent to the log's own
// partition. The caller shares roleMu.
func (p *Partition) checkRoute(via *Via) error {
	if via != nil {
		return p.checkStay(*via)
	}
	if p.closedTo(p.index) {
		return ErrMoved
	}
	return nil
}

func (p *Partition) checkStay(via Via) error {
	var present metadata.Index
	if r := p.topic.routes.Load(); r != nil {
		present = resize.PresentStay(r.topic, via.SentTo).Step
	}
	if present != via.Stay {
		return ErrMoved
	}
	return nil
}

// closedTo reports whether what is sent to a partition goes to another log than this.
func (p *Partition) closedTo(sentTo kafka.Partition) bool {
	r := p.topic.routes.Load()
	return r != nil && sentTo >= r.fewest && resize.PresentStay(r.topic, sentTo).Log != p.index
}

// agreedTo returns an offset below which the log is committed, once each replica that could be elected has compared its
// log with this one. Until then one may have batches of an earlier leader, which its election would bring back, and the
// offset is NoOffset. The caller has acquired the log as leader.
func (p *awakePartition) agreedTo() kafka.Offset {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asLeader.highWatermark(p.reached.offsets[Replicated])
}

// Past returns what a log that takes no more of a producer's batches has of them, between two offsets.
// That holds under every later leader once the required offset is reached.
func (p *Partition) Past(
	epoch kafka.Epoch, id kafka.ProducerID, from, to kafka.Offset,
) (kafka.Past, RequiredOffset, error) {
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return kafka.Past{}, RequiredOffset{}, err
	}
	defer a.releaseLog()
	sealed := p.sealed()
	if !sealed && a.agreedTo() == kafka.NoOffset {
		return kafka.Past{}, RequiredOffset{}, ErrUnagreed
	}
	past := l.Records().Past(id, from, to)
	bounds, err := l.Records().Bounds()
	if sealed { // all of it is committed, however few replicas are left to say so
		bounds.End = 0
	}
	return past, a.require(bounds.End, Replicated), a.kafkaError(err)
}

// sealed reports whether the partition is retired, and its barrier sealed.
func (p *Partition) sealed() bool {
	r := p.topic.routes.Load()
	if r == nil || int(p.index) < r.topic.Count() {
		return false
	}
	fold := r.topic.FoldOf(p.index)
	return fold != nil && fold.Barrier(p.index).Sealed
}

// FoldLog describes the log of a folded topic's partition.
func (p *Partition) FoldLog(epoch kafka.Epoch) (resize.FoldLog, error) {
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return resize.FoldLog{}, err
	}
	agreedTo, closed := a.agreedTo(), p.closedTo(p.index)
	bounds, err := l.Records().Bounds()
	found := resize.FoldLog{
		Start: bounds.Start, HighWatermark: bounds.HighWatermark, End: bounds.End, EpochStart: a.epochStart(),
		Agreed: agreedTo == bounds.End, Closed: closed,
	}
	a.releaseRole() // the last record may be in the bucket
	defer a.endScan()
	if err == nil && closed {
		found.Committed, found.Settled, err = l.Records().CommittedEnd(bounds.End)
	}
	return found, a.kafkaError(err)
}
