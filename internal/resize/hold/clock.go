package hold

import (
	"cmp"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// Limits bound a hold.
type Limits struct {
	Grace time.Duration // for a first commit on a parent
	Max   time.Duration // without progress
}

// Clock measures how long a group's holds on one topic have gone without
// progress. It counts only the time in which the group reads, and keeps the sum
// across pauses, so a job that runs for a minute a day is released too.
//
// It waits for one growth at a time, the oldest that holds anything: the
// parents of a later one may be among the partitions that it holds.
type Clock struct {
	awaited awaited
	blocks  int          // the awaited growth's barriers that were in the way at the last look
	backlog kafka.Offset // the records that were left to commit below them

	waited  time.Duration // reading time since either last fell
	running time.Time     // since when, or zero
}

type awaited struct {
	growth metadata.Index // zero while nothing is held
	kind   Kind           // of the waiver that time would bring
}

// Step takes a fresh look. It returns the exceptions that ought to be stored; if they
// differ, step again once they are. Otherwise left is the reading time after which
// they will, or zero if nothing is held.
func (c *Clock) Step(
	now time.Time, s GroupOffsets, v Verdict, reading bool, limits Limits,
) (exceptions Exceptions, left time.Duration) {
	if !c.running.IsZero() {
		c.waited += now.Sub(c.running)
	}
	c.running = time.Time{}
	if reading {
		c.running = now
	}
	c.observe(v.blocks)

	exceptions = s.tidied(v)
	for _, w := range v.needed {
		if w.Kind == Lapsed && reading {
			exceptions = exceptions.with(w)
		}
	}
	if len(v.blocks) == 0 {
		return exceptions, 0
	}
	limit := limits.Max
	if c.awaited.kind == Graced {
		limit = min(limit, limits.Grace)
	}
	if c.waited >= limit {
		return exceptions.with(Waiver{c.awaited.growth, c.awaited.kind}), 0
	}
	return exceptions, limit - c.waited
}

// observe starts the wait anew if there has been progress. Commits chasing an
// unsealed barrier are none, or a producer that never switches would hold for ever.
func (c *Clock) observe(blocks []Block) {
	var next awaited
	var backlog kafka.Offset
	if len(blocks) > 0 {
		next = awaited{
			slices.MinFunc(blocks, func(a, b Block) int { return cmp.Compare(a.Growth, b.Growth) }).Growth, Graced,
		}
	}
	count := 0
	for _, b := range blocks {
		if b.Growth != next.growth {
			continue
		}
		count++
		if b.Reason != Uncommitted {
			next.kind = Forced
		}
		if b.Reason == Behind {
			backlog += b.Pass - max(b.Commit, 0)
		}
	}
	if next != c.awaited || count < c.blocks || backlog < c.backlog {
		c.waited = 0
	}
	c.awaited = next
	c.blocks = count
	c.backlog = backlog
}
