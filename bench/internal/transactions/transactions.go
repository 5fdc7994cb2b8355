// Package transactions counts transactional commits a second.
package transactions

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const aboutTransactions = `Starts Partita and Apache Kafka ` + broker.KafkaVersion +
	`, and drives them in turn. Each franz-go producer
commits one transaction after another, of a 1 KiB record in each of four partitions.
All is read back with read_committed. The brokers are:

  partita          Partita's defaults: every step is synced
  partita-nosync   log.sync=false
  kafka            Kafka's defaults: nothing is synced
  kafka-eager      add.partitions.to.txn.retry.backoff.ms=1, so that a transaction
                   which has to wait for the one before it does not lose 20 ms`

var (
	commitProducers = []int{1, 16}
	commits         = report.Metric{Name: "Commits", Unit: "commits/s", HigherIsBetter: true}
	eager           = rig.Mode{
		Name: "kafka-eager", Kafka: true, Settings: map[string]string{"add.partitions.to.txn.retry.backoff.ms": "1"},
	}
)

// Run compares the brokers with one producer and with many.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("transactions", aboutTransactions)
	plan := flags.Plan([]rig.Mode{rig.PartitaNoSync, rig.Kafka, eager, rig.Partita}, 3*time.Second, 30*time.Second)
	if err := flags.Parse(args); err != nil {
		return err
	}
	return flags.Compare(ctx, plan, func(targets []*rig.Target, r *report.Report) error {
		for _, t := range targets {
			err := plan.WarmUp(t, func(step time.Duration) error {
				_, err := commitRate(ctx, t, slices.Max(commitProducers), step)
				return err
			})
			if err != nil {
				return t.Blame(err)
			}
		}
		for _, producers := range commitProducers {
			row := fmt.Sprint("producers-", producers)
			r.Goals = append(r.Goals, report.Against(row, rig.PartitaNoSync.Name, rig.Kafka.Name, 0),
				report.Against(row, rig.PartitaNoSync.Name, eager.Name, 0),
				report.Against(row, rig.Partita.Name, rig.Kafka.Name, 0))
			for t := range rig.Alternate(plan.Rounds, targets) {
				rate, err := commitRate(ctx, t, producers, plan.Duration)
				if err != nil {
					return t.Blame(err)
				}
				rig.Record(r, report.Case{Row: row, Broker: t.Name}, commits, rate)
			}
		}
		return nil
	})
}
