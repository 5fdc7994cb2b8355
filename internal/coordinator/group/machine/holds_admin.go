package machine

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/resize/hold"
)

// Holding is one group's holds on one grown topic.
type Holding struct {
	Group, Topic string
	// Active means that members subscribe to the topic.
	Active bool
	// Holds are in force if the group is active, and otherwise will be once it is.
	Holds []hold.Hold
	// Left is how much longer the group may read without progress until the oldest holds end.
	Left     time.Duration
	Breaches int32
	// Exempt names the assignor or protocol type from which nothing can be withheld, if it has one.
	Exempt string
}

func (g *group) holding(topic *metadata.Topic) Holding {
	s := g.groupOffsets(topic)
	h := Holding{Group: g.id, Topic: topic.Name, Active: g.mayRead(topic.Name), Breaches: s.Exceptions.Breaches}
	h.Exempt = g.membership.holdExemption()
	if h.Exempt == "" {
		verdict := s.Judge()
		h.Holds = verdict.Holds
		h.Left = g.timeLeft(s, verdict)
	}
	return h
}

// HoldsOf returns a group's holds on each grown topic that it uses, by name.
func (m *Machine) HoldsOf(env Env, groupID string) ([]Holding, error) {
	m.begin(env)
	g := m.groups[groupID]
	if g == nil {
		return nil, kerr.GroupIDNotFound
	}
	var all []Holding
	for _, topic := range g.grownTopics() {
		if g.uses(topic) {
			all = append(all, g.holding(topic))
		}
	}
	return all, nil
}

// HoldsOn returns the holds of each group that uses a grown topic, by id.
func (m *Machine) HoldsOn(env Env, id kafka.TopicID) []Holding {
	m.begin(env)
	topic := env.Topics.TopicByID(id)
	var all []Holding
	for _, g := range m.users(topic) {
		all = append(all, g.holding(topic))
	}
	return all
}

// Release lifts a group's holds on the topics that are chosen, at the price of a
// breach. It returns those that it lifts if and when the records are written.
func (m *Machine) Release(env Env, groupID string, chosen func(topic string) bool) ([]Holding, Effects, error) {
	all, err := m.HoldsOf(env, groupID)
	all = slices.DeleteFunc(all, func(h Holding) bool { return len(h.Holds) == 0 || !chosen(h.Topic) })
	if len(all) > 0 {
		g, byTopic := m.groups[groupID], make(map[*metadata.Topic]hold.Exceptions)
		for _, h := range all {
			topic := env.Topics.Topic(h.Topic)
			byTopic[topic] = g.groupOffsets(topic).Release()
		}
		g.storeExceptions(byTopic, func(error) {}) // the caller reports a refusal
	}
	return all, m.end(), err
}

// GaveUp reports whether no member of any group may still be reading a partition of the topic that is withheld from it.
func (m *Machine) GaveUp(env Env, id kafka.TopicID) bool {
	m.begin(env)
	topic := env.Topics.TopicByID(id)
	return !slices.ContainsFunc(m.users(topic), func(g *group) bool {
		return g.holdable() && g.membership.mayOwn(topic, g.withheld(topic))
	})
}
