package machine

import (
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// Progress is how far one group has come in one topic.
type Progress struct {
	Group, Topic string
	// Lag is the records between its commits and the watermarks.
	Lag int64
	// Unknown counts the commits that Lag leaves out for lack of a watermark.
	Unknown int
	// Held counts the partitions that are withheld from its members.
	Held int
}

// CommittedTopics lists the topics in which any group has a position.
func (m *Machine) CommittedTopics() []kafka.TopicID { return slices.Collect(maps.Keys(m.committers)) }

// Progress visits each group with each topic in which it has a commit or a hold, in no order.
// Watermarks are by partition, and kafka.NoOffset where they are not known.
func (m *Machine) Progress(env Env, watermarks map[kafka.TopicID][]kafka.Offset, visit func(Progress)) {
	m.begin(env)
	for _, g := range m.groups {
		for id, t := range g.tally(watermarks) {
			if topic := env.Topics.TopicByID(id); topic != nil {
				t.Group, t.Topic = g.id, topic.Name
				visit(t.Progress)
			}
		}
	}
}

// topicTally keeps a topic's watermarks at hand, so that a position costs one lookup.
type topicTally struct {
	Progress
	watermarks []kafka.Offset
}

func (g *group) tally(watermarks map[kafka.TopicID][]kafka.Offset) map[kafka.TopicID]*topicTally {
	all := map[kafka.TopicID]*topicTally{}
	of := func(id kafka.TopicID) *topicTally {
		t := all[id]
		if t == nil {
			t = &topicTally{watermarks: watermarks[id]}
			all[id] = t
		}
		return t
	}
	for tp, position := range g.positions {
		if position.Offset < 0 || tp.Partition < 0 {
			continue
		}
		if t := of(position.TopicID); int(tp.Partition) < len(t.watermarks) &&
			t.watermarks[tp.Partition] != kafka.NoOffset {
			t.Lag += int64(max(t.watermarks[tp.Partition]-position.Offset, 0))
		} else {
			t.Unknown++
		}
	}
	for _, topic := range g.grownTopics() {
		if !g.mayRead(topic.Name) || !g.holdable() {
			continue
		}
		if held := len(g.withheld(topic)); held > 0 {
			of(topic.ID).Held = held
		}
	}
	return all
}
