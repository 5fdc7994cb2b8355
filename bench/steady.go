package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/test/broker"
)

const (
	aboutSteady = `Writes to three nodes of Partita with acks=all as fast as they go, at replication factor 3:
large batches to 12 partitions, and single records to 990. Fails if a write is refused, or if a
leader, a leader epoch, an in-sync set or the leader of the metadata quorum changes.

Settings are the defaults, except that retention runs every second. That should keep the data near 6 GB;
the run fails if one node holds 10 GB.`

	progressInterval = 10 * time.Second
	maxNodeBytes     = 10e9
)

// stream is the traffic to one topic. Every node leads a topic for each stream.
type stream struct {
	name string
	load.Shape
	keepBytes int // the size of a segment, and what retention leaves of a partition
}

var streams = []stream{
	{"large", load.Shape{Partitions: 4, PerRequest: 4, PerBatch: 64, RecordBytes: 1024, Connections: 1, InFlight: 5}, 16 << 20},
	{"small", load.Shape{Partitions: 330, PerRequest: 330, PerBatch: 1, RecordBytes: 1024, Connections: 1, InFlight: 5}, 1 << 20},
}

// steadyReport is the outcome of a `bench/run steady` that passed.
type steadyReport struct {
	Machine     string  `json:"machine"`
	Partitions  int     `json:"partitions"`
	Seconds     float64 `json:"seconds"`
	MBPerSecond float64 `json:"mb_per_second"`
}

// WriteText prints the machine and one sentence.
func (r steadyReport) WriteText(w io.Writer) error {
	_, err := fmt.Fprintf(w, "%s\n\n%.1f MB/s to %d partitions with three replicas for %.0f s: no leader, epoch or in-sync set changed\n",
		r.Machine, r.MBPerSecond, r.Partitions, r.Seconds)
	return err
}

func runSteady(ctx context.Context, args []string) error {
	flags := newFlags("bench/run steady", aboutSteady)
	seconds := flags.Int("seconds", 600, "how long the load lasts")
	if err := flags.parse(args); err != nil {
		return err
	}
	if *seconds < 1 || *seconds > maxSeconds {
		return fmt.Errorf("--seconds must be from 1 to %d", maxSeconds)
	}
	dir, err := flags.workDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var r steadyReport
	if r.Machine, err = host.Describe(dir); err != nil {
		return err
	}
	binary, err := broker.BuildPartita(ctx, dir)
	if err != nil {
		return err
	}
	nodes, err := broker.StartPartitaCluster(ctx, binary, broker.ClusterOptions{
		Options: broker.Options{Dir: dir, Settings: map[string]string{"log.retention.check.interval.ms": "1000"}}, Nodes: clusterSize,
	})
	if err != nil {
		return err
	}
	defer nodes.Close()
	if err := r.measure(ctx, cluster{nodes}, time.Duration(*seconds)*time.Second); err != nil {
		return fmt.Errorf("%w\n%s", err, nodes.LogTails())
	}
	return flags.print(r)
}

func (r *steadyReport) measure(ctx context.Context, c cluster, duration time.Duration) error {
	if err := c.createMarker(ctx); err != nil {
		return err
	}
	var producers []*load.Producer
	for _, node := range c.Nodes {
		for _, s := range streams {
			producer, err := s.connect(ctx, c, node)
			if err != nil {
				return err
			}
			defer producer.Close()
			producers, r.Partitions = append(producers, producer), r.Partitions+s.Partitions
		}
	}
	start, err := takeBaseline(ctx, c, r.Partitions)
	if err != nil {
		return err
	}
	group, loading := errgroup.WithContext(ctx)
	for _, producer := range producers {
		group.Go(func() error {
			_, err := producer.Fill(loading, math.MaxInt64, duration)
			return err
		})
	}
	group.Go(func() error { return start.watch(loading, duration) })
	err = group.Wait()
	work := report.Work{Seconds: time.Since(start.taken).Seconds()}
	if err := errors.Join(err, start.check(ctx)); err != nil {
		return fmt.Errorf("after %.0f s: %w", work.Seconds, err)
	}
	for _, producer := range producers {
		work.Bytes += producer.Written()
	}
	r.Seconds, r.MBPerSecond = work.Seconds, work.MBPerSecond()
	return nil
}

// connect creates the stream's topic on one leader.
func (s stream) connect(ctx context.Context, c cluster, leader *broker.Broker) (*load.Producer, error) {
	spec, keep := topicLedBy(leader.ID, fmt.Sprintf("%s-%d", s.name, leader.ID), s.Partitions), fmt.Sprint(s.keepBytes)
	spec.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "segment.bytes", Value: &keep}, {Name: "retention.bytes", Value: &keep}}
	topic, err := c.createTopic(ctx, spec)
	if err != nil {
		return nil, err
	}
	return load.NewProducer(ctx, leader.Addr, topic, s.Shape)
}

// baseline is the state of a settled cluster, which load must not change.
type baseline struct {
	controller *broker.Broker
	layout     layout
	quorum     quorumState
	taken      time.Time
}

func takeBaseline(ctx context.Context, c cluster, partitions int) (b baseline, err error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if err := c.settle(ctx, partitions); err != nil {
		return b, err
	}
	if b.controller, err = c.Controller(ctx); err != nil {
		return b, err
	}
	var quorumErr error
	b.quorum, quorumErr = readQuorum(ctx, b.controller)
	b.layout, err = readLayout(ctx, b.controller)
	b.taken = time.Now()
	return b, errors.Join(err, quorumErr)
}

func (b baseline) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	l, layoutErr := readLayout(ctx, b.controller)
	q, quorumErr := readQuorum(ctx, b.controller)
	if err := errors.Join(layoutErr, quorumErr); err != nil {
		return fmt.Errorf("ask node %d: %w", b.controller.ID, err)
	}
	return errors.Join(l.checkSame(b.layout), q.checkSame(b.quorum))
}

// checkSize prints progress, and keeps a run from filling the disk if retention falls behind.
func (b baseline) checkSize(ctx context.Context) error {
	resp, err := b.controller.Request(ctx, kmsg.NewPtrDescribeLogDirsRequest())
	if err != nil {
		return err
	}
	var size float64
	for _, topic := range resp.(*kmsg.DescribeLogDirsResponse).Dirs[0].Topics {
		for _, p := range topic.Partitions {
			size += float64(p.Size)
		}
	}
	if size > maxNodeBytes {
		return fmt.Errorf("node %d holds %.1f GB, so retention is not keeping up", b.controller.ID, size/1e9)
	}
	fmt.Fprintf(os.Stderr, "  steady for %.0f s, with %.1f GB on node %d\n", time.Since(b.taken).Seconds(), size/1e9, b.controller.ID)
	return nil
}

// watch ends a run early at the first change.
func (b baseline) watch(ctx context.Context, duration time.Duration) error {
	looks, progress, end := time.Tick(time.Second), time.Tick(progressInterval), time.After(duration)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-end:
			return nil
		case <-progress:
			if err := b.checkSize(ctx); err != nil {
				return err
			}
		case <-looks:
			if err := b.check(ctx); err != nil {
				return err
			}
		}
	}
}
