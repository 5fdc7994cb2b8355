package admin

import (
	"context"
	"time"
)

// A watch takes many looks, to see the lag just after commits. It takes fewer of a large cluster, since it keeps them.
const (
	minLookPause       = 250 * time.Millisecond
	minLooks, maxLooks = 6, 30
	maxLookedAt        = 600_000 // partitions, over all looks
)

// Watch is Collect after looks over a span, which become the snapshot's Earlier. With a span of 0 it takes none.
// Unless proceed is nil it sees the first look, and by returning false makes that the result.
func Watch(
	ctx context.Context, options Options, span time.Duration, proceed func(first *Snapshot) bool,
) (*Snapshot, error) {
	var earlier []*Snapshot
	var pause time.Duration
	for span > 0 && (earlier == nil || time.Since(earlier[0].Taken) < span) {
		look, err := Look(ctx, options)
		if err != nil {
			return nil, err
		}
		if earlier == nil {
			if proceed != nil && !proceed(look) {
				return look, nil
			}
			looks := min(max(maxLookedAt/max(look.PartitionCount(), 1), minLooks), maxLooks)
			pause = max(span/time.Duration(looks), min(minLookPause, span))
		}
		earlier = append(earlier, look)
		select {
		case <-time.After(time.Until(look.Taken.Add(pause))):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	snapshot, err := Collect(ctx, options)
	if err != nil {
		return nil, err
	}
	snapshot.Earlier = earlier
	return snapshot, nil
}
