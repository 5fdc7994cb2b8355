package copying

import (
	"context"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	// sampleRecords are read from the two ends of the partitions, in all.
	sampleRecords  = 20_000
	leastWindow    = 20
	greatestWindow = 500
)

// sample returns the keys at both ends of each partition, between two sets of offsets.
func (t *topic) sample(ctx context.Context, from, until offsets) ([]*admin.Sample, error) {
	samples := make([]*admin.Sample, len(until))
	window := min(max(sampleRecords/(2*len(until)), leastWindow), greatestWindow)
	return samples, inParallel(ctx, len(until), func(ctx context.Context, partition int) error {
		sample, next := &admin.Sample{}, from.at(partition)
		samples[partition] = sample
		take := func(r *batch.Record) bool {
			sample.Add(r.Key, r.IsTombstone())
			next = r.Offset + 1
			return sample.Records != window
		}
		if err := t.scan(ctx, partition, next, until[partition], take); err != nil {
			return err
		}
		return t.scan(ctx, partition, max(next, until[partition]-kafka.Offset(window)), until[partition], take)
	})
}

// chooseHash completes a layout from samples of the source. Without a key it does so only if the user has named a hash.
func (j *Job) chooseHash(l *layout, samples []*admin.Sample, known counts) error {
	fitting, keyed := explaining(samples, known)
	if !keyed && j.Hash == nil {
		return nil
	}
	agree := len(known) > 0
	for _, count := range known {
		agree = agree && count%uint32(j.Partitions) == 0
	}
	if err := l.choose(j.Source, fitting, j.Hash, agree && keyed); err != nil {
		return err
	}
	switch {
	case fitting == 0:
		j.Out.Note("no one known hash explains where the keys of %s lie; placing them by %s", j.Source, l.Hash)
	case *l.Hash != *l.Follows:
		j.Out.Note("the keys of %s follow %s; placing them by %s", j.Source, l.Follows, l.Hash)
	}
	return nil
}
