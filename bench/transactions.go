package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/test/broker"
)

const aboutTransactions = `Starts Partita and Apache Kafka ` + broker.KafkaVersion + ` in turn. Each franz-go producer commits one
transaction after another, of a 1 KiB record in each of four partitions. All is read
back with read_committed. The brokers are:

  partita          Partita's defaults: every step is synced
  partita-nosync   log.sync=false
  kafka            Kafka's defaults: nothing is synced
  kafka-eager      add.partitions.to.txn.retry.backoff.ms=1, so that a transaction
                   which has to wait for the one before it does not lose 20 ms`

var (
	commitProducers = []int{1, 16}
	commitServers   = []server{
		{settings: map[string]string{"log.sync": "false"}, modes: []mode{{name: "partita-nosync"}}},
		{kafka: true, modes: []mode{{name: "kafka"}}},
		{kafka: true, settings: map[string]string{"add.partitions.to.txn.retry.backoff.ms": "1"}, modes: []mode{{name: "kafka-eager"}}},
		{modes: []mode{{name: "partita"}}},
	}
	commitPairs = []report.Pair{
		{Broker: "partita-nosync", Baseline: "kafka"},
		{Broker: "partita-nosync", Baseline: "kafka-eager"},
		{Broker: "partita", Baseline: "kafka"},
	}
)

func commitRow(producers int) string { return fmt.Sprint("producers-", producers) }

func runTransactions(ctx context.Context, args []string) error {
	flags, b := newFlags("bench/run transactions", aboutTransactions), &benchmark{servers: slices.Clone(commitServers)}
	flags.DurationVar(&b.duration, "duration", 3*time.Second, "how long a row is measured in each round")
	flags.DurationVar(&b.warmup, "warmup", 20*time.Second, "how long Kafka commits before it is measured; Partita gets at most 1s")
	flags.IntVar(&b.rounds, "rounds", 3, "how many times each broker is started and measured")
	err := flags.parse(args)
	if err != nil {
		return err
	}
	if b.rounds < 1 || b.duration <= 0 || b.warmup <= 0 {
		return errors.New("--rounds, --duration and --warmup must be above 0")
	}
	if b.dir, err = flags.workDir(); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	machine, err := host.Describe(b.dir)
	if err != nil {
		return err
	}
	b.partita = sync.OnceValues(func() (string, error) { return broker.BuildPartita(ctx, b.dir) })
	rates := map[report.Case][]float64{}
	for round := range b.rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, b.rounds)
		for _, s := range b.servers {
			if err := b.measureCommits(ctx, s, rates); err != nil {
				return fmt.Errorf("measure %s: %w", s.modes[0].name, err)
			}
		}
		slices.Reverse(b.servers) // so that a drift in the machine's speed favours nobody
	}
	var rows []string
	for _, producers := range commitProducers {
		rows = append(rows, commitRow(producers))
	}
	return flags.print(report.NewCommits(machine, rows, modeNames(commitServers), commitPairs, rates))
}

// measureCommits starts a broker, and adds one round of each row to rates.
func (b *benchmark) measureCommits(ctx context.Context, s server, rates map[report.Case][]float64) error {
	dir := filepath.Join(b.dir, "broker")
	defer os.RemoveAll(dir)
	process, err := b.start(ctx, s, broker.Options{Dir: dir, Settings: s.settings})
	if err != nil {
		return err
	}
	defer process.Close()
	warmup := b.warmup
	if !s.kafka {
		warmup = min(warmup, partitaWarmup)
	}
	if _, err := commitRate(ctx, process.Addr, slices.Max(commitProducers), warmup); err != nil {
		return fmt.Errorf("%w\n%s", err, process.LogTail())
	}
	for _, producers := range commitProducers {
		rate, err := commitRate(ctx, process.Addr, producers, b.duration)
		if err != nil {
			return fmt.Errorf("%w\n%s", err, process.LogTail())
		}
		c := report.Case{Row: commitRow(producers), Broker: s.modes[0].name}
		fmt.Fprintf(os.Stderr, "  %-16s %-14s %8.0f commits/s\n", c.Broker, c.Row, rate)
		rates[c] = append(rates[c], rate)
	}
	return nil
}
