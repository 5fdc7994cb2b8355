package tier

import (
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
)

const (
	// The packs of mergeFanIn uploads become one level higher at a time, up to maxLevel.
	mergeFanIn = 16
	maxLevel   = 2
	// Reading a partition whose extents are smaller wastes most of its time on requests, and their rows add up.
	smallExtentBytes = 32 << 10
	// A repack reads at most this many packs, and writes about as many as a backlog's round.
	maxRepacked = 1024
	// maxInterleaved bounds the packs that are read at one time, each with a request of its own.
	maxInterleaved = 64
)

// packUse is a pack, and what the rows make of it.
type packUse struct {
	archive.Pack
	live  int64 // bytes of batches
	hides bool  // an extent of it has deleted records and live ones

	chosen, marked bool // to be repacked; its DeadSince is new
}

func (p *packUse) hasDead() bool { return p.hides || p.live < p.Payload }

type repackConditions struct {
	now       kafka.Timestamp
	packBytes int64
	eraseMax  time.Duration
	// patience is how long a half dead pack is left, since the rest of it most often follows by itself.
	patience time.Duration
}

// planRepack chooses the packs of the most pressing job, which are of one class, and the level of their successors.
// It is given those that have live batches, oldest first.
func planRepack(packs []*packUse, c *repackConditions) (chosen []*packUse, level uint8) {
	deadFor := func(p *packUse, span time.Duration) bool {
		return p.DeadSince != 0 && int64(c.now-p.DeadSince) >= span.Milliseconds()
	}
	var bytes int64
	for _, p := range packs {
		// Half of the time is left for the repack itself, and for the garbage collector.
		pressing := deadFor(p, c.eraseMax/2) || 2*p.live <= p.Payload && deadFor(p, c.patience)
		if pressing && (len(chosen) == 0 || p.Class == chosen[0].Class) {
			chosen, level, bytes = append(chosen, p), max(level, p.Level), bytes+p.live
		}
		if len(chosen) == maxInterleaved || bytes >= backlogPacks*c.packBytes {
			break
		}
	}
	if len(chosen) > 0 {
		return chosen, level
	}
	return planMerge(packs, c)
}

// planMerge joins the packs that are small or have small extents, once there are those of enough uploads. The packs of
// one upload share their stamp, and have different partitions.
func planMerge(packs []*packUse, c *repackConditions) (chosen []*packUse, level uint8) {
	type kind struct {
		level uint8
		class log.RetentionClass
	}
	type group struct {
		packs  []*packUse
		stamps int
		last   metadata.Index
	}
	alike := map[kind]*group{}
	for _, p := range packs {
		if p.Level >= maxLevel || p.Bytes >= c.packBytes/mergeFanIn && p.Payload >= smallExtentBytes*p.Extents {
			continue
		}
		k := kind{p.Level, p.Class}
		if alike[k] == nil {
			alike[k] = &group{}
		}
		g := alike[k]
		if p.ID.Stamp != g.last && g.stamps == mergeFanIn || len(g.packs) == maxRepacked {
			return g.packs, p.Level + 1
		}
		if p.ID.Stamp != g.last {
			g.stamps, g.last = g.stamps+1, p.ID.Stamp
		}
		g.packs = append(g.packs, p)
	}
	return nil, 0
}
