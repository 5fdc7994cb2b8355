package replica

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// Watermarks returns those of a topic's partitions, with kafka.NoOffset where this node does not lead. It opens no log.
func (m *Manager) Watermarks(id kafka.TopicID) []kafka.Offset {
	topic := m.image.Load().TopicByID(id)
	if topic == nil {
		return nil
	}
	marks := slices.Repeat([]kafka.Offset{kafka.NoOffset}, len(topic.Partitions))
	for i := range topic.Partitions {
		if replica, held := m.replicaID(topic, kafka.Partition(i)); held && topic.Partitions[i].Leader == m.NodeID {
			marks[i] = m.Store.Summary(replica).Watermark
		}
	}
	return marks
}

// Damaged counts this node's replicas that are offline because their files were found to be bad.
func (m *Manager) Damaged() (count int) {
	for meta := range m.image.Load().Topics() {
		if topic := m.find(meta.ID); topic != nil {
			count += topic.damaged()
		}
	}
	return count
}

func (t *Topic) damaged() (count int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, p := range t.partitions {
		if p != nil && p.damage.Load() != nil {
			count++
		}
	}
	return count
}
