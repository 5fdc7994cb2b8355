package records

import (
	"context"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
)

// tailInterval is the pause between two looks at the ends.
const tailInterval = 250 * time.Millisecond

// Search visits the records that a query asks for, up to the ends that the partitions have now. Those of a partition
// come oldest first, and a key's in its order through resizes. visit must not block: see [Piece.Each].
//
// It fails only if it cannot begin. What goes wrong later is in the result.
func (c Cluster) Search(ctx context.Context, query Query, visit func(*Record)) (*Result, error) {
	s := &scan{Cluster: c, query: &query, visit: visit}
	s.result.resumed = query.Resume != nil
	if err := s.survey(ctx); err != nil {
		return nil, err
	}
	if query.OnBegin != nil {
		if err := query.OnBegin(s.parts()); err != nil {
			return nil, err
		}
	}
	s.judge = newJudge(ctx, &query, &s.result.Undecoded)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if query.Limits.Time > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, query.Limits.Time, errTimeLimit)
		defer cancel()
	}
	if query.isKeyed() && !query.AllPartitions && query.Partitions == nil && query.Resume == nil && query.After == nil {
		s.skipUnlikely(ctx)
	}
	s.run(ctx)
	if s.result.Matches == 0 && s.unskip() { // "not found" is said only of what was read
		s.run(ctx)
	}
	return s.account(), nil
}

// Tail searches, and then again and again from where it has come to, calling onPass after each time. It ends with
// ctx, at a limit, or with a partition that cannot be read. The result is that of the last pass, with the sums of all.
func (c Cluster) Tail(ctx context.Context, query Query, visit func(*Record), onPass func(*Result)) (*Result, error) {
	limits, began := query.Limits, time.Now()
	var sum Progress
	for {
		result, err := c.Search(ctx, query, visit)
		if err != nil {
			return nil, err
		}
		result.Bytes += sum.Bytes
		result.Records += sum.Records
		result.Matches += sum.Matches
		sum = result.Progress
		onPass(result)
		failed := slices.ContainsFunc(result.Parts, func(p Part) bool { return p.Err != nil })
		if failed || result.Cut != NotCut || limits.Matches > 0 && sum.Matches >= limits.Matches ||
			!clock.Sleep(ctx, tailInterval) {
			return result, nil
		}
		query.Resume, query.After, query.OnBegin = nil, result.Reached(), nil
		query.Limits = Limits{
			Matches: left(limits.Matches, sum.Matches), Bytes: left(limits.Bytes, sum.Bytes),
			Time: left(limits.Time, time.Since(began)),
		}
		if query.Limits.Bytes < 0 || query.Limits.Time < 0 {
			return result, nil
		}
	}
}

// left is 0 for no limit, and negative for one that is used up.
func left[N ~int64](limit, used N) N {
	switch {
	case limit == 0:
		return 0
	case used >= limit:
		return -1
	}
	return limit - used
}
