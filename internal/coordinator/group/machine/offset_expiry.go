package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// maxExpiryWait bounds the wait for an expiry, which may be further off than a Duration can say.
const maxExpiryWait = 30 * 24 * time.Hour

// expiresAt returns when an offset expires if the group stays as it is (KIP-211):
// never while a member may read its topic, and otherwise once the retention has
// passed since the commit and, in an empty group, since the last member left.
func (g *group) expiresAt(topic string, committed record.OffsetAndMetadata) (kafka.Timestamp, bool) {
	if g.membership.isRebalancing() || g.mayRead(topic) {
		return 0, false
	}
	if committed.ExpiresAt != kafka.NoTimestamp {
		return committed.ExpiresAt, true
	}
	idleSince := committed.CommittedAt
	if emptySince, emptied := g.membership.emptySince(); emptied {
		idleSince = max(idleSince, emptySince)
	}
	return idleSince + kafka.Timestamp(g.m.env.Config.OffsetRetention.Milliseconds()), true
}

func (g *group) checkExpirySoon() { g.m.armBy(&g.expiry, g.m.env.Config.OffsetCheckInterval) }

// scheduleExpiry sees to it that the group is checked when the offset expires,
// though no sooner than one check interval from now.
func (g *group) scheduleExpiry(topic string, committed record.OffsetAndMetadata) {
	if at, ok := g.expiresAt(topic, committed); ok {
		wait := time.Duration(min(int64(at-g.m.now()), maxExpiryWait.Milliseconds())) * time.Millisecond
		g.m.armBy(&g.expiry, max(wait, g.m.env.Config.OffsetCheckInterval))
	}
}

// expireOffsets removes the offsets that have expired, and then the group if nothing is left of it.
func (g *group) expireOffsets() {
	expired := g.offsets.partitionsWhere(func(topic string, committed record.OffsetAndMetadata) bool {
		at, ok := g.expiresAt(topic, committed)
		return ok && at <= g.m.now()
	})
	expired = slices.DeleteFunc(expired, g.offsets.hasPending)
	g.removeOffsets(expired, func(err error) {
		if err == nil && len(expired) > 0 {
			g.notifyOfGroup("offsets expired", fmt.Sprintf("partitions=%d", len(expired)))
		}
		for tp, committed := range g.offsets.committed {
			g.scheduleExpiry(tp.Topic, committed)
		}
		if g.membership.isEmpty() && len(g.offsets.committed) == 0 && g.stored != nil {
			g.checkExpirySoon() // in case it stays
			// An empty group is charged only for members that are about to join.
			awaitsMembers := g.memberBytes > 0
			if !awaitsMembers && g.offsets.isEmpty() {
				g.discard("it has no members and no offsets")
			}
		}
	})
}

// discard removes the records of an empty group without offsets.
func (g *group) discard(reason string) {
	g.m.propose(append(g.membership.tombstones(), record.Group{ID: g.id}), func(err error) {
		if err == nil {
			g.notifyOfGroup("group removed", reason)
		}
	})
}
