package consumer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/keyorder"
	"github.com/partita-log/partita/internal/tools/position"
)

const (
	// steerInterval spaces out the changes to what is fetched, each of which costs the fetches under way.
	steerInterval = 100 * time.Millisecond
	// askInterval spaces out the questions about the topic's steps, while a reader is at the end of a busy topic.
	askInterval = 20 * time.Millisecond
	// stallInterval is how long an awaited partition may give nothing before a gap is suspected.
	stallInterval = time.Second
)

// ordering chooses what a run without a group fetches and prints, so that a resized topic's keys come in order.
// It keeps no record: one that has come too early is dropped, and fetched again later. It belongs to the printer.
type ordering struct {
	*run
	history *client.History

	steps   keyorder.Steps
	askedAt time.Time
	// judged has, for each partition, an offset that its log had reached before the steps were asked for.
	judged map[int32]kafka.Offset
	next   map[int32]kafka.Offset

	fetching  map[int32]bool // false once a record has been dropped, until the partition is taken from the client
	steeredAt time.Time

	awaited      map[int32]kafka.Offset // the next offsets of the awaited partitions, as they have been
	awaitedSince time.Time
	noted        bool
}

// newOrdering follows the run's survey.
func newOrdering(ctx context.Context, r *run) (*ordering, error) {
	history, err := r.conn.History(ctx)
	if err != nil {
		return nil, err
	}
	o := &ordering{
		run: r, history: history, next: maps.Clone(r.starts),
		judged: map[int32]kafka.Offset{}, fetching: map[int32]bool{},
	}
	for partition, marks := range r.landmarks {
		o.judged[partition] = marks.HighWatermark
	}
	return o, o.ask(ctx)
}

func (o *ordering) ask(ctx context.Context) (err error) {
	clock.Sleep(ctx, askInterval-time.Since(o.askedAt))
	o.askedAt = time.Now()
	o.steps, err = o.history.Steps(ctx, o.Topic)
	return err
}

func (o *ordering) cursor(partition int32) keyorder.Cursor {
	_, chosen := o.starts[partition]
	switch {
	case !chosen && !o.takesNewPartitions(), o.steps.Dropped(partition, int(o.shown.Load())):
		return keyorder.Cursor{}
	case o.UntilEnd:
		return keyorder.Cursor{Next: o.next[partition], End: o.landmarks[partition].End}
	}
	return keyorder.Cursor{Next: o.next[partition], End: keyorder.Endless}
}

// poll returns the next records that may be printed, which the caller does before it polls again.
func (o *ordering) poll(ctx context.Context) ([]*kgo.Record, []kgo.FetchError, error) {
	if time.Since(o.steeredAt) >= steerInterval {
		if err := o.steer(ctx); err != nil {
			return nil, nil, err
		}
	}
	brief, cancel := context.WithTimeout(ctx, steerInterval)
	defer cancel()
	fetches := o.reader.PollRecords(brief, pollRecords)
	problems := slices.DeleteFunc(fetches.Errors(), func(problem kgo.FetchError) bool {
		return problem.Topic == "" && problem.Err == brief.Err() //nolint:errorlint // the client returns it as it is
	})
	if err := o.catchUp(ctx, fetches); err != nil {
		return nil, nil, err
	}
	return o.admit(fetches.Records()), problems, nil
}

// catchUp asks for the steps again if some record is newer than they are. A resize may have begun in between.
func (o *ordering) catchUp(ctx context.Context, fetches kgo.Fetches) error {
	stale := false
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		if end := kafka.Offset(p.Records[len(p.Records)-1].Offset + 1); end > o.judged[p.Partition] {
			stale = true
			o.judged[p.Partition] = max(end, kafka.Offset(p.HighWatermark))
		}
	})
	if !stale {
		return nil
	}
	return o.ask(ctx)
}

func (o *ordering) admit(records []*kgo.Record) []*kgo.Record {
	plan := o.steps.Plan(o.cursor)
	return slices.DeleteFunc(records, func(record *kgo.Record) bool {
		partition, offset := record.Partition, kafka.Offset(record.Offset)
		switch {
		case !o.fetching[partition]:
			return true
		case offset >= plan.Limit(partition):
			o.fetching[partition] = false
			o.next[partition] = offset
			return true
		}
		o.next[partition] = offset + 1
		return false
	})
}

// steer has the client fetch just the partitions that stand at no closed gate.
func (o *ordering) steer(ctx context.Context) error {
	o.steeredAt = time.Now()
	plan := o.steps.Plan(o.cursor)
	if err := o.checkAwaited(ctx, plan); err != nil {
		return err
	}
	shown := int32(o.shown.Load())
	for partition := int32(0); partition < shown && o.takesNewPartitions(); partition++ {
		if _, known := o.next[partition]; !known {
			o.next[partition] = 0
		}
	}
	var removed []int32
	added := map[int32]kgo.Offset{}
	for partition, next := range o.next {
		wanted := next < plan.Limit(partition) && !o.steps.Dropped(partition, int(shown))
		sound, held := o.fetching[partition]
		if held && (!sound || !wanted) {
			removed = append(removed, partition)
			delete(o.fetching, partition)
			o.progress.advance(partition, next)
		}
		if wanted && !sound {
			added[partition] = kgo.NewOffset().At(int64(next))
			o.fetching[partition] = true
		}
	}
	if len(removed) > 0 {
		o.reader.RemoveConsumePartitions(map[string][]int32{o.Topic: removed})
	}
	if len(added) > 0 {
		o.reader.AddConsumePartitions(map[string]map[int32]kgo.Offset{o.Topic: added})
	}
	return nil
}

// checkAwaited looks for what fetching alone would never show, once the awaited partitions have stood still
// for a while: that a barrier has been sealed, or that no record is left below it.
func (o *ordering) checkAwaited(ctx context.Context, plan keyorder.Plan) error {
	awaited := map[int32]kafka.Offset{}
	unsealed := false
	for partition, due := range plan.Awaited {
		awaited[partition] = o.next[partition]
		unsealed = unsealed || due == keyorder.Endless
	}
	if unsealed && time.Since(o.askedAt) >= stallInterval/2 {
		if err := o.ask(ctx); err != nil {
			return err
		}
	}
	if len(awaited) == 0 || !maps.Equal(awaited, o.awaited) {
		o.awaited, o.awaitedSince = awaited, time.Now()
		return nil
	}
	if time.Since(o.awaitedSince) < stallInterval {
		return nil
	}
	if unsealed && !o.noted && len(plan.Limits) > 0 {
		o.noted = true
		o.out.Note("%s is being resized, and partition %s is waiting for older records",
			o.Topic, words.Ranges(slices.Collect(maps.Keys(plan.Limits))))
	}
	o.skipAwaitedGaps(ctx, plan)
	o.awaitedSince = time.Now()
	return o.ask(ctx)
}

// skipAwaitedGaps gives up at any error: how long an outage may last is for watchCluster to say.
func (o *ordering) skipAwaitedGaps(ctx context.Context, plan keyorder.Plan) {
	ctx, cancel := o.conn.Bound(ctx)
	defer cancel()
	topic, err := o.conn.Topic(ctx, o.Topic)
	if err != nil {
		return
	}
	landmarks, err := o.conn.Landmarks(ctx, o.Topic, shownOf(topic, plan.Awaited), position.Position{})
	if err != nil {
		return
	}
	for partition, marks := range landmarks {
		if due := plan.Awaited[partition]; due != keyorder.Endless {
			next, _ := o.conn.SkipGaps(ctx, topic, partition, max(o.next[partition], marks.Start), min(due, marks.End))
			o.next[partition] = next
		}
	}
}
