package replica

import (
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/resize"
	"github.com/partita-log/partita/internal/storage/store"
)

// Growth is what ordered growth wants of replicas. Its methods must not block.
type Growth interface {
	store.RetentionGuard // Trimmed also follows DeleteBefore
}

func (p *awakePartition) trimmed() {
	if growth := p.topic.manager.Growth; growth != nil {
		growth.Trimmed(p.id)
	}
}

// Resized reports whether the partition's topic has taken a step, and so may have gates.
func (p *Partition) Resized() bool {
	meta := p.topic.meta.Load()
	return meta != nil && len(meta.Steps) > 0
}

// announceStep has the fetches that wait for a topic look again after a step, so that gates learn where they stand.
func (t *Topic) announceStep(before, after *metadata.Topic) {
	if before == nil || after == nil || after.LastStep() == nil || before.StepAt(after.LastStep().Index) != nil {
		return
	}
	for p := range t.partitions() {
		p.notifyWatchers()
	}
}

// ParentLog describes a parent's log, for a barrier that stands at an offset.
func (p *Partition) ParentLog(epoch kafka.Epoch, barrier kafka.Offset) (resize.ParentLog, error) {
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return resize.ParentLog{}, err
	}
	records := l.Records()
	bounds, err := records.Bounds()
	parent := resize.ParentLog{
		Start: bounds.Start, HighWatermark: bounds.HighWatermark, End: bounds.End, Keyed: records.Keyed(),
		Barrier: barrier,
	}
	// A forwarded batch that an election brought back would pass for stored, and lie above the barrier.
	parent.Unagreed = p.topic.routes.Load() != nil && a.agreedTo() == kafka.NoOffset
	a.releaseRole() // the last record may be in the bucket
	defer a.endScan()
	if err == nil {
		parent.Committed, parent.Settled, err = records.CommittedEnd(barrier)
	}
	return parent, a.kafkaError(err)
}

// TopicID returns the id of the partition's topic.
func (p *Partition) TopicID() kafka.TopicID { return p.topic.ID }
