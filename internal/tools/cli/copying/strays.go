package copying

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/kafka/partitioner"
)

const (
	// proofKeys is how many distinct keys at the start of a partition show, by lying where the present count puts
	// them, that it was never written by another. A rise of the count moves at least half of all keys.
	proofKeys = 64
	// After longRun records fewKeys will do, so that a topic with few keys is not read twice.
	longRun, fewKeys = 10_000, 20
)

// strays says which part of a source must be copied ahead of the rest.
type strays struct {
	// ends has the end of each partition's part that may have keys which have since moved. It goes strictly by time.
	ends offsets
	// loose is nil, unless one rise explains every stray. No key then has records below it in two partitions,
	// so a round may end anywhere there.
	loose offsets
}

// finder searches one partition for strays.
type finder struct {
	follows          partitioner.Hash
	known            counts
	partition, count int
	seed             maphash.Seed

	records int
	inPlace map[uint64]bool // keys since the last stray, up to proofKeys
	end     kafka.Offset    // after the last stray, or 0
	earlier counts          // those that place every stray here
	latest  uint32          // one that places the last
	// disagreed is set by a stray that no rise of the count leaves, but only producers that differ.
	disagreed bool
}

func (f *finder) add(r *batch.Record) {
	f.records++
	if len(r.Key) == 0 {
		return
	}
	sum := f.follows.Sum(r.Key)
	if f.known.place(sum, f.partition) {
		if len(f.inPlace) < proofKeys {
			f.inPlace[maphash.Bytes(f.seed, r.Key)] = true
		}
		return
	}
	misses := func(count uint32) bool { return sum%count != uint32(f.partition) }
	if f.end == 0 {
		f.earlier, f.latest = f.placing(sum), uint32(f.count)
	}
	if misses(f.latest) {
		if found := f.placing(sum); len(found) > 0 {
			f.latest = found[0]
		}
	}
	f.disagreed = f.disagreed || misses(f.latest) || len(f.inPlace) == proofKeys
	f.earlier, f.end = slices.DeleteFunc(f.earlier, misses), r.Offset+1
	clear(f.inPlace)
}

// placing returns the counts by which a key belongs in this partition.
func (f *finder) placing(sum uint32) (found counts) {
	for count := uint32(f.partition + 1); count <= uint32(f.count); count++ {
		if sum%count == uint32(f.partition) {
			found = append(found, count)
		}
	}
	return found
}

// beginsInPlace reports whether the records so far show that the partition was never written by another count.
func (f *finder) beginsInPlace() bool {
	return f.end == 0 && (len(f.inPlace) >= proofKeys || f.records >= longRun && len(f.inPlace) >= fewKeys)
}

// straysOf sums up the search of whole partitions with these ends. It is nil if there is no stray.
func straysOf(finders []*finder, until offsets) *strays {
	found := &strays{ends: make(offsets, len(until))}
	var earlier counts
	for partition, f := range finders {
		if f.disagreed { // any record may then be older than a stray of its key
			return &strays{ends: until}
		} else if f.end == 0 {
			continue
		}
		if slices.Max(found.ends) == 0 {
			earlier = f.earlier
		}
		earlier = slices.DeleteFunc(earlier, func(count uint32) bool { return !slices.Contains(f.earlier, count) })
		found.ends[partition] = f.end
	}
	if slices.Max(found.ends) == 0 {
		return nil
	}
	if len(earlier) > 0 {
		found.loose = slices.Clone(found.ends)
	}
	// A rise to a multiple moves no key into a partition that was there.
	isNoDivisor := func(count uint32) bool { return len(until)%int(count) != 0 }
	if len(earlier) > 0 && !slices.ContainsFunc(earlier, isNoDivisor) {
		copy(found.loose, until[:earlier[0]])
	}
	return found
}

var errStray = errors.New("a key is out of place")

// findStrays returns nil if the partitions begin without any, which is where a count that has since been raised
// leaves them. A table is searched to its end in any case, since one stray that goes out of turn leaves its key a
// wrong value. The search also looks beyond an open transaction, since what lies there must go ahead of newer
// records that can already be read in other partitions.
func (t *topic) findStrays(
	ctx context.Context, follows partitioner.Hash, known counts, from offsets, table bool, onFound func(),
) (*strays, error) {
	stable, err := t.stableEnds(ctx)
	if err != nil {
		return nil, err
	}
	until, err := t.ends(ctx)
	if err != nil {
		return nil, err
	}
	finders, seed := make([]*finder, len(until)), maphash.MakeSeed()
	search := func(ctx context.Context, partition int, enough func(*finder) bool) error {
		f := &finder{
			follows: follows, known: known, partition: partition, count: len(until), seed: seed,
			inPlace: map[uint64]bool{},
		}
		finders[partition] = f
		visit := func(r *batch.Record) bool {
			f.add(r)
			return !enough(f)
		}
		first, unstable := from.at(partition), stable.at(partition)
		if err := t.scan(ctx, partition, first, unstable, visit); err != nil || enough(f) {
			return err
		}
		return t.scanAt(ctx, readUncommitted, partition, max(first, unstable), until[partition], visit)
	}
	err = inParallel(ctx, len(until), func(ctx context.Context, partition int) error {
		err := search(ctx, partition, func(f *finder) bool { return f.end > 0 || f.beginsInPlace() })
		if finders[partition].end > 0 {
			return errStray
		}
		return err
	})
	if errors.Is(err, errStray) {
		onFound()
	} else if err != nil || !table {
		return nil, err
	}
	if err := inParallel(ctx, len(until), func(ctx context.Context, partition int) error {
		return search(ctx, partition, func(f *finder) bool { return f.disagreed })
	}); err != nil {
		return nil, err
	}
	return straysOf(finders, until), nil
}
