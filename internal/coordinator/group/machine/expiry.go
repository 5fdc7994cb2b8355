package machine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// maxExpiryWait bounds the wait for an expiry, which may be further off than a Duration can say.
	maxExpiryWait = 30 * 24 * time.Hour
	// upkeepRetry is the pause after the log refused a write that no client will retry.
	upkeepRetry = 5 * time.Second
)

// expiresAt returns when a position expires if the group stays as it is (KIP-211):
// never while a member may read its topic, and otherwise once the retention has
// passed since the commit and, in an empty group, since the last member left.
func (g *group) expiresAt(topic string, position record.OffsetAndMetadata) (kafka.Timestamp, bool) {
	if g.state == Preparing || g.state == Completing || g.mayRead(topic) {
		return 0, false
	}
	if position.ExpiresAt != kafka.NoTimestamp {
		return position.ExpiresAt, true
	}
	idleSince := position.CommittedAt
	if g.state == Empty && g.protocolType != "" {
		idleSince = max(idleSince, g.since)
	}
	return idleSince + kafka.Timestamp(g.m.env.Config.OffsetRetention.Milliseconds()), true
}

func (g *group) checkExpirySoon() { g.m.armBy(&g.expiry, g.m.env.Config.OffsetCheckInterval) }

// scheduleExpiry sees to it that the group is checked when the position expires,
// though no sooner than one check interval from now.
func (g *group) scheduleExpiry(topic string, position record.OffsetAndMetadata) {
	if at, ok := g.expiresAt(topic, position); ok {
		wait := time.Duration(min(int64(at-g.m.now()), maxExpiryWait.Milliseconds())) * time.Millisecond
		g.m.armBy(&g.expiry, max(wait, g.m.env.Config.OffsetCheckInterval))
	}
}

// expire removes the positions that have expired, and then the group if nothing is left of it.
func (g *group) expire() {
	expired := g.partitionsWhere(func(topic string, position record.OffsetAndMetadata) bool {
		at, ok := g.expiresAt(topic, position)
		return ok && at <= g.m.now()
	})
	expired = slices.DeleteFunc(expired, g.isUnsettled)
	g.removePositions(expired, func(err error) {
		if err == nil && len(expired) > 0 {
			g.notify("offsets expired", fmt.Sprintf("partitions=%d", len(expired)))
		}
		for tp, position := range g.positions {
			g.scheduleExpiry(tp.Topic, position)
		}
		if g.state == Empty && len(g.positions) == 0 && g.stored != nil {
			g.checkExpirySoon() // in case it stays
			if len(g.pending) == 0 && len(g.unsettled) == 0 {
				g.discard("it has no members and no offsets")
			}
		}
	})
}

// discard removes the records of an empty group without positions.
func (g *group) discard(reason string) {
	g.m.propose(append(g.consumerTombstones(), record.Group{ID: g.id}), func(err error) {
		if err == nil {
			g.notify("group removed", reason)
		}
	})
}

func (m *Machine) findDeletedTopics() {
	affected := make(map[string]*group)
	for topic, groups := range m.committers {
		if m.env.Topics.TopicByID(topic) == nil {
			for g := range groups {
				affected[g.id] = g
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(affected)) {
		m.armBy(&affected[id].upkeep, 0)
	}
}

// deleted reports whether a topic that existed at some index is gone. An older
// image lacks it too, but only because it is behind.
func (m *Machine) deleted(topic kafka.TopicID, existedAt metadata.Index) bool {
	return m.env.Topics.Index() >= existedAt && m.env.Topics.TopicByID(topic) == nil
}

// tidy brings the log up to date: with the group's being empty, with the layout, and with deleted topics.
func (g *group) tidy() {
	if g.unsaved() || g.needsRewrite() {
		next := g.stored
		if g.unsaved() {
			next = g.snapshot(nil)
		}
		g.store(next, func(err error) {
			g.retryUpkeep(err)
			if err == nil {
				g.tidy()
			}
		})
		return
	}
	orphans := g.partitionsWhere(func(_ string, position record.OffsetAndMetadata) bool {
		return g.stored != nil && g.m.deleted(position.TopicID, g.stored.FirstUse[position.TopicID])
	})
	g.checkExpirySoon()
	g.removePositions(slices.DeleteFunc(orphans, g.isUnsettled), g.retryUpkeep)
}

func (g *group) retryUpkeep(err error) {
	if err != nil {
		g.m.armBy(&g.upkeep, upkeepRetry)
	}
}
