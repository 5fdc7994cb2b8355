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
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/test/broker"
)

const (
	aboutThroughput = `Starts Partita and Apache Kafka ` + broker.KafkaVersion + ` in turn, drives both with the same client and
checks what they stored. Throughput counts record values. The brokers are:

  partita          Partita's defaults: a write is synced before it is acknowledged
  partita-nosync   log.sync=false
  kafka            Kafka's defaults: nothing is synced
  kafka-flush      flush.messages=1, in the produce rows only

See also the --help of bench/run partitions, bench/run failover, bench/run steady and
bench/run transactions.`

	maxSeconds = 3600
	// partitaWarmup is enough to grow Partita's heap and pools. It has no compiler to wait for.
	partitaWarmup = time.Second
)

// benchmark is one run of the throughput comparison.
type benchmark struct {
	workloads        []workload
	servers          []server
	rounds           int
	duration, warmup time.Duration
	running          target // has an address if the user brought a broker

	dir     string
	partita func() (string, error)
	samples []report.Sample
}

func runThroughput(ctx context.Context, args []string) error {
	flags := newFlags("bench/run", aboutThroughput)
	b, err := parseBenchmark(flags, args)
	if err != nil {
		return err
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
	for round := range b.rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, b.rounds)
		if err := b.round(ctx); err != nil {
			return err
		}
		slices.Reverse(b.servers) // so that a drift in the machine's speed favours nobody
	}
	return flags.print(report.New(machine, rowNames(b.workloads), pairs, b.samples))
}

func parseBenchmark(flags *commonFlags, args []string) (*benchmark, error) {
	b := new(benchmark)
	everyBroker := strings.Join(modeNames(servers), ",")
	rows := flags.String("rows", "", "a `regexp` that selects from "+strings.Join(rowNames(workloads), ", "))
	brokers := flags.String("brokers", everyBroker, "a `list` of the brokers to start")
	seconds := flags.Float64("seconds", 3, "how long a produce row is measured in each round; a consume row takes half")
	warmup := flags.Float64("warmup", 6, "`seconds` of unmeasured writing to Kafka before each workload; Partita gets at most 1")
	flags.IntVar(&b.rounds, "rounds", 3, "how many times each broker is started and measured")
	flags.StringVar(&b.running.addr, "addr", "", "start no broker, and drive the one at `host:port`, for instance to profile it")
	flags.IntVar(&b.running.pid, "pid", 0, "the process behind --addr, to report its CPU time")
	if err := flags.parse(args); err != nil {
		return nil, err
	}
	switch {
	case b.rounds < 1:
		return nil, errors.New("--rounds must be at least 1")
	case !(*seconds >= 0.1 && *seconds <= maxSeconds):
		return nil, fmt.Errorf("--seconds must be from 0.1 to %d", maxSeconds)
	case !(*warmup >= 0 && *warmup <= maxSeconds):
		return nil, fmt.Errorf("--warmup must be from 0 to %d", maxSeconds)
	case b.running.addr == "" && b.running.pid != 0:
		return nil, errors.New("--pid needs --addr")
	case b.running.addr != "" && *brokers != everyBroker:
		return nil, errors.New("--addr starts no broker, so leave out --brokers")
	}
	b.duration, b.warmup = time.Duration(*seconds*float64(time.Second)), time.Duration(*warmup*float64(time.Second))
	var rowsErr, brokersErr error
	b.workloads, rowsErr = selectRows(*rows)
	b.servers, brokersErr = selectBrokers(*brokers)
	return b, errors.Join(rowsErr, brokersErr)
}

func (b *benchmark) round(ctx context.Context) error {
	if b.running.addr != "" {
		return b.drive(ctx, b.running, []mode{{name: "running"}}, b.warmup)
	}
	for _, s := range b.servers {
		if err := b.startAndDrive(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (b *benchmark) startAndDrive(ctx context.Context, s server) error {
	dir := filepath.Join(b.dir, "broker")
	process, err := b.start(ctx, s, broker.Options{Dir: dir, Settings: s.settings})
	if err != nil {
		return err
	}
	defer process.Close()
	warmup := b.warmup
	if !s.kafka {
		warmup = min(warmup, partitaWarmup)
	}
	if err := b.drive(ctx, target{process.Addr, process.Pid(), process.DataDir}, s.modes, warmup); err != nil {
		return fmt.Errorf("%w\n%s", err, process.LogTail())
	}
	process.Kill()
	defer syscall.Sync()
	return os.RemoveAll(dir)
}

func (b *benchmark) start(ctx context.Context, s server, opts broker.Options) (*broker.Broker, error) {
	if s.kafka {
		jars, err := broker.FetchJars(ctx)
		if err != nil {
			return nil, err
		}
		return broker.StartKafka(ctx, jars, opts)
	}
	binary, err := b.partita()
	if err != nil {
		return nil, err
	}
	return broker.StartPartita(ctx, binary, opts)
}

// drive measures every workload in every mode, after a warm-up in the first.
func (b *benchmark) drive(ctx context.Context, t target, modes []mode, warmup time.Duration) error {
	for _, w := range b.workloads {
		if _, err := t.measure(ctx, w, modes[0], warmup); err != nil {
			return fmt.Errorf("warm up %s for workload %s: %w", modes[0].name, w.name, err)
		}
		for _, m := range modes {
			samples, err := t.measure(ctx, w, m, b.duration)
			if err != nil {
				return fmt.Errorf("measure %s on workload %s: %w", m.name, w.name, err)
			}
			for _, sample := range samples {
				fmt.Fprintf(os.Stderr, "  %-16s %-14s %8.1f MB/s\n", sample.Broker, sample.Row, sample.MBPerSecond())
			}
			b.samples = append(b.samples, samples...)
		}
	}
	return nil
}
