package admin

import "github.com/partita-log/partita/internal/kafka"

// This file applies kafka.Lag, which has the definition, to a snapshot.

// Range is unknown unless the partition's offsets were read.
func (p *Partition) Range() kafka.LogRange {
	if p.Log == nil {
		return kafka.UnknownRange
	}
	return kafka.LogRange{Start: p.Log.Start, HighWatermark: p.Log.End}
}

// Commit returns kafka.NoOffset if the group has none there, or if its commits could not be read.
func (g *Group) Commit(topic string, partition int32) kafka.Offset {
	if commit, ok := g.Commits[topic][partition]; ok {
		return commit
	}
	return kafka.NoOffset
}

// PartitionLag is the group's lag in one partition of a topic.
func (g *Group) PartitionLag(t *Topic, p *Partition) kafka.Lag {
	if g.Commits == nil {
		return kafka.UnknownLag
	}
	if lag, told := g.ShareLags[t.Name][p.Number]; told {
		return kafka.Lag{AtLeast: lag}
	}
	commit := g.Commit(t.Name, p.Number)
	lag := kafka.LagOf(commit, p.Range())
	if g.Shares() && commit >= 0 && lag.AtLeast > 0 {
		return kafka.UnknownLag // any of those may be done
	}
	return lag
}

// TopicLag sums the group's lag over all of a topic.
func (g *Group) TopicLag(t *Topic) (sum kafka.Lag) {
	for _, p := range t.Partitions {
		sum = sum.Plus(g.PartitionLag(t, p))
	}
	return sum
}

// MemberLag sums the group's lag over the partitions that are assigned to a member.
func (s *Snapshot) MemberLag(g *Group, m Member) (sum kafka.Lag) {
	for topic, numbers := range m.Assigned {
		t := s.Topic(topic)
		for _, number := range numbers {
			if p := s.Partition(topic, number); p != nil {
				sum = sum.Plus(g.PartitionLag(t, p))
			} else {
				sum = sum.Plus(kafka.UnknownLag)
			}
		}
	}
	return sum
}

// GroupLag sums the group's lag over its topics. It is also unknown if it is not known which those are.
func (s *Snapshot) GroupLag(g *Group) (sum kafka.Lag) {
	for _, t := range s.TopicsOf(g) {
		sum = sum.Plus(g.TopicLag(t))
	}
	if !s.TopicsKnown(g) {
		sum = sum.Plus(kafka.UnknownLag)
	}
	return sum
}

// TopicsKnown is false if there is a sign that a group reads more than TopicsOf has.
func (s *Snapshot) TopicsKnown(g *Group) bool {
	// A coordinator does not tell subscriptions during a classic rebalance, or perhaps a topology that is not ready.
	// Commits are then all there is to go by.
	rebalancing := (g.ProtocolType == "consumer" || g.Type == StreamsGroup) && len(g.OpaqueMembers) > 0
	if g.Commits == nil || g.MembersUnknown || rebalancing && len(s.TopicsOf(g)) == 0 {
		return false
	}
	return !s.readsUnlistedTopic(g)
}

// readsUnlistedTopic reports whether a member is assigned a topic that ACLs hide, or that is newer than the snapshot.
func (s *Snapshot) readsUnlistedTopic(g *Group) bool {
	for _, m := range g.Members {
		for topic, numbers := range m.Assigned {
			if len(numbers) > 0 && s.Topic(topic) == nil {
				return true
			}
		}
	}
	return false
}
