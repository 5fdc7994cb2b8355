package plan

import (
	"cmp"
	"math"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// rollTime is the default segment.ms, which keeps the segments of a quiet partition small.
const rollTime = 7 * units.Day

// segment is the size that a segment of the topic reaches, or its limit if the traffic is not known.
func (t *sizing) segment() units.Bytes {
	return min(t.segmentSize,
		cmp.Or(t.stored(t.mean)*units.Bytes(rollTime)/units.Bytes(t.out.Partitions), t.segmentSize))
}

// segments counts those of one replica.
func (t *sizing) segments() int {
	return ceil(t.local/units.Bytes(t.out.Partitions)/t.segment()) + 1
}

// overhang is what one replica holds beyond its share of the retained data, and the name of that unit.
// Retention deletes whole segments or extents, and compaction leaves the active segment alone on every target.
func (t *sizing) overhang(target figures) (units.Bytes, string) {
	if target.extent == 0 || t.compacts() {
		return t.segment(), "a segment"
	}
	share := t.local / units.Bytes(t.out.Partitions)
	return min(target.extent, share/units.Bytes(target.extentsRetained)), "an extent"
}

func (t *sizing) planStorage(target figures) {
	if t.local == 0 {
		return
	}
	replicas := t.out.Partitions * t.replicas
	overhang, unit := t.overhang(target)
	storage := t.local*units.Bytes(t.replicas) + units.Bytes(replicas)*overhang
	t.out.RetainedBytes = new(units.Bytes(math.Round(float64(t.retained))))
	t.out.LocalBytes = new(units.Bytes(math.Round(float64(t.local))))
	t.out.StorageBytes = new(units.Bytes(math.Round(float64(storage))))
	t.out.explain("Storage: %v × %d copies + %s × %s of %v = %v",
		t.local, t.replicas, words.Count(replicas, "replica"), unit, overhang, storage)
}

// lifetime is how long a record stays on the disks at the mean rate, whether time, size or compaction ends it.
// It is rounded to whole seconds, so that equal retentions compare equal.
func (t *sizing) lifetime() units.Seconds {
	return units.Seconds(math.Round(float64(t.local / t.stored(t.mean))))
}

// awaitingErasure bounds the deleted records that lie in shared files beside live ones, over all brokers.
// Records that expire together leave none, since their file goes as a whole.
func (f figures) awaitingErasure(topics []*sizing) units.Bytes {
	var sized []*sizing
	shortest, longest := forever, units.Seconds(0)
	for _, t := range topics {
		if t.local > 0 && t.stored(t.mean) > 0 {
			sized = append(sized, t)
			shortest = min(shortest, t.lifetime())
			longest = max(longest, t.lifetime())
		}
	}
	var dead, live units.Bytes
	for _, t := range sized {
		copies := units.Bytes(t.replicas)
		wait := min(f.eraseTime, longest-t.lifetime())
		dead += t.stored(t.mean) * copies * units.Bytes(wait)
		if t.lifetime() > shortest {
			live += t.local * copies
		}
	}
	// A file is repacked as soon as it is half dead.
	return min(dead, live)
}
