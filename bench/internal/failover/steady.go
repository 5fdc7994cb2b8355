package failover

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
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
	{
		"large", load.Shape{Partitions: 4, PerRequest: 4, PerBatch: 64, RecordBytes: 1024, Connections: 1, InFlight: 5},
		16 << 20,
	},
	{
		"small",
		load.Shape{Partitions: 330, PerRequest: 330, PerBatch: 1, RecordBytes: 1024, Connections: 1, InFlight: 5},
		1 << 20,
	},
}

// steadyReport is the outcome of a `bench/run steady` that passed.
type steadyReport struct {
	Machine     string  `json:"machine"`
	Partitions  int     `json:"partitions"`
	Seconds     float64 `json:"seconds"`
	MBPerSecond float64 `json:"mb_per_second"`
}

// Tables has one line.
func (r steadyReport) Tables() []report.Table {
	return []report.Table{{
		Title:  "No leader, epoch or in-sync set changed",
		Header: []string{"Partitions with three replicas", "Seconds", "MB/s"},
		Rows:   [][]string{{fmt.Sprint(r.Partitions), report.Number(r.Seconds), report.Number(r.MBPerSecond)}},
	}}
}

// RunSteady loads a cluster and watches its leaders.
func RunSteady(ctx context.Context, args []string) error {
	flags := rig.NewFlags("steady", aboutSteady)
	seconds := flags.Int("seconds", 600, "how long the load lasts")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *seconds < 1 || *seconds > rig.MaxSeconds {
		return fmt.Errorf("--seconds must be from 1 to %d", rig.MaxSeconds)
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		nodes, err := s.StartCluster(ctx, false, broker.Options{
			Settings: map[string]string{"log.retention.check.interval.ms": "1000"},
		})
		if err != nil {
			return nil, err
		}
		r := steadyReport{Machine: s.Machine}
		if err := r.measure(ctx, nodes, time.Duration(*seconds)*time.Second); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, nodes.LogTails())
		}
		return r, nil
	})
}

func (r *steadyReport) measure(ctx context.Context, c rig.Cluster, duration time.Duration) error {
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
	r.Seconds = time.Since(start.taken).Seconds()
	if err := errors.Join(err, start.check(ctx)); err != nil {
		return fmt.Errorf("after %.0f s: %w", r.Seconds, err)
	}
	for _, producer := range producers {
		r.MBPerSecond += float64(producer.Written()) / 1e6 / r.Seconds
	}
	return nil
}

// connect creates the stream's topic on one leader.
func (s stream) connect(ctx context.Context, c rig.Cluster, leader *broker.Broker) (*load.Producer, error) {
	spec := rig.PlacedTopic(fmt.Sprintf("%s-%d", s.name, leader.ID), s.Partitions, func(int) int32 { return leader.ID })
	keep := fmt.Sprint(s.keepBytes)
	spec.Configs = []kmsg.CreateTopicsRequestTopicConfig{
		{Name: "segment.bytes", Value: &keep}, {Name: "retention.bytes", Value: &keep},
	}
	topic, err := c.CreateTopic(ctx, spec)
	if err != nil {
		return nil, err
	}
	return load.NewProducer(ctx, load.At(leader.Addr), topic, s.Shape)
}

// baseline is the state of a settled cluster, which load must not change.
type baseline struct {
	controller *broker.Broker
	layout     rig.Layout
	quorum     quorumState
	taken      time.Time
}

func takeBaseline(ctx context.Context, c rig.Cluster, partitions int) (b baseline, err error) {
	ctx, cancel := context.WithTimeout(ctx, rig.SettleTimeout)
	defer cancel()
	if err := c.Settle(ctx, partitions); err != nil {
		return b, err
	}
	b.controller, err = c.Controller(ctx)
	if err != nil {
		return b, err
	}
	var quorumErr error
	b.quorum, quorumErr = readQuorum(ctx, b.controller)
	b.layout, err = rig.ReadLayout(ctx, b.controller)
	b.taken = time.Now()
	return b, errors.Join(err, quorumErr)
}

func (b baseline) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rig.AdminTimeout)
	defer cancel()
	l, layoutErr := rig.ReadLayout(ctx, b.controller)
	q, quorumErr := readQuorum(ctx, b.controller)
	if err := errors.Join(layoutErr, quorumErr); err != nil {
		return fmt.Errorf("ask node %d: %w", b.controller.ID, err)
	}
	return errors.Join(l.CheckSame(b.layout), q.checkSame(b.quorum))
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
	fmt.Fprintf(os.Stderr, "  steady for %.0f s, with %.1f GB on node %d\n",
		time.Since(b.taken).Seconds(), size/1e9, b.controller.ID)
	return nil
}

// watch ends a run early at the first change.
func (b baseline) watch(ctx context.Context, duration time.Duration) error {
	looks := time.Tick(time.Second)
	progress := time.Tick(progressInterval)
	end := time.After(duration)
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
