package replica

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/resize"
	"github.com/partita-log/partita/internal/storage/store"
)

// Growth is what ordered growth wants of replicas. Its methods must not block.
type Growth interface {
	store.RetentionGuard // Trimmed also follows DeleteBefore
	// Caps reports whether consumers get no records from a partition for now. Manager.Wake follows the end of that.
	Caps(store.ReplicaID) bool
}

func (p *awakePartition) capped() bool {
	growth := p.topic.manager.Growth
	return growth != nil && growth.Caps(p.id)
}

func (p *awakePartition) trimmed() {
	if growth := p.topic.manager.Growth; growth != nil {
		growth.Trimmed(p.id)
	}
}

// Wake has the fetches that wait for a topic look again.
func (m *Manager) Wake(id kafka.TopicID) {
	t := m.find(id)
	if t == nil {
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
	defer a.releaseLog()
	records := l.Records()
	bounds, err := records.Bounds()
	parent := resize.ParentLog{
		Start: bounds.Start, HighWatermark: bounds.HighWatermark, End: bounds.End, Keyed: records.Keyed(),
		Barrier: barrier,
	}
	if err == nil {
		parent.Committed, parent.Settled, err = records.CommittedEnd(barrier)
	}
	return parent, a.kafkaError(err)
}

// TopicID returns the id of the partition's topic.
func (p *Partition) TopicID() kafka.TopicID { return p.topic.ID }
