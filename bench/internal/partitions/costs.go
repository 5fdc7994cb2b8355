package partitions

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	aboutCosts = `Measures what a topic with many partitions costs on one node of Partita and of Apache Kafka, each
alone and with its defaults: the time to create it and write to each partition, memory and CPU
at rest, and the time from SIGTERM and from kill -9 until each partition has taken a write again.
Fails if a partition has lost a write. Kafka needs an open file for each partition.`

	// leastCPU, in percent, stands for anything less, so that a broker that never woke still has a ratio.
	leastCPU   = 0.01
	costsTopic = "costs"
	// retryPause keeps the client's questions about all partitions from slowing a broker that is loading them.
	retryPause = 250 * time.Millisecond
)

var (
	resident = report.Metric{Name: "Resident memory", Unit: "MiB"}
	idleCPU  = report.Metric{Name: "CPU", Unit: "% of a core"}
)

// cost is a row. They are measured in this order, on one broker.
type cost struct {
	report.Row
	metric  report.Metric
	target  float64
	measure func(*costTrial, context.Context) (float64, error)
}

var costs = []cost{
	{report.Row{Name: "create", Label: "Create, and write to each"}, report.Time, 10, (*costTrial).create},
	{report.Row{Name: "cpu", Label: "CPU at rest"}, idleCPU, 10, (*costTrial).restingCPU},
	{report.Row{Name: "memory", Label: "Resident memory at rest"}, resident, 10, (*costTrial).memory},
	{report.Row{Name: "sigterm", Label: "From SIGTERM to a write in each"}, report.Time, 20, (*costTrial).restart},
	{report.Row{Name: "kill", Label: "From kill -9 to a write in each"}, report.Time, 20, (*costTrial).crash},
}

// costTrial is one round on one broker.
type costTrial struct {
	partitions int
	rest       time.Duration

	node   *broker.Broker
	topic  load.Topic
	writes int64 // that each partition has acknowledged
}

// RunCosts compares the price of many partitions.
func RunCosts(ctx context.Context, args []string) error {
	flags := rig.NewFlags("costs", aboutCosts)
	modes := []rig.Mode{rig.Partita, rig.Kafka}
	rounds := 1
	trial := costTrial{partitions: 10_000, rest: 15 * time.Second}
	flags.Brokers(&modes)
	flags.Rounds(&rounds)
	flags.Count(&trial.partitions, "count", 10_000, "how many `partitions`")
	flags.Seconds(&trial.rest, "seconds", 0.1, "for how many `seconds` a broker comes to rest, and is then watched")
	if err := flags.Parse(args); err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		r := &report.Report{Machine: fmt.Sprintf("%s; %d partitions", s.Machine, trial.partitions)}
		for _, c := range costs {
			r.Rows, r.Goals = append(r.Rows, c.Row), append(r.Goals,
				report.Against(c.Name, rig.Partita.Name, rig.Kafka.Name, c.target))
		}
		for m := range rig.Alternate(rounds, modes) {
			if err := new(trial).run(ctx, s, m, r); err != nil {
				return r.Judge(), fmt.Errorf("%s: %w", m, err)
			}
		}
		return r.Judge(), nil
	})
}

func (t *costTrial) run(ctx context.Context, s *rig.Session, m rig.Mode, r *report.Report) (err error) {
	defer s.Clear()
	t.node, err = s.Start(ctx, m.Kafka, broker.Options{})
	if err != nil {
		return err
	}
	for _, c := range costs {
		value, err := c.measure(t, ctx)
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", c.Name, err, t.node.LogTail())
		}
		rig.Record(r, report.Case{Row: c.Name, Broker: m.Name}, c.metric, value)
	}
	return t.checkEnds(ctx)
}

func (t *costTrial) create(ctx context.Context) (float64, error) {
	return t.untilWritten(ctx, func(ctx context.Context) error {
		return rig.WithAdmin(t.node.Addr, func(admin *kadm.Client) error {
			created, err := admin.CreateTopic(ctx, int32(min(t.partitions, rig.PartitionsAtOnce)), 1, nil, costsTopic)
			t.topic.ID = created.ID
			if err != nil {
				return err
			}
			return rig.AddTheRest(ctx, admin, costsTopic, t.partitions)
		})
	})
}

func (t *costTrial) restart(ctx context.Context) (float64, error) {
	return t.untilWritten(ctx, t.node.Restart)
}

func (t *costTrial) crash(ctx context.Context) (float64, error) {
	return t.untilWritten(ctx, func(ctx context.Context) error {
		t.node.Kill()
		return t.node.Start(ctx)
	})
}

// untilWritten returns the seconds from the start of an event until every partition has taken a write.
func (t *costTrial) untilWritten(ctx context.Context, event func(context.Context) error) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	syscall.Sync() // what came before must not be written back on this time
	start := time.Now()
	if err := event(ctx); err != nil {
		return 0, err
	}
	var sweep *load.Sweep
	err := rig.Eventually(ctx, retryPause, func(ctx context.Context) (err error) {
		sweep, err = load.NewSweep(ctx, map[int32]string{t.node.ID: t.node.Addr}, t.topic, t.partitions)
		return err
	})
	if err != nil {
		return 0, err
	}
	sweep.Pause = retryPause
	end, err := sweep.Run(ctx)
	t.writes++
	return end.Sub(start).Seconds(), err
}

func (t *costTrial) restingCPU(ctx context.Context) (float64, error) {
	if err := rig.Sleep(ctx, t.rest); err != nil {
		return 0, err
	}
	used, err := host.CPUDuring(func() error { return rig.Sleep(ctx, t.rest) }, t.node.Pid())
	return max(100*used/t.rest.Seconds(), leastCPU), err
}

func (t *costTrial) memory(context.Context) (float64, error) {
	usage, err := host.Sample(t.node.Pid())
	return host.MiB(usage.NowResidentBytes), err
}

// checkEnds allows more records than writes, since a sweep repeats a write that timed out.
func (t *costTrial) checkEnds(ctx context.Context) error {
	return rig.WithAdmin(t.node.Addr, func(admin *kadm.Client) error {
		ends, err := admin.ListEndOffsets(ctx, costsTopic)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		for partition := range int32(t.partitions) {
			if end, _ := ends.Lookup(costsTopic, partition); end.Offset < t.writes {
				return fmt.Errorf("partition %d holds %d records, and %d were acknowledged",
					partition, end.Offset, t.writes)
			}
		}
		return nil
	})
}
