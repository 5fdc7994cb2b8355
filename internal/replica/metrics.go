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

// Awake counts this node's replicas that are not asleep.
func (m *Manager) Awake() int { return int(m.sleeper.awake.Load()) }

// AwakeTopics returns the topics with a replica that is not asleep. It costs nothing for the others.
// It may miss one whose replicas the sleeper is just trying.
func (m *Manager) AwakeTopics() map[kafka.TopicID]bool {
	var topics []*Topic
	m.sleeper.mu.Lock()
	for p := m.sleeper.first; p != nil; p = p.behind {
		if len(topics) == 0 || topics[len(topics)-1] != p.topic {
			topics = append(topics, p.topic)
		}
	}
	m.sleeper.mu.Unlock()
	ids := map[kafka.TopicID]bool{}
	for _, t := range topics {
		ids[t.ID] = true
	}
	return ids
}

func (t *Topic) noteArrival(records int64) {
	if t.arrived.Add(records) == records {
		t.manager.anyArrived.Store(true)
	}
}

// TakeArrivals visits each topic to which this node has appended producers' records, as a leader, since the last call.
// It costs nothing if there is none, and never anything for a partition.
func (m *Manager) TakeArrivals(visit func(topic kafka.TopicID, internal bool, records int64)) {
	if !m.anyArrived.Swap(false) {
		return
	}
	m.byID.each(func(t *Topic) {
		if t.arrived.Load() > 0 {
			visit(t.ID, kafka.IsInternalTopic(t.Name), t.arrived.Swap(0))
		}
	})
}
