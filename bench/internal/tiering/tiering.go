// Package tiering measures what tiered storage costs and saves, each figure beside its baseline in the same run.
package tiering

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/partita-log/partita/bench/internal/latency"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const about = `Runs Partita on SeaweedFS, which shares the machine. The rows are:

  requests   The same bytes at the same pace over 12 partitions and over many, with an upload every 2 s.
             A proxy counts the requests until all is offloaded, and then those of reading it back.
  produce    One node without a bucket, with SeaweedFS, and with a folder. The CPU time runs until the
             bucket has everything, so a producer that outruns the uploads does not lower it.
  catch-up   A consumer reads offloaded records from a node that has just started. The baseline is 8
             whole packs at a time, straight from the server. Then bench/run latency's probe runs
             alone, and beside that consumer.
  replace    One of three nodes starts on an empty disk, and is timed until it is in every ISR.
             The tiered topic has a local tail. This needs three times --replace-mib of disk.

Fails if a record is lost.`

// row is one of the command's measurements.
type row struct {
	name    string
	measure func(*bench, context.Context) error
}

func (r row) String() string { return r.name }

var rows = []row{
	{"requests", (*bench).requests}, {"produce", (*bench).produce}, {"catch-up", (*bench).catchUp},
	{"replace", (*bench).replace},
}

// bench is one run of the command.
type bench struct {
	rounds, partitions       int
	mib, replaceMiB, tailMiB int
	spread, probeTime        time.Duration
	rate                     *int
	session                  *rig.Session
	server                   *server // of the row under way
	result
}

// Run measures the chosen rows.
func Run(ctx context.Context, args []string) error {
	b := &bench{
		rounds: 3, partitions: 100_000, mib: 2048, replaceMiB: 10_240, tailMiB: 256,
		spread: 40 * time.Second, probeTime: 3 * time.Second,
	}
	flags := rig.NewFlags("tiering", about)
	list := flags.String("rows", strings.Join(rig.Names(rows), ","), "a `list` of rows")
	flags.Count(&b.rounds, "rounds", 1000, "how many `times` produce and catch-up are measured")
	flags.Count(&b.mib, "mib", 1<<20, "how many `MiB` are written, except for replace")
	flags.Count(&b.partitions, "partitions", 1_000_000, "how many `partitions` requests compares with 12")
	flags.Seconds(&b.spread, "spread", 1, "over how many `seconds` the writes of requests are spread")
	flags.Seconds(&b.probeTime, "seconds", 0.1, "for how many `seconds` latency is measured in each round")
	flags.Count(&b.replaceMiB, "replace-mib", 1<<20, "how many `MiB` the node that is replaced has")
	flags.Count(&b.tailMiB, "tail-mib", 1<<20, "how many `MiB` of those stay local if the topic is tiered")
	b.rate = latency.RateFlag(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen, err := rig.Pick("--rows", *list, rows)
	switch {
	case err != nil:
		return err
	case b.partitions%(wide.PerRequest*wide.Connections) != 0:
		return errors.New("give --partitions a multiple of 1000")
	case b.tailMiB >= b.replaceMiB:
		return errors.New("give --tail-mib less than --replace-mib")
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		b.session, b.Machine = s, s.Machine
		var err error
		for i := 0; i < len(chosen) && err == nil; i++ {
			err = b.measure(ctx, chosen[i])
		}
		b.Judge()
		return &b.result, err
	})
}

// measure gives each row a server of its own, since one frees the space of deleted objects only much later.
func (b *bench) measure(ctx context.Context, r row) (err error) {
	b.server, err = startServer(ctx, b.session.Dir)
	if err != nil {
		return err
	}
	defer b.server.remove()
	defer b.session.Clear()
	if err := r.measure(b, ctx); err != nil {
		return fmt.Errorf("%s: %w", r, err)
	}
	return nil
}
