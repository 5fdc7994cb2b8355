package copying

import (
	"context"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/keyorder"
)

const (
	// pollInterval spaces out the rounds of a copy that has caught up, each of which costs a commit.
	pollInterval = 100 * time.Millisecond
	// metadataInterval is how soon new partitions are noticed.
	metadataInterval = 2 * time.Second
)

// reader turns the source into rounds.
type reader struct {
	*attempt
	placer placer
	steps  keyorder.Steps
	runs   []*run // by partition

	origin offsets // where the first run began
	// ends is how far the copy must get. With Follow it goes further.
	ends   offsets
	strays *strays // nil once they have been dealt
	// cuts are the places at which a round should end, the next first, so that a group can go on from there exactly.
	cuts []offsets

	sizes       fetchSizes
	rounds      int64
	refreshedAt time.Time
}

func (r *reader) position() offsets {
	position := make(offsets, len(r.runs))
	for partition, run := range r.runs {
		position[partition] = run.next()
	}
	return position
}

// reached leaves out partitions that the source no longer shows, which are empty.
func (r *reader) reached(goal offsets) bool {
	return goal[:min(len(goal), r.source.count())].below(r.position())
}

// read sends rounds until the ends are reached or, with Follow, the user has had enough.
// It reports whether it has reached them.
func (r *reader) read(ctx context.Context, rounds chan<- *round) (complete bool, err error) {
	following := r.Follow
	for movedAt, caughtUp, noted := time.Now(), false, noWait; ; {
		switch reached, interrupted := r.reached(r.ends), r.interrupt.Err() != nil; {
		case reached && !following:
			return true, nil
		case interrupted && !caughtUp && !reached:
			return false, nil
		case interrupted && following: // what was written before the interrupt still belongs to the copy
			following, caughtUp = false, true
			if err := r.endHere(ctx); err != nil {
				return false, err
			}
			continue
		case reached:
			caughtUp = true
		}
		next, awaited, err := r.nextRound(ctx)
		switch {
		case err != nil:
			return false, err
		case next != nil:
			movedAt = time.Now()
			if !send(ctx, rounds, next) {
				return false, context.Cause(ctx)
			}
		case awaited != noWait || r.reached(r.ends):
			movedAt = time.Now()
		case time.Since(movedAt) > r.Conn.Settings.Timeout:
			return false, r.stuck()
		}
		if next == nil && awaited != noWait && awaited != noted {
			noted = awaited
			r.Out.Note("%s %s", r.Source, awaited)
		}
		if (next == nil || following && r.sizes.drained) && !clock.Sleep(ctx, pollInterval) {
			return false, context.Cause(ctx)
		}
	}
}

// endHere sets the ends to the present ones, those of partitions that have only just been added included.
func (r *reader) endHere(ctx context.Context) (err error) {
	r.refreshedAt = time.Time{}
	if err := r.watchCount(ctx); err != nil {
		return err
	}
	r.ends, err = r.source.stableEnds(ctx)
	return err
}

// wait is what keeps newer records back while nothing is at fault, in words for the user.
type wait string

const (
	noWait         wait = ""
	forSeal        wait = "is being resized; waiting for older records"
	forTransaction wait = "has older records of moved keys behind an open transaction; waiting for that to end"
)

// waitOf takes a plan, and the pieces that were fetched just before it.
func (r *reader) waitOf(plan keyorder.Plan, pieces []*piece) wait {
	for _, due := range plan.Awaited {
		if due == keyorder.Endless {
			return forSeal
		}
	}
	for _, p := range pieces {
		if p.stable == p.from && r.strays != nil && p.from < r.strays.ends.at(p.partition) {
			return forTransaction
		}
	}
	return noWait
}

func (r *reader) stuck() error {
	position := r.position()
	for partition, end := range r.ends {
		if position[partition] < end {
			return r.source.unreadable(partition, position[partition], errSilent)
		}
	}
	return errSilent
}

func send(ctx context.Context, rounds chan<- *round, next *round) bool {
	select {
	case rounds <- next:
		return true
	case <-ctx.Done():
		return false
	}
}

// nextRound returns nil if there is nothing to copy for now.
func (r *reader) nextRound(ctx context.Context) (next *round, awaited wait, err error) {
	if err := r.watchCount(ctx); err != nil {
		return nil, noWait, err
	}
	before := r.position()
	pieces := r.choosePieces(r.limits(r.plan(before), before))
	if err := r.source.fetch(ctx, readCommitted, pieces, r.sizes.total()); err != nil {
		return nil, noWait, err
	}
	// Only steps that were asked for after the fetch can vouch for its records.
	if err := r.learnSteps(ctx); err != nil {
		return nil, noWait, err
	}
	plan := r.plan(before)
	limits := r.limits(plan, before)
	deleted, hashed, err := r.decode(pieces, limits)
	if err != nil {
		return nil, noWait, err
	}
	if !hashed {
		return nil, noWait, r.meetFirstKeys(ctx, before)
	}
	if risen, err := r.hasRisen(ctx); risen || err != nil {
		r.rewind(before)
		return nil, noWait, err
	}
	for partition, run := range r.runs {
		run.blocks = r.strays != nil && partition < r.source.count() && run.end < limits[partition]
	}
	d := newDealer(&r.placer, r.runs, r.agedBefore())
	d.deal(r.runs)
	d.Deleted, d.to.Source = deleted, r.position()
	if d.to.Source.below(before) {
		return nil, r.waitOf(plan, pieces), nil
	}
	return &d.round, noWait, nil
}

func (r *reader) learnSteps(ctx context.Context) (err error) {
	r.steps, err = r.history.Steps(ctx, r.source.name)
	r.placer.known = orderedCounts(r.steps, r.source.count())
	return err
}

func (r *reader) plan(position offsets) keyorder.Plan {
	return r.steps.Plan(func(partition int32) keyorder.Cursor {
		if r.steps.Dropped(partition, r.source.count()) {
			return keyorder.Cursor{}
		}
		return keyorder.Cursor{Next: position.at(int(partition)), End: keyorder.Endless}
	})
}

// limits returns how far each partition may be read in this round. It gives up a goal that has been reached, or that
// only a closed gate is keeping it from, since the goal itself may be keeping that gate closed.
func (r *reader) limits(plan keyorder.Plan, position offsets) offsets {
	gates := make(offsets, len(r.runs))
	for partition := range min(len(gates), r.source.count()) {
		gates[partition] = plan.Limit(int32(partition))
	}
	if r.strays != nil {
		// A group that has yet to read some strays can go on exactly only from a round that ends among them.
		for _, cut := range r.cuts {
			if limits := gates.least(cut).least(r.strays.loose); !r.strays.ends.below(cut) && !limits.below(position) {
				return limits
			}
		}
		if limits := gates.least(r.strays.ends); !limits.below(position) {
			return limits
		}
		r.strays = nil
	}
	for ; len(r.cuts) > 0; r.cuts = r.cuts[1:] {
		if limits := gates.least(r.cuts[0]); !limits.below(position) {
			return limits
		}
	}
	return gates
}

// watchCount takes in new partitions. The backlog of the others may then have keys that have moved to them.
func (r *reader) watchCount(ctx context.Context) error {
	if time.Since(r.refreshedAt) > metadataInterval {
		r.refreshedAt = time.Now()
		if err := r.source.persist(ctx, "look up", r.source.refresh); err != nil {
			return err
		}
	}
	if r.source.count() <= len(r.runs) {
		return nil
	}
	starts, err := r.source.starts(ctx)
	if err != nil {
		return err
	}
	for partition := len(r.runs); partition < len(starts); partition++ {
		r.runs = append(r.runs, &run{partition: partition, end: starts[partition]})
	}
	if err := r.learnSteps(ctx); err != nil {
		return err
	}
	return r.findStrays(ctx)
}

func (r *reader) findStrays(ctx context.Context) error {
	if r.placer.Follows == nil {
		return nil
	}
	var err error
	follows, table := *r.placer.Follows, r.settings.compacted
	r.strays, err = r.source.findStrays(ctx, follows, r.placer.known, r.position(), table, func() {
		r.Out.Note("some keys of %s are not where its count puts them, as after a rise of the count; "+
			"reading it once to find them all", r.Source)
	})
	return err
}

// meetFirstKeys chooses a hash by the records that were just read, and has those read again.
func (r *reader) meetFirstKeys(ctx context.Context, position offsets) error {
	if err := r.chooseHash(&r.placer.layout, samplesOf(r.runs[:r.source.count()]), r.placer.known); err != nil {
		return err
	}
	r.rewind(position)
	return r.findStrays(ctx)
}

// rewind drops the records that have not been dealt, to be read again.
func (r *reader) rewind(position offsets) {
	for partition := range r.runs {
		r.runs[partition] = &run{partition: partition, end: position[partition]}
	}
}

// hasRisen looks at the count if there are strays to be dealt, which may be the first sign that it has been raised.
func (r *reader) hasRisen(ctx context.Context) (bool, error) {
	if !slices.ContainsFunc(r.runs, (*run).hasStrays) {
		return false, nil
	}
	err := r.source.persist(ctx, "look up", r.source.refresh)
	return r.source.count() > len(r.runs), err
}

func (r *reader) agedBefore() kafka.Timestamp {
	if r.settings.retentionMs < 0 {
		return 0
	}
	return kafka.Timestamp(time.Now().UnixMilli() - r.settings.retentionMs)
}

// cutsFor returns the cuts for groups with these commits. Before each group's own comes the last one that suits
// all the groups that are left, since two of them may each be ahead of the other somewhere.
func cutsFor(commits []offsets, ends offsets) (cuts []offsets) {
	commits = slices.Clone(commits)
	slices.SortFunc(commits, func(a, b offsets) int { return int(b.until(a) - a.until(b)) })
	for i, own := range commits {
		shared := ends
		for _, other := range commits[i:] {
			shared = shared.least(other)
		}
		cuts = append(cuts, shared, ends.least(own))
	}
	return cuts
}
