// Package growth grows topics under a producer and a group, and times how long each key's records stop coming.
package growth

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const about = `Grows topics from 12 to 24 partitions on three nodes. Each has a franz-go producer that writes
120 keys ten times a second, and a caught-up group of three members with default timers.
A key's pause is the longest time between two of its records reaching the group.

Fails if a record is skipped or out of order, or if a moved key pauses for longer than the
quiet period, one commit interval and one rebalance. A rebalance is allowed one heartbeat
interval, which a member may need just to hear of it.`

// The defaults of franz-go and of the broker, which are also those of Java and Kafka.
const (
	commitInterval    = 5 * time.Second
	classicHeartbeat  = 3 * time.Second
	consumerHeartbeat = 5 * time.Second
)

// groupKind is a row of the growth benchmark.
type groupKind struct {
	name      string
	heartbeat time.Duration
	options   []kgo.Opt
}

var groupKinds = []groupKind{
	{"range", classicHeartbeat, []kgo.Opt{kgo.Balancers(kgo.RangeBalancer())}},
	{"cooperative-sticky", classicHeartbeat, []kgo.Opt{kgo.Balancers(kgo.CooperativeStickyBalancer())}},
	{"consumer-protocol", consumerHeartbeat, []kgo.Opt{kgo.ServerSideBalancer()}},
}

// outcome is that of `bench/run growth`.
type outcome struct {
	Machine      string  `json:"machine"`
	QuietSeconds float64 `json:"quiet_seconds"`
	Rows         []line  `json:"rows"`
}

// line has, for each round, the longest pause of a key that moved and of one that did not.
type line struct {
	Group        string    `json:"group"`
	BoundSeconds float64   `json:"bound_seconds"`
	MovedSeconds []float64 `json:"moved_seconds"`
	OtherSeconds []float64 `json:"other_seconds"`
}

// Run measures the pauses, and fails above their bound.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("growth", about)
	rounds := 5
	quiet := 10 * time.Second
	flags.Rounds(&rounds)
	flags.Seconds(&quiet, "quiet", 0.1, "the quiet period in `seconds`, as growth.quiet.ms")
	if err := flags.Parse(args); err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		nodes, err := s.StartCluster(ctx, false, broker.Options{
			Settings: map[string]string{"growth.quiet.ms": fmt.Sprint(quiet.Milliseconds())},
		})
		if err != nil {
			return nil, err
		}
		r := newOutcome(quiet)
		r.Machine = s.Machine
		for round := range rounds {
			// Each round meets the members' timers at another point of their cycle.
			delay := commitInterval * time.Duration(round) / time.Duration(rounds)
			if err := r.measure(ctx, nodes.Addrs(), round, delay); err != nil {
				return nil, fmt.Errorf("%w\n%s", err, nodes.LogTails())
			}
		}
		return r, r.check()
	})
}

func newOutcome(quiet time.Duration) *outcome {
	r := &outcome{QuietSeconds: quiet.Seconds()}
	for _, kind := range groupKinds {
		r.Rows = append(r.Rows, line{
			Group: kind.name, BoundSeconds: (quiet + commitInterval + kind.heartbeat).Seconds(),
		})
	}
	return r
}

// measure adds a round to every row. The rows run side by side, since they mostly wait.
func (r *outcome) measure(ctx context.Context, addrs []string, round int, delay time.Duration) error {
	running, ctx := errgroup.WithContext(ctx)
	for i, kind := range groupKinds {
		running.Go(func() error {
			row := &r.Rows[i]
			ctx, cancel := context.WithTimeout(ctx, rig.AdminTimeout+time.Duration(row.BoundSeconds)*time.Second)
			defer cancel()
			t := &trial{addrs: addrs, name: fmt.Sprint(kind.name, "-", round), group: kind.options, delay: delay}
			longest, err := t.run(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", kind.name, err)
			}
			fmt.Fprintf(os.Stderr, "  %-20s %6.2f s\n", kind.name, longest.ofMoved.Seconds())
			row.MovedSeconds, row.OtherSeconds = append(row.MovedSeconds, longest.ofMoved.Seconds()), append(
				row.OtherSeconds, longest.ofOthers.Seconds())
			return nil
		})
	}
	return running.Wait()
}

func (r *outcome) check() (err error) {
	for _, row := range r.Rows {
		if longest := slices.Max(row.MovedSeconds); longest > row.BoundSeconds {
			err = errors.Join(err, fmt.Errorf("%s: a moved key paused for %.2f s, over the bound of %g s",
				row.Group, longest, row.BoundSeconds))
		}
	}
	return err
}

// Tables has the median and the range of the rounds.
func (r *outcome) Tables() []report.Table {
	table := report.Table{
		Title:  fmt.Sprintf("The longest pause of a key, with a quiet period of %g s", r.QuietSeconds),
		Header: []string{"Group", "Moved keys", "Bound", "Other keys"},
	}
	for _, row := range r.Rows {
		table.Rows = append(table.Rows, []string{
			row.Group, report.Summarise(row.MovedSeconds).In("s"), fmt.Sprint(row.BoundSeconds, " s"),
			report.Summarise(row.OtherSeconds).In("s"),
		})
	}
	return []report.Table{table}
}
