package machine

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
)

// leave handles a heartbeat with LeaveEpoch or PauseEpoch.
func (b *consumerHeartbeat) leave(mb *consumer) {
	b.result.Epoch = b.Generation
	if b.Generation == LeaveEpoch {
		b.c.dismiss([]*consumer{mb}, "it left", func(err error) { b.result.Err = err })
		return
	}
	// It has stopped reading, so it owes nothing. Its session runs on.
	paused := &record.CurrentAssignment{
		Epoch: PauseEpoch, Previous: mb.progress.Previous, Assigned: make(record.AssignedPartitions),
	}
	for topic, grants := range mb.progress.Assigned {
		for _, grant := range grants { // the successor's epochs start again at zero
			paused.Assigned[topic] = append(paused.Assigned[topic], record.AssignedPartition{
				Partition: grant.Partition,
			})
		}
	}
	b.write([]record.Entry{record.MemberProgress{MemberKey: b.c.key(mb.id), Value: paused}}, func() {
		b.c.watchRevocation(mb)
		b.c.notify("static member paused", mb.id)
	})
}

// leave serves LeaveGroup, with which an operator removes members, and returns an outcome for each.
func (c *consumerGroup) leave(leavers []Identity) []error {
	outcomes := make([]error, len(leavers))
	var gone []*consumer
	seen := make(map[*consumer]bool)
	for i, who := range leavers {
		mb := c.consumers[who.MemberID]
		if who.InstanceID != nil {
			mb = c.statics[*who.InstanceID]
		}
		switch {
		case mb == nil, seen[mb]:
			outcomes[i] = kerr.UnknownMemberID
		case who.MemberID != "" && who.MemberID != mb.id:
			outcomes[i] = kerr.FencedInstanceID
		default:
			seen[mb] = true
			gone = append(gone, mb)
		}
	}
	if len(gone) > 0 {
		c.dismiss(gone, "an operator removed it", func(error) {}) // the caller reports a refusal
	}
	return outcomes
}

func (c *consumerGroup) timeOut(mb *consumer, deadline *timer, reason string) {
	c.dismiss([]*consumer{mb}, reason, func(err error) {
		if err != nil {
			c.m.arm(deadline, upkeepRetry)
		}
	})
}

// dismiss removes members, which frees their partitions for the others.
func (c *consumerGroup) dismiss(gone []*consumer, reason string, then func(err error)) {
	entries := []record.Entry{c.nextEpoch()}
	for _, mb := range gone {
		entries = append(entries, c.memberTombstones(mb)...)
	}
	empties := len(gone) == len(c.consumers)
	if empties { // offsets expire counting from now
		own := c.snapshot()
		own.Since = c.m.now()
		entries = append(entries, record.Group{ID: c.id, Membership: own}, record.TargetEpoch{
			Group: c.id, Value: new(c.epoch.Number + 1),
		})
	}
	c.write(entries, func(err error) {
		if err == nil {
			for _, mb := range gone {
				c.notify("member removed", fmt.Sprintf("%s: %s", mb.id, reason))
			}
			c.followSubscriptions()
		}
		if err == nil && empties {
			c.assignAt = time.Time{}
			c.emptinessChanged()
			c.notify("group is empty", "")
		}
		then(err)
	})
}

func (c *consumerGroup) memberTombstones(mb *consumer) []record.Entry {
	key := c.key(mb.id)
	return []record.Entry{
		record.MemberProgress{MemberKey: key}, record.MemberTarget{MemberKey: key},
		record.MemberProfile{MemberKey: key},
	}
}
