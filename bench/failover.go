package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/test/broker"
)

const (
	aboutFailover = `Runs three nodes at replication factor 3, and measures the time from a fault until every
partition has acknowledged an acks=all write that was sent after it, to a surviving node.
Before each fault all replicas are in sync and every partition has its preferred leader.

The faults are:

  freeze            SIGSTOP of a node that is not the controller
  sigterm           SIGTERM of such a node
  kill              kill -9 of such a node
  kill-controller   kill -9 of the controller

The brokers are:

  partita           Partita's defaults, 1,000 partitions
  partita-10000     10,000 partitions
  kafka             the defaults of Apache Kafka ` + broker.KafkaVersion + `, 1,000 partitions
  kafka-2s          Kafka with Partita's session timeout (2 s) and heartbeat (250 ms)`

	outageTimeout = 2 * time.Minute
)

// failover is one run of the failover benchmark.
type failover struct {
	faults              []fault
	rowsNamed           bool
	contenders          []contender
	rounds, kafkaRounds int

	dir     string
	partita func() (string, error)
	outages []report.Outage
}

// runFailover prints what it measured even if a broker fails, since a run takes minutes.
func runFailover(ctx context.Context, args []string) error {
	flags := newFlags("bench/run failover", aboutFailover)
	f, err := parseFailover(flags, args)
	if err != nil {
		return err
	}
	if f.dir, err = flags.workDir(); err != nil {
		return err
	}
	defer os.RemoveAll(f.dir)
	machine, err := host.Describe(f.dir)
	if err != nil {
		return err
	}
	f.partita = sync.OnceValues(func() (string, error) { return broker.BuildPartita(ctx, f.dir) })
	var failures []error
	for _, c := range f.contenders {
		if err := f.measure(ctx, c); ctx.Err() != nil {
			failures = append(failures, ctx.Err())
			break
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c, err))
		}
	}
	return errors.Join(flags.print(report.NewFailover(machine, names(faults), names(contenders), goals(), f.outages)), errors.Join(failures...))
}

func parseFailover(flags *commonFlags, args []string) (*failover, error) {
	f := &failover{faults: faults}
	rows := flags.String("rows", "", "a `list` of faults (default all, but only kill for partita-10000 and kafka-2s)")
	brokers := flags.String("brokers", strings.Join(names(contenders), ","), "a `list` of the brokers to start")
	flags.IntVar(&f.rounds, "rounds", 5, "how many times Partita suffers each fault")
	flags.IntVar(&f.kafkaRounds, "kafka-rounds", 2, "the same for Kafka, whose rounds take minutes")
	if err := flags.parse(args); err != nil {
		return nil, err
	}
	if f.rounds < 1 || f.kafkaRounds < 1 {
		return nil, errors.New("--rounds and --kafka-rounds must be at least 1")
	}
	var rowsErr, brokersErr error
	if f.rowsNamed = *rows != ""; f.rowsNamed {
		f.faults, rowsErr = pick("--rows", *rows, faults)
	}
	f.contenders, brokersErr = pick("--brokers", *brokers, contenders)
	return f, errors.Join(rowsErr, brokersErr)
}

// schedule lists the faults that one cluster suffers, in order.
func (f *failover) schedule(c contender) []fault {
	round := slices.DeleteFunc(slices.Clone(f.faults), func(row fault) bool { return c.killOnly && !f.rowsNamed && row.name != killRow })
	if c.kafka {
		return slices.Repeat(round, f.kafkaRounds)
	}
	return slices.Repeat(round, f.rounds)
}

func (f *failover) measure(ctx context.Context, c contender) error {
	dir := filepath.Join(f.dir, "cluster")
	defer syscall.Sync() // the removal must not be written back on the next cluster's time
	defer os.RemoveAll(dir)
	fmt.Fprintln(os.Stderr, "starting", c)
	nodes, err := f.start(ctx, c, broker.ClusterOptions{Options: broker.Options{Dir: dir, Settings: c.settings}, Nodes: clusterSize})
	if err != nil {
		return err
	}
	defer nodes.Close()
	if err := f.injectAll(ctx, c, cluster{nodes}); err != nil {
		return fmt.Errorf("%w\n%s", err, nodes.LogTails())
	}
	return nil
}

func (f *failover) start(ctx context.Context, c contender, opts broker.ClusterOptions) (*broker.Cluster, error) {
	if c.kafka {
		jars, err := broker.FetchJars(ctx)
		if err != nil {
			return nil, err
		}
		return broker.StartKafkaCluster(ctx, jars, opts)
	}
	binary, err := f.partita()
	if err != nil {
		return nil, err
	}
	return broker.StartPartitaCluster(ctx, binary, opts)
}

func (f *failover) injectAll(ctx context.Context, c contender, nodes cluster) error {
	if err := nodes.createMarker(ctx); err != nil {
		return err
	}
	topic, err := nodes.createTopic(ctx, evenTopic("failover", c.partitions))
	if err != nil {
		return err
	}
	t := trial{nodes, topic, c.partitions}
	for turn, row := range f.schedule(c) {
		began := time.Now()
		if err := t.prepare(ctx); err != nil {
			return fmt.Errorf("before %s: %w", row, err)
		}
		settling := time.Since(began)
		outage, err := t.suffer(ctx, row, turn)
		if err != nil {
			return fmt.Errorf("%s: %w", row, err)
		}
		fmt.Fprintf(os.Stderr, "  %-14s %-16s %6.2f s, after %.0f s to settle\n", c, row, outage.Seconds(), settling.Seconds())
		f.outages = append(f.outages, report.Outage{Case: report.Case{Row: row.name, Broker: c.name}, Seconds: outage.Seconds()})
	}
	return nil
}

// trial is a cluster with the topic that is measured.
type trial struct {
	cluster
	topic      load.Topic
	partitions int
}

// prepare brings back the last victim, and leaves the cluster settled with a fresh record in every partition.
func (t trial) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if err := t.Start(ctx); err != nil {
		return err
	}
	if err := t.settle(ctx, t.partitions); err != nil {
		return err
	}
	sweep, err := load.NewSweep(ctx, t.addrsWithout(nil), t.topic, t.partitions)
	if err != nil {
		return err
	}
	if _, err := sweep.Run(ctx); err != nil {
		return err
	}
	syscall.Sync() // what came before must not be written back on the time of the fault
	return t.settle(ctx, t.partitions)
}

// suffer injects a fault and returns how long the outage lasted.
func (t trial) suffer(ctx context.Context, row fault, turn int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, outageTimeout)
	defer cancel()
	victim, err := t.Controller(ctx)
	if err != nil {
		return 0, err
	}
	if !row.controller {
		others := slices.DeleteFunc(slices.Clone(t.Nodes), func(node *broker.Broker) bool { return node == victim })
		victim = others[turn%len(others)]
	}
	sweep, err := load.NewSweep(ctx, t.addrsWithout(victim), t.topic, t.partitions)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	end, err := row.inject(victim)
	if err != nil {
		return 0, err
	}
	recovered, err := sweep.Run(ctx)
	return recovered.Sub(start), errors.Join(err, end())
}
