// Package failover times how soon three nodes take writes after losing one, and checks that load
// alone causes no failover.
package failover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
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

	report *report.Report
}

// Run prints what it measured even if a broker fails, since a run takes minutes.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("failover", aboutFailover)
	f, err := parseFailover(flags, args)
	if err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		f.report = &report.Report{Machine: s.Machine, Goals: goals()}
		var failures []error
		for _, c := range f.contenders {
			if err := f.measure(ctx, s, c); ctx.Err() != nil {
				return f.report.Judge(), ctx.Err()
			} else if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", c, err))
			}
		}
		return f.report.Judge(), errors.Join(failures...)
	})
}

func parseFailover(flags *rig.Flags, args []string) (*failover, error) {
	f := &failover{faults: faults}
	rows := flags.String("rows", "", "a `list` of faults (default all, but only kill for partita-10000 and kafka-2s)")
	brokers := flags.String("brokers", strings.Join(rig.Names(contenders), ","), "a `list` of the brokers to start")
	flags.IntVar(&f.rounds, "rounds", 5, "how many times Partita suffers each fault")
	flags.IntVar(&f.kafkaRounds, "kafka-rounds", 2, "the same for Kafka, whose rounds take minutes")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if f.rounds < 1 || f.kafkaRounds < 1 {
		return nil, errors.New("--rounds and --kafka-rounds must be at least 1")
	}
	var rowsErr, brokersErr error
	f.rowsNamed = *rows != ""
	if f.rowsNamed {
		f.faults, rowsErr = rig.Pick("--rows", *rows, faults)
	}
	f.contenders, brokersErr = rig.Pick("--brokers", *brokers, contenders)
	return f, errors.Join(rowsErr, brokersErr)
}

// schedule lists the faults that one cluster suffers, in order.
func (f *failover) schedule(c contender) []fault {
	round := slices.DeleteFunc(slices.Clone(f.faults), func(row fault) bool {
		return c.killOnly && !f.rowsNamed && row.name != killRow
	})
	if c.kafka {
		return slices.Repeat(round, f.kafkaRounds)
	}
	return slices.Repeat(round, f.rounds)
}

func (f *failover) measure(ctx context.Context, s *rig.Session, c contender) error {
	defer s.Clear()
	fmt.Fprintln(os.Stderr, "starting", c)
	nodes, err := s.StartCluster(ctx, c.kafka, broker.Options{Settings: c.settings})
	if err != nil {
		return err
	}
	if err := f.injectAll(ctx, c, nodes); err != nil {
		return fmt.Errorf("%w\n%s", err, nodes.LogTails())
	}
	return nil
}

func (f *failover) injectAll(ctx context.Context, c contender, nodes rig.Cluster) error {
	topic, err := nodes.CreateTopic(ctx, rig.EvenTopic("failover", c.partitions))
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
		fmt.Fprintf(os.Stderr, "  %-14s %-16s %6.2f s, after %.0f s to settle\n",
			c, row, outage.Seconds(), settling.Seconds())
		f.report.Add(report.Case{Row: row.name, Broker: c.name}, report.Time, outage.Seconds())
	}
	return nil
}

// trial is a cluster with the topic that is measured.
type trial struct {
	rig.Cluster
	topic      load.Topic
	partitions int
}

// prepare brings back the last victim, and leaves the cluster settled with a fresh record in every partition.
func (t trial) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rig.SettleTimeout)
	defer cancel()
	if err := t.Start(ctx); err != nil {
		return err
	}
	if err := t.Settle(ctx, t.partitions); err != nil {
		return err
	}
	sweep, err := load.NewSweep(ctx, t.AddrsWithout(nil), t.topic, t.partitions)
	if err != nil {
		return err
	}
	if _, err := sweep.Run(ctx); err != nil {
		return err
	}
	syscall.Sync() // what came before must not be written back on the time of the fault
	return t.Settle(ctx, t.partitions)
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
	sweep, err := load.NewSweep(ctx, t.AddrsWithout(victim), t.topic, t.partitions)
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
