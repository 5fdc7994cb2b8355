package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
)

// flushBytes is what a pipe holds, and small enough to stay in a processor's cache.
const flushBytes = 64 << 10

// Search is a run without a group, through package records.
type Search struct {
	Options
	Query records.Query // what the options do not say
}

// accounts reports whether the run tells what it has read. Any other prints all records, or fails.
func (s *Search) accounts() bool {
	q := &s.Query
	return q.Selects() || q.Resume != nil || q.Limits.Bytes > 0 || q.Limits.Time > 0
}

// NeedsClient reports whether the run is one for [Run], which has the client library's consumer: for a group, for
// properties that tune its fetches, or to wait on one topic with fetches that the broker holds open.
func (s *Search) NeedsClient(file client.ConsumerSettings) bool {
	if s.accounts() || len(s.Query.Topics) != 1 || s.Query.Pattern != nil {
		return false
	}
	return s.Group != "" || !s.UntilEnd || len(file.Options) > 0
}

// searcher belongs to the goroutine that searches.
type searcher struct {
	*Search
	conn  *client.Conn
	out   *render.Output
	lines *lines
	meter *meter
	stop  context.CancelCauseFunc

	writeErr error
}

// Run prints records until the search ends, or ctx does, or the output is closed.
func (s *Search) Run(ctx context.Context, conn *client.Conn, out *render.Output) error {
	from, to := s.From, s.Query.To
	if to != nil && from.Kind == to.Kind && (from.Kind == position.AtTime && !from.Time.Before(to.Time) ||
		from.Kind == position.Exact && from.N >= to.N || from.Kind == position.BeforeEnd && from.N <= to.N) {
		return render.Invalid("--to must come after --from, and is not itself included; as in --from 2h --to 1h")
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &searcher{
		Search: s, conn: conn, out: out, stop: stop,
		lines: newLines(s.Options, out), meter: newMeter(out, s.accounts()),
	}
	go func() { stop(watchOutput(running, out.Stdout)) }()
	ended := make(chan error, 1)
	go func() { ended <- r.search(running) }()
	select {
	case err := <-ended:
		return err
	case <-running.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(writeGrace): // a slow reader holds a write up
	}
	if s.accounts() && s.UntilEnd && !errors.Is(context.Cause(running), errFinished) {
		return render.Errorf(render.ExitIncomplete, "the search was interrupted while its output was held up")
	}
	return nil
}

func (r *searcher) search(ctx context.Context) error {
	result, err := r.read(ctx)
	r.flush()
	r.meter.erase()
	switch {
	case r.writeErr != nil && !errors.Is(r.writeErr, errFinished):
		return r.writeErr
	case errors.Is(context.Cause(ctx), errFinished):
		return nil // nobody reads on
	case ctx.Err() != nil && (!r.accounts() || !r.UntilEnd):
		return nil
	case err != nil && ctx.Err() != nil:
		return render.Errorf(render.ExitIncomplete, "the search was interrupted before it began")
	case err != nil:
		return r.explain(err)
	}
	return r.conclude(result)
}

func (r *searcher) read(ctx context.Context) (*records.Result, error) {
	history, err := r.history(ctx)
	if err != nil {
		return nil, client.Final{Err: err}
	}
	defer history.Close()
	var options []kgo.Opt
	if len(r.Partitions) == 0 {
		options = append(options, client.Ordering())
	}
	reader, err := r.conn.NewClient(options...)
	if err != nil {
		return nil, client.Final{Err: err}
	}
	defer reader.Close()

	query := r.Query
	query.Partitions, query.From, query.Registry, query.Limits.Matches = r.Partitions, r.From, r.Registry, r.Max
	if r.conn.Settings.Consumer.ReadCommitted {
		query.Isolation = records.Committed
	}
	query.OnBegin = r.begin
	query.OnProgress = func(progress records.Progress) {
		r.flush()
		r.meter.show(progress)
	}
	visit := func(record *records.Record) { // it may block, since no broker shares this process's inflaters
		if r.writeErr == nil {
			r.lines.add(ctx, record, 0)
		}
		if len(r.lines.text) >= flushBytes {
			r.flush()
		}
	}
	if r.UntilEnd {
		return history.Cluster(reader).Search(ctx, query, visit)
	}
	return history.Cluster(reader).Tail(ctx, query, visit, r.afterPass)
}

func (r *searcher) history(ctx context.Context) (*client.History, error) {
	ctx, cancel := r.conn.Bound(ctx)
	defer cancel()
	return r.conn.History(ctx)
}

func (r *searcher) flush() {
	if len(r.lines.text) == 0 {
		return
	}
	r.meter.erase()
	if err := r.lines.flush(); err != nil {
		r.writeErr = err
		r.stop(err)
	}
}

func (r *searcher) begin(parts []records.Part) error {
	starts, known := map[string]map[int32]kafka.Offset{}, true
	for _, p := range parts {
		if starts[p.Topic] == nil {
			starts[p.Topic] = map[int32]kafka.Offset{}
		}
		starts[p.Topic][p.Partition], known = p.From, known && p.Err == nil
	}
	for _, topic := range slices.Sorted(maps.Keys(starts)) {
		if len(starts) == 1 && known && r.Query.Resume == nil {
			if err := checkOffset(r.From, starts[topic], r.out); err != nil {
				return client.Final{Err: err}
			}
		}
		if r.ShowAssignments {
			announce(r.out, "assigned", topic, slices.Collect(maps.Keys(starts[topic])))
		}
	}
	return nil
}

// afterPass tells what a run that goes on will never come back to.
func (r *searcher) afterPass(result *records.Result) {
	r.flush()
	r.meter.close()
	if !result.Complete() && len(result.Rest()) == 0 {
		r.noteCaveats(result)
	}
}

// explain words why a search could not begin.
func (r *searcher) explain(err error) error {
	if final, ok := errors.AsType[client.Final](err); ok {
		return final.Err
	}
	if unfit, ok := errors.AsType[records.QueryError](err); ok {
		return render.Invalid("%w", unfit)
	}
	refused, ok := errors.AsType[*records.TopicError](err)
	switch {
	case !ok:
		return r.conn.Explain("look up the topics", err)
	case errors.Is(refused, kerr.UnknownTopicOrPartition):
		return client.NoTopic(refused.Topic)
	}
	return r.conn.Explain(fmt.Sprintf("look up topic %q", refused.Topic), refused.Err)
}
