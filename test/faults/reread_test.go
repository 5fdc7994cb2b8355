//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	rereadPause = 200 * time.Millisecond
	// rereadLimit is how long one visit to the past may take. A fault may keep it from getting anything.
	rereadLimit = 2 * time.Second
)

// reread goes back again and again to an offset that its leader has let go of, and then finds a record by its time.
func (l *load) reread(ctx context.Context) {
	client := l.connect(kgo.FetchMaxWait(250*time.Millisecond), kgo.FetchMaxPartitionBytes(8<<10),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{}))
	defer client.Close()
	for sleep(ctx, rereadPause) {
		visit, cancel := context.WithTimeout(ctx, rereadLimit)
		p := partition{[]string{steadyTopic, movingTopic}[rand.IntN(2)], rand.Int32N(topicPartitions)}
		l.fail(l.rereadOnce(visit, client, p))
		cancel()
	}
}

// rereadOnce returns only wrong answers. Faults may well keep it from getting any.
func (l *load) rereadOnce(ctx context.Context, client *kgo.Client, p partition) error {
	admin := kadm.NewClient(client)
	starts, _ := byPartition(admin.ListLocalLogStartOffsets(ctx, p.topic))
	if starts[p] <= 0 {
		return nil
	}
	from := rand.Int64N(starts[p])
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: {p.number: kgo.NoResetOffset().At(from)}})
	fetches := client.PollFetches(ctx)
	client.RemoveConsumePartitions(map[string][]int32{p.topic: {p.number}})
	fetches.EachError(l.noteFetchError)
	if err := fetches.Err(); errors.Is(err, kerr.OffsetOutOfRange) {
		return fmt.Errorf("the offloaded offset %d of %v: %w", from, p, err)
	}
	records := fetches.Records()
	if len(records) == 0 {
		return nil
	}
	var seen []sighting
	for i, r := range records {
		id, err := identify(r.Value)
		if err != nil || r.Offset != from+int64(i) {
			return errors.Join(err, fmt.Errorf("a reader of %v got offset %d for %d", p, r.Offset, from+int64(i)))
		}
		seen = append(seen, sighting{id, p, r.Offset})
	}
	l.mu.Lock()
	l.history.reread = append(l.history.reread, seen...)
	l.mu.Unlock()

	// Two producers' times need not rise with the offsets, so an earlier record may be the answer.
	wanted := records[0].Timestamp.UnixMilli()
	listed, _ := admin.ListOffsetsAfterMilli(ctx, wanted, p.topic)
	if got, ok := listed.Lookup(p.topic, p.number); ok && got.Err == nil &&
		(got.Offset > from || got.Timestamp < wanted) {
		return fmt.Errorf("offset %d of %v has the time %d, for which a look-up gave %+v", from, p, wanted, got)
	}
	return nil
}

// rereadsAgain returns a check that passes once an offloaded record has been read from now on.
func (l *load) rereadsAgain() func() error {
	count := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.history.reread)
	}
	before := count()
	return func() error { return unless(count() > before, "none has been read") }
}

// reread starts read_committed readers from the start, which must get what the live one got.
func (g *ledger) reread(ctx context.Context) {
	for sleep(ctx, rereadLimit) {
		again := newReading()
		visit, cancel := context.WithTimeout(ctx, rereadLimit)
		g.read(visit, again)
		cancel()
		g.load.fail(g.agreesWithLive(again))
	}
}

func (g *ledger) agreesWithLive(again reading) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	live := g.history.live
	for p := range again.reached {
		both := min(again.reached[p], live.reached[p])
		below := func(r reading) []entry {
			return slices.DeleteFunc(slices.Clone(r.entries[p]), func(e entry) bool { return e.offset >= both })
		}
		if got, want := below(again), below(live); !slices.Equal(got, want) {
			return fmt.Errorf("below offset %d of %v a later reader got\n%v\nand the live one\n%v", both, p, got, want)
		}
	}
	return nil
}
