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
	byTopic := map[kafka.TopicID]Progress{}
	for _, g := range m.groups {
		clear(byTopic)
		for tp, position := range g.positions {
			p, marks := byTopic[position.TopicID], watermarks[position.TopicID]
			switch {
			case position.Offset < 0 || tp.Partition < 0:
				continue
			case int(tp.Partition) >= len(marks) || marks[tp.Partition] == kafka.NoOffset:
				p.Unknown++
			default:
				p.Lag += int64(max(marks[tp.Partition]-position.Offset, 0))
			}
			byTopic[position.TopicID] = p
		}
		for _, topic := range g.grownTopics() {
			if g.mayRead(topic.Name) && g.holdable() {
				p := byTopic[topic.ID]
				if p.Held = len(g.withheld(topic)); p.Held > 0 {
					byTopic[topic.ID] = p
				}
			}
		}
		for id, p := range byTopic {
			if topic := env.Topics.TopicByID(id); topic != nil {
				p.Group, p.Topic = g.id, topic.Name
				visit(p)
			}
		}
	}
}
