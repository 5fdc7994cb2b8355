package doctor

import (
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/ext"
)

func checkDamagedRecords(a *audit) {
	if !a.onPartita() {
		return
	}
	if len(a.down) > 0 {
		a.cannotJudge(Subject{Brokers: a.down}, brokerDown)
	}
	for t := range a.topics() {
		a.judged()
		replicas := slices.DeleteFunc(slices.Clone(a.Damage), func(d ext.Damage) bool { return d.Topic != t.Name })
		if len(replicas) == 0 {
			continue
		}
		var places []string
		for _, d := range replicas {
			for _, offsets := range d.Unreadable {
				places = append(places, fmt.Sprintf("%v of partition %d on broker %d", offsets, d.Partition, d.Node))
			}
		}
		a.report(Finding{
			Severity: Error, Subject: Subject{Topics: []string{t.Name}},
			Summary:     "Some offsets are damaged, and have not been healed: " + words.Some(places, maxNames) + ".",
			Measure:     measure(len(replicas), 0, "damaged replicas"),
			Consequence: "Consumers and new replicas stop before them.",
			Fix: Fix{
				Advice: "Start any replica that is down, since it may have a good copy. " +
					"If none has, the repair names the lost offsets, and drops them with --accept-loss.",
				Commands: []string{a.partita("repair", t.Name)},
			},
		})
	}
}
