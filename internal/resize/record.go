// Package resize decides how a topic gains partitions with each key's order kept.
//
// Going from N partitions to a multiple of N, a client that hashes its keys sends
// those of new partition c, the child, to c mod N, its parent, until it hears of
// the new count. Such a record is stale. Each parent has a barrier above its last
// stale record, which is sealed once none has come for a while. A group is given
// a child only when it has committed past the barriers of the child's ancestors.
//
// Nothing here does I/O or reads a clock. Package barrier drives the partitions'
// side, and the group coordinator the groups', by package hold.
package resize

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
)

const (
	// maxGrowths is above twice the ordered growths that a topic can have, as each at
	// least doubles it. So a longer history has two unordered ones side by side.
	maxGrowths = 64
	// watchSpan is how long after its last seal a growth looks out for producers that were idle.
	watchSpan = 15 * time.Minute
)

// Obstacle says why a growth cannot keep order. It is empty if it can.
func Obstacle(from, to int, settings *config.Topic) string {
	switch {
	case !settings.Growth.Order:
		return "growth.order is off"
	case settings.Compact:
		return "the topic is compacted"
	case to%from != 0:
		return "the new count is not a multiple of the old"
	}
	return ""
}

// Record returns a topic's history with its growth to a new count.
func Record(topic *metadata.Topic, to int, ordered bool, now time.Time) metadata.SetGrowths {
	g := metadata.Growth{At: now, From: topic.Partitions.Len(), To: to, Ordered: ordered}
	if ordered {
		g.Barriers = make([]metadata.Barrier, g.From)
		g.Lapsed = make([]bool, to-g.From)
		g.SealedAt = now
	}
	history := append(slices.Clone(topic.Growths), g)
	for i := 1; i < len(history) && len(history) > maxGrowths; i++ {
		// With the later index, no group that either of them seeded loses its seed.
		if !history[i-1].Ordered && !history[i].Ordered {
			history[i].From = history[i-1].From
			history = slices.Delete(history, i-1, i)
		}
	}
	return metadata.SetGrowths{Topic: topic.ID, Growths: history}
}

// Watched returns the growths of a topic from the first that may still get stale
// records on. If that will change by time alone, it also returns when.
func Watched(topic *metadata.Topic, now time.Time) (growths []metadata.Growth, until time.Time) {
	for i := range topic.Growths {
		switch g := &topic.Growths[i]; {
		case !g.Ordered:
		case !g.Sealed():
			return topic.Growths[i:], time.Time{}
		case now.Before(g.SealedAt.Add(watchSpan)):
			return topic.Growths[i:], g.SealedAt.Add(watchSpan)
		}
	}
	return nil, time.Time{}
}
