package machine

import (
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// upkeepRetry is the pause after the log refused a write that no client will retry.
const upkeepRetry = 5 * time.Second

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
	if g.membership.unsaved() || g.needsRewrite() {
		next := g.stored
		if g.membership.unsaved() {
			next = g.snapshot()
		}
		g.store(next, func(err error) {
			g.retryUpkeep(err)
			if err == nil {
				g.tidy()
			}
		})
		return
	}
	orphans := g.offsets.partitionsWhere(func(_ string, committed record.OffsetAndMetadata) bool {
		return g.stored != nil && g.m.deleted(committed.TopicID, g.stored.FirstUse[committed.TopicID])
	})
	g.checkExpirySoon()
	g.removeOffsets(slices.DeleteFunc(orphans, g.offsets.hasPending), g.retryUpkeep)
}

func (g *group) retryUpkeep(err error) {
	if err != nil {
		g.m.armBy(&g.upkeep, upkeepRetry)
	}
}
