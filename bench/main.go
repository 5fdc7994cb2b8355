// Command bench measures Partita beside Apache Kafka. Start it with bench/run.
// Progress goes to standard error and results to standard output.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/partita-log/partita/bench/internal/copying"
	"github.com/partita-log/partita/bench/internal/failover"
	"github.com/partita-log/partita/bench/internal/growth"
	"github.com/partita-log/partita/bench/internal/latency"
	"github.com/partita-log/partita/bench/internal/partitions"
	"github.com/partita-log/partita/bench/internal/perftest"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/bench/internal/scaling"
	"github.com/partita-log/partita/bench/internal/sharing"
	"github.com/partita-log/partita/bench/internal/soak"
	"github.com/partita-log/partita/bench/internal/throughput"
	"github.com/partita-log/partita/bench/internal/tiering"
	"github.com/partita-log/partita/bench/internal/tools"
	"github.com/partita-log/partita/bench/internal/transactions"
)

var commands = []struct {
	name, about string
	run         func(context.Context, []string) error
}{
	{"throughput", "speed, p99 and CPU beside Kafka and the machine's limits (the default)", throughput.Run},
	{"perf-test", "the same brokers, as Kafka's perf-test tools see them", perftest.Run},
	{"latency", "from producer to consumer at a fixed rate", latency.Run},
	{"isolation", "whether a consumer that lags or is slow stalls the others", latency.RunIsolation},
	{"costs", "time, memory and CPU for 10,000 partitions, beside Kafka", partitions.RunCosts},
	{"scaling", "ten times the partitions, connections, groups and log", scaling.Run},
	{"transactions", "transactional commits a second", transactions.Run},
	{"share-groups", "records a second through a share group, and the broker's CPU", sharing.Run},
	{"partitions", "100,000 partitions through a restart and a crash", partitions.Run},
	{"million", "a million partitions: peak memory, and the time to serve after kill -9", partitions.RunMillion},
	{"catch-up", "reading one partition of 10,000, and all, from a cold disk", throughput.RunCatchUp},
	{"sustained", "20 minutes of wide writes with retention, and what reaches the disk", throughput.RunSustained},
	{"tiering", "a bucket's requests, producing, catching up from it, and replacing a node", tiering.Run},
	{"doctor", "an audit of 10,000 partitions", partitions.RunDoctor},
	{"tools", "produce, consume and a key search beside kcat; doctor and the console at scale", tools.Run},
	{"failover", "how soon three nodes take writes again after a fault", failover.Run},
	{"steady", "ten minutes of full load, in which no leader may change", failover.RunSteady},
	{"copy", "partita topic copy beside MirrorMaker 2", copying.Run},
	{"growth", "how long keys pause when a topic grows or shrinks", growth.Run},
	{"forwarding", "throughput into a topic that has shrunk, beside one that has not", growth.RunForwarding},
	{"soak", "an hour of steady work, in which memory, descriptors and disk use must stay flat", soak.Run},
	{"show", "tables and charts from saved JSON", rig.Show},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	var list strings.Builder
	for _, c := range commands {
		if len(args) > 0 && args[0] == c.name {
			return c.run(ctx, args[1:])
		}
		fmt.Fprintf(&list, "  %-14s%s\n", c.name, c.about)
	}
	err := throughput.Run(ctx, args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(os.Stderr, "\nThe commands, each with a --help of its own:\n\n%s", &list)
	}
	return err
}
