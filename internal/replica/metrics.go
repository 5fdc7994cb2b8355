package replica

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// LogRanges returns those of a topic's partitions, unknown where this node does not lead. It wakes none.
func (m *Manager) LogRanges(id kafka.TopicID) []kafka.LogRange {
	topic := m.image.Load().TopicByID(id)
	if topic == nil {
		return nil
	}
	ranges := slices.Repeat([]kafka.LogRange{kafka.UnknownRange}, topic.Partitions.Len())
	for i := range topic.Partitions.Numbers() {
		if replica, held := m.replicaID(topic, i); held && topic.Partitions.At(i).Leader == m.NodeID {
			summary := m.Store.Summary(replica)
			ranges[i] = kafka.LogRange{Start: summary.Start, HighWatermark: summary.HighWatermark}
		}
	}
	return ranges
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
	for p := range t.partitions() {
		if a := p.awake.Load(); a != nil && a.damage.Load() != nil { // one that is damaged stays awake
			count++
		}
	}
	return count
}

// Awake counts this node's replicas that are not asleep.
func (m *Manager) Awake() int { return int(m.sleeper.awake.Load()) }
