package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/resize/amend"
)

// Each release costs a classic group a rebalance. So unless it is a topic's last,
// it waits a moment for others, and keeps its distance from the one before.
const (
	releaseDelay   = 2 * time.Second
	releaseSpacing = 15 * time.Second
)

type partitionSet map[kafka.TopicPartition]bool

// dealt is what a classic group's current generation has of the grown topics.
type dealt struct {
	generation record.Generation
	// assigned is nil if the members' bytes cannot be read, and then nothing is done about them.
	assigned partitionSet
	// passedOver are open partitions that were left out knowingly. Rebalancing for them might never end.
	passedOver partitionSet

	releasable  time.Time // since when an open partition has waited
	lastRelease time.Time
}

func (g *group) amendable() bool {
	return g.holdable() && slices.ContainsFunc(g.grownTopics(), g.subscribes)
}

// amendAssignments corrects the leader's decision, by member id, for the topics that have grown.
func (g *group) amendAssignments(assignments map[string][]byte) map[string][]byte {
	if !g.amendable() {
		return assignments
	}
	roster := g.roster()
	members := make([]amend.Member, len(roster))
	for i, mb := range roster {
		members[i] = amend.Member{Subscription: mb.metadata(g.protocol), Assignment: assignments[mb.id]}
	}
	amended, err := amend.Assignments(g.protocol, members, g.describeForAmending)
	g.holds.generation = g.generation
	g.holds.assigned = nil
	g.holds.passedOver = make(partitionSet)
	if err != nil {
		g.notify("new partitions cannot be withheld", err.Error())
		return assignments
	}
	byID := make(map[string][]byte, len(roster))
	for i, mb := range roster {
		byID[mb.id] = amended[i]
	}
	g.holds.assigned = g.readAssigned(func(mb *member) []byte { return byID[mb.id] })
	for _, topic := range g.grownTopics() {
		_, missing := g.compare(topic, g.withheld(topic))
		for _, p := range missing {
			g.holds.passedOver[kafka.TopicPartition{Topic: topic.Name, Partition: p}] = true
		}
	}
	return byID
}

func (g *group) describeForAmending(name string) amend.Topic {
	topic := g.m.env.Topics.Topic(name)
	if topic == nil {
		return amend.Topic{}
	}
	described := amend.Topic{Partitions: len(topic.Partitions), Withheld: g.withheld(topic)}
	for _, growth := range topic.Growths {
		if growth.Ordered {
			described.Added = append(described.Added, amend.Span{
				From: kafka.Partition(growth.From), To: kafka.Partition(growth.To),
			})
		}
	}
	return described
}

func (g *group) readAssigned(assignment func(*member) []byte) partitionSet {
	set := make(partitionSet)
	for _, mb := range g.members {
		assigned, err := amend.Member{Assignment: assignment(mb)}.Assigned()
		if err != nil {
			return nil
		}
		for topic, partitions := range assigned {
			for _, p := range partitions {
				set[kafka.TopicPartition{Topic: topic, Partition: p}] = true
			}
		}
	}
	return set
}

// compare reports whether a withheld child is assigned, and lists the open ones that are not.
func (g *group) compare(
	topic *metadata.Topic, withheld map[kafka.Partition]bool,
) (trespass bool, missing []kafka.Partition) {
	for _, growth := range topic.Growths {
		for p := kafka.Partition(growth.From); growth.Ordered && int(p) < growth.To; p++ {
			switch tp := (kafka.TopicPartition{Topic: topic.Name, Partition: p}); {
			case withheld[p]:
				trespass = trespass || g.holds.assigned[tp]
			case !g.holds.assigned[tp] && !g.holds.passedOver[tp]:
				missing = append(missing, p)
			}
		}
	}
	return trespass, missing
}

// followHolds rebalances a stable group whose assignment disagrees with its holds.
func (g *group) followHolds() {
	d, now := &g.holds.dealt, g.m.env.Now
	waiting := d.releasable
	d.releasable = (time.Time{})
	if g.state != Stable || !g.amendable() {
		return
	}
	if d.generation != g.generation { // it was assigned before the growth, or by another coordinator
		d.generation = g.generation
		d.assigned = g.readAssigned(func(mb *member) []byte { return mb.assignment })
		d.passedOver = nil
	}
	for _, topic := range g.grownTopics() {
		if d.assigned == nil || !g.subscribes(topic) {
			continue
		}
		withheld := g.withheld(topic)
		trespass, missing := g.compare(topic, withheld)
		if trespass {
			g.rebalance(fmt.Sprintf("new partitions of %s are withheld again", topic.Name))
			return
		}
		if len(missing) == 0 {
			continue
		}
		d.releasable = waiting
		if waiting.IsZero() {
			d.releasable = now
		}
		if wait := max(d.releasable.Add(releaseDelay).Sub(now), d.lastRelease.Add(releaseSpacing).Sub(now)); wait > 0 &&
			len(withheld) > 0 {
			g.m.armBy(&g.holds.review, wait)
			continue
		}
		d.releasable, d.lastRelease = time.Time{}, now
		g.rebalance(fmt.Sprintf("%d new partitions of %s are released", len(missing), topic.Name))
		return
	}
}

// classicReads reports whether a member may be reading any of these partitions. A
// cooperative one goes on with what it had until it joins without it.
func (g *group) classicReads(topic string, partitions map[kafka.Partition]bool) bool {
	for _, mb := range g.members {
		raw := amend.Member{Subscription: mb.metadata(g.protocol), Assignment: mb.assignment}
		assigned, _ := raw.Assigned() // what cannot be read cannot be withheld either
		kept, _ := raw.Kept(g.protocol)
		if slices.ContainsFunc(slices.Concat(assigned[topic], kept[topic]), func(p kafka.Partition) bool {
			return partitions[p]
		}) {
			return true
		}
	}
	return false
}
