package latency

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	aboutIsolation = `Measures end-to-end latency on one Partita node as bench/run latency does: alone, beside a
consumer that reads a backlog from disk as fast as it can, and beside 24 consumers that take
40 KB a second each of a large reply. Only the node's own files are dropped from the page cache.
Fails if a neighbour adds more than 50 ms to p99.`

	// StallMillis is the most that a neighbour may add to p99.
	StallMillis = 50
	// slowConsumers have a connection for each partition.
	slowConsumers = 2
	sipPause      = 100 * time.Millisecond
)

var (
	backlogShape = load.Shape{
		Partitions: 12, PerRequest: 6, PerBatch: 64, RecordBytes: 1024, Connections: 2, InFlight: 5,
	}
	fromDisk = report.Metric{Name: "Read from disk", Unit: "MB/s", HigherIsBetter: true}
)

// neighbour works beside the probe until its context ends.
type neighbour struct {
	name, label string
	work        func(*backlog, context.Context) error
	readsDisk   bool
}

var neighbours = []neighbour{
	{"alone", "Alone", func(*backlog, context.Context) error { return nil }, false},
	{"catch-up", "Beside a consumer that catches up from disk", (*backlog).catchUp, true},
	{"slow", "Beside slow consumers", (*backlog).dawdle, false},
}

// isolation has a row for each neighbour.
type isolation struct {
	report.Report
	broker string
}

// RunIsolation checks that no consumer stalls the others.
func RunIsolation(ctx context.Context, args []string) error {
	flags := rig.NewFlags("isolation", aboutIsolation)
	rounds := 3
	duration := 3 * time.Second
	mebibytes := 1024
	rate := RateFlag(flags)
	flags.Rounds(&rounds)
	flags.Seconds(&duration, "seconds", 0.1, "for how many `seconds` a row is measured in each round")
	flags.Count(&mebibytes, "backlog", 1<<20, "the size of the backlog, in `MiB`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		targets, err := s.Deploy(ctx, []rig.Mode{rig.Partita}, false)
		if err != nil {
			return nil, err
		}
		b := &backlog{Target: targets[0]}
		if err := b.fill(ctx, int64(mebibytes)<<20); err != nil {
			return nil, b.Blame(err)
		}
		result := &isolation{report.Report{Machine: s.Machine}, b.Name}
		for n := range rig.Alternate(rounds, neighbours) {
			if err := result.measure(ctx, b, n, *rate, duration); err != nil {
				return nil, b.Blame(fmt.Errorf("%s: %w", n.name, err))
			}
		}
		var stalls error
		for _, n := range neighbours {
			stalls = errors.Join(stalls, result.check(n))
		}
		return result, stalls
	})
}

func (i *isolation) caseOf(n neighbour) report.Case {
	return report.Case{Row: n.name, Broker: i.broker}
}

func (i *isolation) measure(ctx context.Context, b *backlog, n neighbour, rate int, duration time.Duration) error {
	before, err := host.DiskReadBytes(b.Node().Pid())
	if err != nil {
		return err
	}
	beside, stop := context.WithCancel(ctx)
	var working errgroup.Group
	working.Go(func() error { return n.work(b, beside) })
	start := time.Now()
	latencies, err := Probe(ctx, b.Target, rate, duration)
	elapsed := time.Since(start)
	after, readErr := host.DiskReadBytes(b.Node().Pid())
	stop()
	if err := errors.Join(err, readErr, working.Wait()); err != nil {
		return err
	}
	if n.readsDisk && after == before {
		return errors.New("nothing came from disk; give --dir a directory that is on one")
	}
	c := i.caseOf(n)
	i.Add(c, median, report.Percentile(latencies, 50))
	rig.Record(&i.Report, c, report.P99, report.Percentile(latencies, 99))
	i.Add(c, longest, report.Percentile(latencies, 100))
	i.Add(c, fromDisk, float64(after-before)/1e6/elapsed.Seconds())
	return nil
}

func (i *isolation) check(n neighbour) error {
	added := i.Summary(i.caseOf(n), report.P99).Median - i.Summary(i.caseOf(neighbours[0]), report.P99).Median
	if added > StallMillis {
		return fmt.Errorf("%s adds %.0f ms to p99, over the limit of %d ms", n.name, added, StallMillis)
	}
	return nil
}

// Tables has a line for each neighbour.
func (i *isolation) Tables() []report.Table {
	metrics := []report.Metric{median, report.P99, longest, fromDisk}
	t := report.Table{Title: "End-to-end latency", Header: []string{""}}
	for _, metric := range metrics {
		t.Header = append(t.Header, metric.Name)
	}
	t.Header = append(t.Header, fmt.Sprintf("p99 within %d ms", StallMillis))
	for _, n := range neighbours {
		line := []string{n.label}
		for _, metric := range metrics {
			line = append(line, i.Summary(i.caseOf(n), metric).In(metric.Unit))
		}
		t.Rows = append(t.Rows, append(line, report.Verdict(i.check(n) == nil)))
	}
	t.Rows[0][len(t.Header)-1] = ""
	return []report.Table{t}
}

// backlog is a topic that was written long ago.
type backlog struct {
	*rig.Target
	topic  *rig.Topic
	source *load.Producer
}

func (b *backlog) fill(ctx context.Context, volume int64) (err error) {
	b.topic, err = b.CreateTopic(ctx, backlogShape)
	if err != nil {
		return err
	}
	b.source, err = load.NewProducer(ctx, b.Endpoint(), b.topic.Topic, backlogShape)
	if err != nil {
		return err
	}
	defer b.source.Close()
	_, err = b.source.Fill(ctx, volume, rig.AdminTimeout)
	syscall.Sync() // only clean pages can be dropped
	return err
}

// catchUp ends each reading, so that all that it fetched is checked.
func (b *backlog) catchUp(ctx context.Context) error {
	reading := context.WithoutCancel(ctx)
	consumer, err := load.NewConsumer(reading, b.Endpoint(), b.topic.Topic, b.source, backlogShape.Connections)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for err == nil && ctx.Err() == nil {
		err = host.Evict(b.Node().DataDir)
		if err == nil {
			err = consumer.Verify(reading)
		}
	}
	return err
}

func (b *backlog) dawdle(ctx context.Context) error {
	var all errgroup.Group
	for range slowConsumers {
		all.Go(func() error {
			consumer, err := load.NewConsumer(ctx, b.Endpoint(), b.topic.Topic, b.source, backlogShape.Partitions)
			if err != nil {
				return err
			}
			defer consumer.Close()
			return consumer.Dawdle(ctx, sipPause)
		})
	}
	return all.Wait()
}
