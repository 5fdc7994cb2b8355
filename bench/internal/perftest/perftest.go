// Package perftest checks the light client's figures against Kafka's own perf-test tools.
package perftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	about = `Runs kafka-producer-perf-test and kafka-consumer-perf-test against each broker in turn: 1 KiB
records, 12 partitions, acks=all, 64 KiB batches. Each broker first gets one unmeasured round.
The tools take much of the machine, so compare the brokers' CPU time as well. The brokers are:

` + rig.AboutModes

	recordBytes = 1024
)

// tool is a row.
type tool struct {
	report.Row
	class broker.Tool
	args  string
	// summary finds the records and the records a second, and perhaps p99.
	summary *regexp.Regexp
}

var tools = []tool{
	{
		report.Row{Name: "produce", Label: "kafka-producer-perf-test"}, broker.ProducerPerfTest,
		fmt.Sprint("--throughput -1 --command-property acks=all batch.size=65536 --record-size ", recordBytes),
		regexp.MustCompile(`(?m)^(\d+) records sent, ([\d.]+) records/sec .* (\d+) ms 99th`),
	},
	{
		// The rate is the last column, which leaves out the time to join the group.
		report.Row{Name: "consume", Label: "kafka-consumer-perf-test"}, broker.ConsumerPerfTest, "--timeout 60000",
		regexp.MustCompile(`(?m)^(?:[^,\n]+, ){4}(\d+), .*, ([\d.]+)$`),
	},
}

// figures are what a tool printed.
type figures struct{ mbPerSecond, p99 float64 }

func (t tool) parse(output string, records int) (figures, error) {
	found := t.summary.FindStringSubmatch(output)
	if found == nil || found[1] != strconv.Itoa(records) {
		return figures{}, fmt.Errorf("%s does not report %d records:\n%s", t.Label, records, output)
	}
	var numbers [2]float64
	for i, text := range found[2:] {
		var err error
		numbers[i], err = strconv.ParseFloat(text, 64)
		if err != nil {
			return figures{}, err
		}
	}
	return figures{numbers[0] * recordBytes / 1e6, numbers[1]}, nil
}

// Run compares the brokers as Kafka's tools see them.
func Run(ctx context.Context, args []string) error {
	flags, records := rig.NewFlags("perf-test", about), 500_000
	plan := &rig.Plan{Modes: []rig.Mode{rig.PartitaNoSync, rig.Kafka, rig.Partita, rig.KafkaFlush}, Rounds: 1}
	flags.Brokers(&plan.Modes)
	flags.Rounds(&plan.Rounds)
	flags.Count(&records, "records", 100_000_000, "how many `records` a round writes and reads")
	if err := flags.Parse(args); err != nil {
		return err
	}
	jars, err := broker.FetchJars(ctx)
	if err != nil {
		return err
	}
	return flags.Compare(ctx, plan, func(targets []*rig.Target, r *report.Report) error {
		for _, t := range tools {
			r.Rows = append(r.Rows, t.Row)
			r.Goals = append(r.Goals, report.Against(t.Name, rig.PartitaNoSync.Name, rig.Kafka.Name, 0),
				report.Against(t.Name, rig.Partita.Name, rig.KafkaFlush.Name, 0),
				report.Against(t.Name, rig.Partita.Name, rig.Kafka.Name, 0))
		}
		fmt.Fprintln(os.Stderr, "warming up")
		for _, t := range targets {
			if err := round(ctx, jars, t, records, new(report.Report)); err != nil {
				return t.Blame(err)
			}
		}
		fmt.Fprintln(os.Stderr, "measuring")
		for t := range rig.Alternate(plan.Rounds, targets) {
			if err := round(ctx, jars, t, records, r); err != nil {
				return t.Blame(err)
			}
		}
		return nil
	})
}

func round(ctx context.Context, jars broker.Jars, target *rig.Target, records int, r *report.Report) (err error) {
	topic, err := target.CreateTopic(ctx, load.Shape{Partitions: 12})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, topic.Remove(ctx)) }()
	for _, t := range tools {
		syscall.Sync() // what came before must not be written back on this time
		var output string
		cpuSeconds, err := target.CPUSeconds(func() (err error) {
			args := append(strings.Fields(t.args), "--bootstrap-server", target.Addr(), "--topic", topic.Name,
				"--num-records", strconv.Itoa(records))
			output, err = jars.RunTool(ctx, t.class, "", args...)
			return err
		})
		if err != nil {
			return err
		}
		got, err := t.parse(output, records)
		if err != nil {
			return err
		}
		c := report.Case{Row: t.Name, Broker: target.Name}
		rig.Record(r, c, report.Throughput, got.mbPerSecond)
		if t.class == broker.ProducerPerfTest {
			r.Add(c, report.P99, got.p99)
		}
		r.Add(c, report.CPUPerRecord, cpuSeconds*1e6/float64(records))
	}
	return nil
}
