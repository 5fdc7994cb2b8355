package machine

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/group/assignor"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// consumerGroup is the part of a group that uses the consumer protocol (KIP-848),
// in which the coordinator assigns. Any change raises the group epoch; a target
// is then computed for each member, and each moves towards its own as it heartbeats.
//
// The group around it has no classic members. It keeps the positions and its own
// record, and its state tells only whether there are members: Stable, or else Empty.
type consumerGroup struct {
	*group

	// What the log holds.
	epoch       *record.Epoch
	targetEpoch *record.Generation
	consumers   map[string]*consumer

	statics map[string]*consumer // by instance id
	held    ledger
	regexes map[string]*regex

	surveyed   bool           // the subscriptions and the digest are up to date, as of surveyedAt
	surveyedAt metadata.Index // Env.TopicsAt
	assignAt   time.Time      // joins and leaves cause no new targets before this
}

// A consumer is a member of a consumerGroup. Its three records come and go in one batch.
type consumer struct {
	id       string
	profile  *record.MemberMetadata
	target   *assignor.Assignment
	progress *record.CurrentAssignment

	session    timer
	revocation timer // armed while it owes partitions
}

// applyConsumer applies a record of the consumer protocol, and returns its group.
func (m *Machine) applyConsumer(entry record.Entry) *group {
	var c *consumerGroup
	switch entry := entry.(type) {
	case record.GroupEpoch:
		c = m.ensureConsumerGroup(entry.Group)
		c.epoch = entry.Value
	case record.TargetEpoch:
		c = m.ensureConsumerGroup(entry.Group)
		c.targetEpoch = entry.Value
	case record.MemberProfile:
		c = m.ensureConsumerGroup(entry.Group)
		c.change(entry.Member, func(mb *consumer) { c.setProfile(mb, entry.Value) })
	case record.MemberTarget:
		c = m.ensureConsumerGroup(entry.Group)
		c.change(entry.Member, func(mb *consumer) { mb.target = entry.Value })
	case record.MemberProgress:
		c = m.ensureConsumerGroup(entry.Group)
		c.change(entry.Member, func(mb *consumer) {
			c.held.count(entry.Value, +1)
			c.held.count(mb.progress, -1)
			mb.progress = entry.Value
		})
	}
	if c.epoch == nil && c.targetEpoch == nil && len(c.consumers) == 0 {
		c.consumer = nil
	}
	return c.group
}

func (m *Machine) ensureConsumerGroup(id string) *consumerGroup {
	g := m.ensureGroup(id)
	if g.consumer == nil {
		g.consumer = &consumerGroup{
			group:     g,
			consumers: make(map[string]*consumer),
			statics:   make(map[string]*consumer),
			held:      make(ledger),
		}
	}
	return g.consumer
}

// change applies a record to a member, which exists while any record of it does.
func (c *consumerGroup) change(id string, apply func(*consumer)) {
	mb := c.consumers[id]
	if mb == nil {
		mb = &consumer{id: id}
		mb.session.fire = func() { c.timeOut(mb, &mb.session, "its session timed out") }
		mb.revocation.fire = func() {
			c.timeOut(mb, &mb.revocation, "it did not give up partitions within its rebalance timeout")
		}
		c.consumers[id] = mb
	}
	before := mb.assignedCost()
	apply(mb)
	c.m.assignedBytes += mb.assignedCost() - before
	if mb.profile == nil && mb.target == nil && mb.progress == nil {
		c.m.disarm(&mb.session)
		c.m.disarm(&mb.revocation)
		delete(c.consumers, id)
	}
}

func (c *consumerGroup) setProfile(mb *consumer, profile *record.MemberMetadata) {
	if mb.profile != nil && c.statics[mb.profile.InstanceID] == mb {
		delete(c.statics, mb.profile.InstanceID)
	}
	if profile != nil && profile.InstanceID != "" {
		c.statics[profile.InstanceID] = mb
	}
	c.charge(consumerCost(mb.id, profile) - consumerCost(mb.id, mb.profile))
	mb.profile, c.surveyed = profile, false
}

// consumerCost is what a member is charged against the limits on memory.
func consumerCost(id string, p *record.MemberMetadata) int {
	if p == nil {
		return 0
	}
	bytes := memberOverheadBytes + len(id) + len(p.InstanceID) + len(p.Rack) + len(p.ClientID) + len(p.ClientHost) +
		len(p.Regex)
	for _, name := range slices.Concat(p.Topics, p.Denied) {
		bytes += nameOverheadBytes + len(name)
	}
	return bytes
}

// assignedCost is about the memory that a member's target and grants take.
func (mb *consumer) assignedCost() (bytes int) {
	if mb.target != nil {
		bytes = partitionsCost(*mb.target)
	}
	if mb.progress != nil {
		bytes += partitionsCost(mb.progress.Assigned) + partitionsCost(mb.progress.Revoked)
	}
	return bytes
}

func partitionsCost[Each kafka.Partition | record.AssignedPartition](byTopic map[kafka.TopicID][]Each) (bytes int) {
	for _, partitions := range byTopic {
		bytes += assignedTopicBytes + assignedPartitionBytes*len(partitions)
	}
	return bytes
}

// resumeConsumers gives every member a full session after a replay, and the full time for what it owes.
func (c *consumerGroup) resumeConsumers() {
	for _, mb := range c.lineup() {
		c.state = Stable
		c.renew(mb)
		c.watchRevocation(mb)
	}
	c.followSubscriptions()
}

func (c *consumerGroup) renew(mb *consumer) {
	c.m.arm(&mb.session, c.m.env.Config.Consumer.SessionTimeout)
}

// lineup orders the members so that a static one keeps its place under a new member id.
func (c *consumerGroup) lineup() []*consumer {
	name := func(mb *consumer) string {
		if mb.profile.InstanceID != "" {
			return "i" + mb.profile.InstanceID
		}
		return "m" + mb.id
	}
	return slices.SortedFunc(maps.Values(c.consumers), func(a, b *consumer) int {
		return strings.Compare(name(a), name(b))
	})
}

func (c *consumerGroup) key(memberID string) record.MemberKey {
	return record.MemberKey{Group: c.id, Member: memberID}
}

// nextEpoch returns the record that raises the group epoch.
func (c *consumerGroup) nextEpoch() record.Entry {
	return record.GroupEpoch{Group: c.id, Value: &record.Epoch{Number: c.epoch.Number + 1, Digest: c.epoch.Digest}}
}

// ledger counts the members that hold each partition. That is at most one,
// except part-way through the replay of a compacted log.
type ledger map[kafka.TopicID]*topicLedger

type topicLedger struct {
	holders []int32 // by partition
	total   int32
}

func (l ledger) has(topic kafka.TopicID, p kafka.Partition) bool {
	t := l[topic]
	return t != nil && int(p) < len(t.holders) && t.holders[p] > 0
}

func (l ledger) count(progress *record.CurrentAssignment, change int32) {
	if progress == nil {
		return
	}
	for _, held := range []record.AssignedPartitions{progress.Assigned, progress.Revoked} {
		for topic, grants := range held {
			t := l[topic]
			if t == nil {
				t = &topicLedger{}
				l[topic] = t
			}
			for _, grant := range grants {
				if missing := int(grant.Partition) + 1 - len(t.holders); missing > 0 {
					t.holders = append(t.holders, make([]int32, missing)...)
				}
				t.holders[grant.Partition] += change
				t.total += change
			}
			if t.total == 0 {
				delete(l, topic)
			}
		}
	}
}
