// Package scaling checks that Partita's time and memory grow no faster than its work.
package scaling

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	about = `Gives a fresh Partita node some work, and another ten times as much. Fails if the time, the
broker's CPU time or the memory that the work added grows more than 15 times. The rows are:

  partitions    1,000 and 10,000: create, write to each, read all back
  connections   500 and 5,000: open all, write 20 records on each, read all back
  groups        500 and 5,000: a member joins each, commits, and reads its commit back
  log           200 and 2,000 MiB: write, restart, read all back`

	factor = 10
	// allowed leaves room for noise. Work that is quadratic would grow 100 times.
	allowed     = 15
	workTimeout = 10 * time.Minute
)

// cost is a figure that must keep in step with the work.
type cost struct {
	report.Metric
	// floor is the least that counts for the small size. Below it a figure is noise.
	floor float64
}

var costs = [...]cost{
	{report.Time, 0.05},
	{report.Metric{Name: "Broker CPU", Unit: "s"}, 0.05},
	{report.Metric{Name: "Peak memory added", Unit: "MiB"}, 4},
}

// settings leave out a wait that would hide the cost of a group.
var settings = map[string]string{"group.initial.rebalance.delay.ms": "0"}

// growth is one cost of one axis, at both sizes.
type growth struct {
	Axis   string         `json:"axis"`
	Size   int            `json:"small_size"`
	Metric report.Metric  `json:"metric"`
	Small  report.Summary `json:"small"`
	Large  report.Summary `json:"large"`
	Times  float64        `json:"times"`
}

func newGrowth(a axis, c cost, small, large []float64) growth {
	g := growth{
		Axis: a.label, Size: a.size, Metric: c.Metric, Small: report.Summarise(small), Large: report.Summarise(large),
	}
	g.Times = g.Large.Median / max(g.Small.Median, c.floor)
	return g
}

func (g growth) check() error {
	if g.Times > allowed {
		return fmt.Errorf("%s: %s grew %.1f times for %d times the work", g.Axis, g.Metric.Name, g.Times, factor)
	}
	return nil
}

type outcome struct {
	Machine string   `json:"machine"`
	Growths []growth `json:"growths"`
}

// Tables has a line for each growth.
func (o outcome) Tables() []report.Table {
	t := report.Table{
		Title:  "Ten times the work",
		Header: []string{"", "", "Small", "Large", "Growth", fmt.Sprintf("At most %d×", allowed)},
	}
	for _, g := range o.Growths {
		t.Rows = append(t.Rows, []string{
			fmt.Sprintf("%d to %d %s", g.Size, g.Size*factor, g.Axis), g.Metric.Name,
			g.Small.In(g.Metric.Unit), g.Large.In(g.Metric.Unit), report.Number(g.Times) + "×",
			report.Verdict(g.check() == nil),
		})
	}
	return []report.Table{t}
}

// Run measures each axis at two sizes.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("scaling", about)
	rounds := 3
	percent := 100
	list := flags.String("rows", strings.Join(rig.Names(axes), ","), "a `list` of what to scale")
	flags.Rounds(&rounds)
	flags.Count(&percent, "percent", 1000, "the sizes, as a `percentage` of those above")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen, err := rig.Pick("--rows", *list, axes)
	if err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (_ report.Document, failures error) {
		o := outcome{Machine: s.Machine}
		for _, a := range chosen {
			a.size = a.size * percent / 100
			growths, err := a.compare(ctx, s, rounds)
			for _, g := range growths {
				err = errors.Join(err, g.check())
			}
			o.Growths, failures = append(o.Growths, growths...), errors.Join(failures, err)
		}
		return o, failures
	})
}

func (a axis) compare(ctx context.Context, s *rig.Session, rounds int) ([]growth, error) {
	var figures [len(costs)]map[int][]float64 // by size
	for i := range figures {
		figures[i] = map[int][]float64{}
	}
	for size := range rig.Alternate(rounds, []int{a.size, a.size * factor}) {
		measured, err := a.measure(ctx, s, size)
		if err != nil {
			return nil, fmt.Errorf("%d %s: %w", size, a.label, err)
		}
		fmt.Fprintf(os.Stderr, "  %6d %-12s %6.2f s, %6.2f s of CPU, %4.0f MiB\n",
			size, a.label, measured[0], measured[1], measured[2])
		for i, value := range measured {
			figures[i][size] = append(figures[i][size], value)
		}
	}
	var growths []growth
	for i, c := range costs {
		growths = append(growths, newGrowth(a, c, figures[i][a.size], figures[i][a.size*factor]))
	}
	return growths, nil
}

// measure returns a figure for each cost.
func (a axis) measure(ctx context.Context, s *rig.Session, size int) (figures [len(costs)]float64, err error) {
	defer s.Clear()
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	targets, err := s.Deploy(ctx, []rig.Mode{{Name: rig.Partita.Name, Settings: settings}}, false)
	if err != nil {
		return figures, err
	}
	t := &trial{Target: targets[0]}
	idle, err := look(t.Node())
	if err != nil {
		return figures, err
	}
	start := time.Now()
	if err := a.work(t, ctx, size); err != nil {
		return figures, t.Blame(err)
	}
	elapsed := time.Since(start)
	err = t.account()
	return [...]float64{elapsed.Seconds(), t.used.cpuSeconds - idle.cpuSeconds, t.used.peakMiB - idle.peakMiB}, err
}

// use is what a process has used since it started.
type use struct{ cpuSeconds, peakMiB float64 }

func look(node *broker.Broker) (use, error) {
	usage, usageErr := host.Sample(node.Pid())
	cpuSeconds, cpuErr := host.CPUSeconds(node.Pid())
	return use{cpuSeconds, host.MiB(usage.ResidentBytes)}, errors.Join(usageErr, cpuErr)
}

// trial is one node, which may have several processes in turn.
type trial struct {
	*rig.Target
	used use
}

// account adds what the present process has used. Call it once for each.
func (t *trial) account() error {
	last, err := look(t.Node())
	t.used = use{t.used.cpuSeconds + last.cpuSeconds, max(t.used.peakMiB, last.peakMiB)}
	return err
}
