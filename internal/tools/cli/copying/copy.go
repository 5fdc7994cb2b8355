// Package copying copies a topic to a new one with another partition count, on any Kafka cluster.
//
// A copy goes in rounds. A reader fetches and deals one, a packer builds the batches of the one before, and a writer
// stores the checkpoint of a third and then its records. The target gets no transaction, header or record of the
// copy's own, so every consumer sees it as it would the source. docs/internals/resize-copy.md has the design.
package copying

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// mostAttempts bounds how often one run may lose its lock, and take it again.
const mostAttempts = 10

// Job describes one run.
type Job struct {
	Conn *client.Conn
	Out  *render.Output

	Source, Target string
	Partitions     int
	Settings       map[string]string // for a target that is created, over those of the source
	Hash           *partitioner.Hash // nil for the one that the source's keys follow
	Groups         []string
	Follow         bool
}

// attempt is a run for as long as it holds its lock.
type attempt struct {
	*Job
	interrupt context.Context //nolint:containedctx // it ends the reading, and no request
	result    *Result

	source, target *topic
	history        *client.History
	settings       settings // the target's

	// These belong to the writer.
	ledger *ledger
	state  *checkpoint
	marks  marks
	// inherited are the marks that earlier runs have kept, perhaps for groups that this one does not name.
	inherited []mark
	commits   []offsets // by group
	total     *tally
	display   *display
}

// Run copies and reports. The end of ctx stops it at the next checkpoint.
func (j *Job) Run(ctx context.Context) error {
	records, err := j.Conn.NewClient(client.Ordering())
	if err != nil {
		return err
	}
	defer records.Close()
	result := &Result{
		Source: j.Source, Target: j.Target, Partitions: j.Partitions, Groups: []GroupResult{},
		ProgressGroup: ProgressGroup(j.Target),
	}
	for try := 1; ; try++ {
		a := &attempt{
			Job: j, interrupt: ctx, result: result, total: &result.tally,
			source: &topic{conn: j.Conn, client: records, name: j.Source},
			target: &topic{conn: j.Conn, client: records, name: j.Target},
		}
		switch err := a.run(context.WithoutCancel(ctx)); {
		case err == nil:
			return result.report(j.Out)
		case errors.Is(err, errInterrupted):
			return render.Errorf(render.ExitIncomplete, "%w; run the same command again to go on", err)
		case !errors.Is(err, errLockLost) || try == mostAttempts:
			return err
		}
		j.Out.Note("%v; going on from its checkpoint", errLockLost)
	}
}

var errInterrupted = errors.New("interrupted before the copy was complete")

func (a *attempt) run(ctx context.Context) (err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer func() {
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()
	// Until the first round there is no checkpoint to stop at.
	preparing := context.AfterFunc(a.interrupt, func() { end(errInterrupted) })
	defer preparing()

	bounded, cancel := a.Conn.Bound(ctx)
	a.history, err = a.Conn.History(bounded)
	cancel()
	if err != nil {
		return err
	}
	defer a.history.Close()
	a.ledger = &ledger{lock: newLock(a.Conn, a.Target, end), source: a.source, target: a.target}
	chosen, err := a.inspect(ctx)
	if err != nil {
		return err
	}
	defer a.ledger.release(ctx)
	if err := a.ledger.acquire(ctx, a.Target, a.Out); err != nil {
		return err
	}
	holding, stopKeeping := context.WithCancel(ctx)
	defer stopKeeping()
	go a.ledger.keep(holding)
	r, err := a.prepare(ctx, chosen)
	if err != nil {
		return err
	}
	preparing()
	a.result.Complete, err = a.stream(ctx, r)
	if err != nil {
		return err
	}
	return a.finish(ctx)
}

// prepare leaves no round in doubt, and returns the reader that goes on from there.
func (a *attempt) prepare(ctx context.Context, chosen layout) (*reader, error) {
	targetEnds, err := a.open(ctx, chosen)
	if err != nil {
		return nil, err
	}
	r := &reader{attempt: a, origin: a.state.kept[0].Source, placer: placer{
		layout: a.state.Layout, partitions: a.Partitions, needsKeys: a.settings.compacted,
	}}
	if err := r.learnSteps(ctx); err != nil {
		return nil, err
	}
	if err := a.readCommits(ctx); err != nil {
		return nil, err
	}
	a.inherited = a.state.kept[max(len(a.state.kept)-MaxGroups, 0):]
	a.marks = append(slices.Clone(a.state.kept), a.state.done)
	if a.state.pending() {
		if err := a.finishRound(ctx, &r.placer, targetEnds); err != nil {
			return nil, err
		}
	}
	if r.placer.Hash == nil && a.Hash != nil { // the source had no key when the last run ended
		r.placer.Hash, r.placer.Follows = a.Hash, a.Hash
		a.state.Layout = r.placer.layout
	}
	r.ends, err = a.source.stableEnds(ctx)
	if err != nil {
		return nil, err
	}
	r.cuts = cutsFor(a.commits, r.ends)
	for partition, next := range a.state.next.Source {
		r.runs = append(r.runs, &run{partition: partition, end: next})
	}
	if len(r.runs) < a.source.count() {
		return r, r.watchCount(ctx)
	}
	return r, r.findStrays(ctx)
}

// stream reports whether the copy is complete.
func (a *attempt) stream(ctx context.Context, r *reader) (complete bool, err error) {
	a.display = newDisplay(a.Job, r.origin, r.ends)
	defer a.display.close()
	stages, ctx := errgroup.WithContext(ctx)
	dealt, ready := make(chan *round), make(chan *round)
	ends := make(offsets, a.Partitions)
	copy(ends, a.state.next.Target)
	p := newPacker(a.state, a.settings.maxBytes, ends)
	stages.Go(func() (err error) {
		defer close(dealt)
		complete, err = r.read(ctx, dealt)
		return err
	})
	stages.Go(func() error {
		defer close(ready)
		for next := range dealt {
			if err := p.pack(next); err != nil || !send(ctx, ready, next) {
				return cmp.Or(err, context.Cause(ctx))
			}
		}
		return nil
	})
	stages.Go(func() error { return a.write(ctx, ready) })
	err = stages.Wait()
	return complete, err
}

// finish gives the target its own settings, and the groups their commits.
func (a *attempt) finish(ctx context.Context) error {
	if err := a.restore(ctx); err != nil {
		return err
	}
	if err := a.target.persist(ctx, "look up", a.target.refresh); err != nil {
		return err
	} else if a.target.count() != a.Partitions {
		return a.resized()
	}
	written, err := a.target.ends(ctx)
	if err != nil {
		return err
	}
	// Only an end above the checkpoint counts: a leader that has just taken over may still show a lower one.
	for partition, end := range written {
		if end > a.state.done.Target.at(partition) {
			return foreign(a.Target, partition)
		}
	}
	if a.result.Complete {
		groups, err := a.settle(ctx)
		if err != nil {
			return err
		}
		a.result.Groups = append(a.result.Groups, groups...)
	}
	ends, err := a.source.ends(ctx)
	a.result.Hash = a.state.Layout.Hash
	a.result.Records, a.result.Remaining = offsets{}.until(a.state.done.Target), a.state.done.Source.until(ends)
	return err
}
