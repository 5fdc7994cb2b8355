package machine

import (
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/coordinator/group/assignor"
	"github.com/partita-log/partita/internal/coordinator/group/record"
)

// reconcile takes the member a step towards its target, and answers it.
func (b *consumerHeartbeat) reconcile() {
	mb := b.c.consumers[b.MemberID]
	before := mb.progress
	after := b.c.advance(mb, b.Owned)
	if after == nil {
		b.answer(before, before)
		return
	}
	after.Previous = b.Generation
	b.write([]record.Entry{record.MemberProgress{MemberKey: b.c.key(mb.id), Value: after}}, func() {
		b.c.watchRevocation(mb)
		b.answer(before, after)
	})
}

// advance returns the member's next step, or nil if it can take none. A member
// enters the target's epoch once it has let go of all that is not in its target,
// and is granted a partition only when nobody holds it.
func (c *consumerGroup) advance(mb *consumer, owned assignor.Assignment) *record.CurrentAssignment {
	now, target := mb.progress, *mb.target
	if now.Stage == record.Settled && now.Epoch == *c.targetEpoch || mayUse(owned, now.Revoked) {
		return nil
	}
	if kept, lost := divide(now.Assigned, target); mayUse(owned, lost) {
		// A static member's successor has no epoch yet, but owns nothing and so never gets here.
		return &record.CurrentAssignment{Epoch: now.Epoch, Stage: record.Revoking, Assigned: kept, Revoked: lost}
	}
	next := &record.CurrentAssignment{Epoch: *c.targetEpoch, Assigned: make(record.AssignedPartitions, len(target))}
	for topic, partitions := range target {
		var grants []record.AssignedPartition
		for _, p := range partitions {
			grant, has := findGrant(now.Assigned, topic, p)
			_, hadItself := findGrant(now.Revoked, topic, p)
			switch {
			case has:
				grants = append(grants, grant)
			case hadItself || !c.held.has(topic, p):
				grants = append(grants, record.AssignedPartition{Partition: p, Epoch: next.Epoch})
			default:
				next.Stage = record.Awaiting
			}
		}
		if len(grants) > 0 {
			next.Assigned[topic] = grants
		}
	}
	if next.Epoch == now.Epoch && next.Stage == now.Stage && sameGrants(next.Assigned, now.Assigned) {
		return nil
	}
	return next
}

// divide splits grants into those in the target and the rest.
func divide(grants record.AssignedPartitions, target assignor.Assignment) (kept, lost record.AssignedPartitions) {
	kept, lost = make(record.AssignedPartitions), make(record.AssignedPartitions)
	for topic, ofTopic := range grants {
		for _, grant := range ofTopic {
			if target.Has(topic, grant.Partition) {
				kept[topic] = append(kept[topic], grant)
			} else {
				lost[topic] = append(lost[topic], grant)
			}
		}
	}
	return kept, lost
}

// mayUse reports whether a member may still be reading any of grants. If it did not say what it owns, it may.
func mayUse(owned assignor.Assignment, grants record.AssignedPartitions) bool {
	for topic, ofTopic := range grants {
		if owned == nil || slices.ContainsFunc(ofTopic, func(g record.AssignedPartition) bool {
			return owned.Has(topic, g.Partition)
		}) {
			return true
		}
	}
	return false
}

func sameGrants(a, b record.AssignedPartitions) bool { return maps.EqualFunc(a, b, slices.Equal) }

// watchRevocation starts the time that a member has to give partitions up, or ends it.
func (c *consumerGroup) watchRevocation(mb *consumer) {
	if mb.progress.Stage == record.Revoking {
		c.m.arm(&mb.revocation, mb.profile.RebalanceTimeout)
	} else {
		c.m.disarm(&mb.revocation)
	}
}
