package machine

import (
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// TopicLag is how far one group is behind in one topic.
type TopicLag struct {
	Group, Topic string
	kafka.Lag
	// Held counts the partitions that are withheld from its members.
	Held int
}

// ConsumedTopics adds to a set the topics in which any group may have a lag.
func (m *Machine) ConsumedTopics(env Env, topics map[kafka.TopicID]bool) {
	m.begin(env)
	for id := range m.committers {
		topics[id] = true
	}
	for _, g := range m.groups {
		for _, topic := range g.topicsInUse() {
			topics[topic.ID] = true
		}
	}
}

// Lags visits each group with each topic on which it has a commit, a subscription or a hold, in no order.
// The logs are by partition. One that is missing has an unknown lag.
func (m *Machine) Lags(env Env, logs map[kafka.TopicID][]kafka.LogRange, visit func(TopicLag)) {
	m.begin(env)
	for _, g := range m.groups {
		for id, held := range g.consumedTopics() {
			if topic := env.Topics.TopicByID(id); topic != nil {
				visit(TopicLag{Group: g.id, Topic: topic.Name, Lag: g.lag(topic, logs[id]), Held: held})
			}
		}
	}
}

// topicsInUse returns the topics that exist and that members subscribe to.
func (g *group) topicsInUse() (topics []*metadata.Topic) {
	for name := range g.membership.subscribedTopics() {
		if topic := g.m.env.Topics.Topic(name); topic != nil && g.mayRead(name) {
			topics = append(topics, topic)
		}
	}
	return topics
}

// consumedTopics returns the topics that the group's lag covers, each with how many partitions are withheld.
func (g *group) consumedTopics() map[kafka.TopicID]int {
	topics := map[kafka.TopicID]int{}
	for tp, committed := range g.offsets.committed {
		if committed.Offset >= 0 && tp.Partition >= 0 {
			topics[committed.TopicID] = 0
		}
	}
	for _, topic := range g.topicsInUse() {
		topics[topic.ID] = 0
	}
	for _, topic := range g.grownTopics() {
		if !g.mayRead(topic.Name) || !g.holdable() {
			continue
		}
		if held := len(g.withheld(topic)); held > 0 {
			topics[topic.ID] = held
		}
	}
	return topics
}

func (g *group) lag(topic *metadata.Topic, logs []kafka.LogRange) (sum kafka.Lag) {
	for i := range topic.Partitions {
		log := kafka.UnknownRange
		if i < len(logs) { // the topic may have grown since its leaders were asked
			log = logs[i]
		}
		commit := kafka.NoOffset
		committed, ok := g.offsets.committed[kafka.TopicPartition{Topic: topic.Name, Partition: kafka.Partition(i)}]
		if ok && committed.TopicID == topic.ID {
			commit = committed.Offset
		}
		sum = sum.Plus(kafka.LagOf(commit, log))
	}
	return sum
}
