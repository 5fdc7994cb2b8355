package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/client"
)

// pollRecords bounds what is written at once, and so how long a rebalance waits for the output.
const pollRecords = 1000

// print polls and prints, and returns why it stopped.
func (r *run) print(ctx context.Context) error {
	p := newPrinter(r)
	poll := r.pollGroup
	if r.ordering != nil {
		poll = r.ordering.poll
		defer r.ordering.history.Close()
	}
	for {
		records, problems, err := poll(ctx)
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		if err := p.write(ctx, records); err != nil {
			return err
		}
		r.reader.AllowRebalance()
		for _, problem := range problems {
			if err := r.judge(ctx, problem); err != nil {
				return err
			}
		}
	}
}

func (r *run) pollGroup(ctx context.Context) ([]*kgo.Record, []kgo.FetchError, error) {
	r.pollBegan.Store(new(time.Now()))
	defer r.pollBegan.Store(nil)
	fetches := r.reader.PollRecords(ctx, pollRecords)
	return fetches.Records(), fetches.Errors(), nil
}

type printer struct {
	*run
	printed int64
	*lines
}

func newPrinter(r *run) printer { return printer{run: r, lines: newLines(r.Options, r.out)} }

func (p *printer) full() bool { return p.Max > 0 && p.printed == p.Max }

// write prints the records that belong to the run, and only then lets them be committed.
func (p *printer) write(ctx context.Context, records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	last := map[int32]*kgo.Record{} // the last printed of each partition
	next := map[int32]kafka.Offset{}
	for _, record := range records {
		if p.full() {
			break
		}
		next[record.Partition] = kafka.Offset(record.Offset + 1)
		if !p.progress.wants(record.Partition, kafka.Offset(record.Offset)) {
			continue
		}
		if p.Group != "" {
			last[record.Partition] = record
		}
		if !record.Attrs.IsControl() {
			p.addFetched(ctx, record, 0)
			p.printed++
		}
	}
	if err := p.flush(); err != nil {
		return err
	}
	if p.commits() {
		for _, record := range last {
			p.reader.MarkCommitRecords(record)
		}
	}
	for partition, offset := range next {
		p.progress.advance(partition, offset)
	}
	if p.full() {
		return errFinished
	}
	return nil
}

// rejoinable are the ways of losing a place in a group that joining again mends.
var rejoinable = []*kerr.Error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress}

// judge returns the error that should end the run, if the client cannot get
// past the problem by itself. How long an outage may last is for watchCluster to say.
func (r *run) judge(ctx context.Context, problem kgo.FetchError) error {
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](problem.Err); ok {
		r.out.Note("the broker has lost records of partition %d; going on from offset %d instead of %d",
			loss.Partition, loss.ResetTo, loss.ConsumedTo)
		return nil
	}
	code, _ := errors.AsType[*kerr.Error](problem.Err)
	if client.Passes(problem.Err) || slices.Contains(rejoinable, code) {
		return nil
	}
	if _, ok := errors.AsType[*kgo.ErrGroupSession](problem.Err); ok {
		if r.conn.IsShareGroup(ctx, r.Group) {
			return fmt.Errorf("group %q is a share group; pass it to --share-group", r.Group)
		}
		return r.conn.Explain(fmt.Sprintf("consume in group %q", r.Group), problem.Err)
	}
	return r.conn.Explain(fmt.Sprintf("read topic %q, partition %d", r.Topic, problem.Partition), problem.Err)
}
