// Package latency measures the time from producer to consumer at a fixed rate, and what other consumers do to it.
package latency

import (
	"context"
	"time"

	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	aboutLatency = `A franz-go producer writes 1 KiB records to 12 partitions at a fixed rate, with acks=all and no
linger, while a consumer reads them. A record's latency runs from when it was due until it is
read. Brokers are warmed up at five times the rate. They are:

` + rig.AboutModes + rig.AboutTLS

	row         = "end-to-end"
	warmupSpeed = 5
)

// RateFlag defines --rate, for Probe.
func RateFlag(flags *rig.Flags) *int {
	rate := new(1000)
	flags.Count(rate, "rate", 20_000, "`records` a second")
	return rate
}

// Run compares the brokers' latencies.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("latency", aboutLatency)
	plan := flags.Plan([]rig.Mode{
		rig.PartitaNoSync, rig.Kafka, rig.Partita, rig.KafkaFlush, rig.PartitaTLS, rig.KafkaTLS,
	}, 3*time.Second, 30*time.Second)
	rate := RateFlag(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	return flags.Compare(ctx, plan, func(targets []*rig.Target, r *report.Report) error {
		r.Rows = []report.Row{{Name: row, Label: "p50 at " + report.Number(float64(*rate)) + " records a second"}}
		for _, pair := range [][2]rig.Mode{
			{rig.PartitaNoSync, rig.Kafka}, {rig.Partita, rig.KafkaFlush}, {rig.Partita, rig.Kafka},
			{rig.PartitaTLS, rig.KafkaTLS},
		} {
			r.Goals = append(r.Goals, report.Against(row, pair[0].Name, pair[1].Name, 0))
		}
		for _, t := range targets {
			err := plan.WarmUp(t, func(step time.Duration) error {
				_, err := Probe(ctx, t, *rate*warmupSpeed, step)
				return err
			})
			if err != nil {
				return t.Blame(err)
			}
		}
		for t := range rig.Alternate(plan.Rounds, targets) {
			latencies, err := Probe(ctx, t, *rate, plan.Duration)
			if err != nil {
				return t.Blame(err)
			}
			c := report.Case{Row: row, Broker: t.Name}
			rig.Record(r, c, median, report.Percentile(latencies, 50))
			r.Add(c, report.P99, report.Percentile(latencies, 99))
		}
		return nil
	})
}
