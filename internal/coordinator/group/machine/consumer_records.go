package machine

import (
	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/coordinator/group/record"
)

// applyConsumer applies a record of a consumer group. A group has that type from its first such record to its last.
func applyConsumer(g *group, entry record.ConsumerEntry) {
	c, isConsumer := g.membership.(*consumerGroup)
	if !isConsumer {
		c = newConsumerGroup(g)
		g.changeType(c)
	}
	switch entry := entry.(type) {
	case record.GroupEpoch:
		c.epoch = entry.Value
	case record.TargetEpoch:
		c.targetEpoch = entry.Value
	case record.MemberProfile:
		c.change(entry.Member, func(mb *consumer) { c.setProfile(mb, entry.Value) })
	case record.MemberTarget:
		c.change(entry.Member, func(mb *consumer) { mb.target = entry.Value })
	case record.MemberProgress:
		c.change(entry.Member, func(mb *consumer) {
			c.held.count(entry.Value, +1)
			c.held.count(mb.progress, -1)
			mb.progress = entry.Value
		})
	}
	if c.epoch == nil && c.targetEpoch == nil && c.isEmpty() {
		g.dropType()
	}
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

// write proposes records of an existing consumer group, and checks what they have made of it.
// A replay is not checked: part-way through a compacted log, anything may be missing.
func (c *consumerGroup) write(entries []record.Entry, then func(err error)) {
	epoch, targetEpoch := c.epoch.Number, *c.targetEpoch
	c.m.propose(entries, func(err error) {
		if invariant.Enabled && err == nil {
			c.checkWritten(entries, epoch, targetEpoch)
		}
		then(err)
	})
}

// checkWritten takes the epochs as they were before the entries.
func (c *consumerGroup) checkWritten(entries []record.Entry, epoch, targetEpoch record.Generation) {
	if c.epoch.Number < epoch || *c.targetEpoch < targetEpoch || *c.targetEpoch > c.epoch.Number {
		invariant.Violated("the group epoch of %q went from %d to %d, and its target assignment's from %d to %d",
			c.id, epoch, c.epoch.Number, targetEpoch, *c.targetEpoch)
	}
	for _, entry := range entries {
		written, isAssignment := entry.(record.MemberProgress)
		if !isAssignment || written.Value == nil {
			continue
		}
		if written.Value.Epoch > *c.targetEpoch {
			invariant.Violated("member %q of group %q has epoch %d, past the target assignment's %d",
				written.Member, c.id, written.Value.Epoch, *c.targetEpoch)
		}
		for topic, partitions := range written.Value.Assigned {
			for _, p := range partitions {
				if owners := c.held[topic].holders[p.Partition]; owners != 1 {
					invariant.Violated("partition %d of topic %v has %d owners in group %q",
						p.Partition, topic, owners, c.id)
				}
			}
		}
	}
}

func (c *consumerGroup) key(memberID string) record.MemberKey {
	return record.MemberKey{Group: c.id, Member: memberID}
}

// nextEpoch returns the record that raises the group epoch.
func (c *consumerGroup) nextEpoch() record.Entry {
	return record.GroupEpoch{Group: c.id, Value: &record.Epoch{Number: c.epoch.Number + 1, Digest: c.epoch.Digest}}
}
