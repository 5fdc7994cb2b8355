package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	minBalancedPartitions = 50
	maxLoadRatio          = 1.2
	minExcess             = 10 // replicas or leaders, below which no imbalance is worth a move
	maxDisplacedShare     = 0.1
	rebalanceInterval     = 300 * time.Second
)

// Why the cluster cannot be judged for now.
const (
	brokerDown  = "a broker is down (start it)"
	reassigning = "a reassignment is running (look again after it)"
)

// countByBroker counts, for each broker, the partitions for which pick names it. It covers excluded topics too.
func countByBroker(s *admin.Snapshot, pick func(*admin.Partition) []int32) map[int32]int {
	counts := map[int32]int{}
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			for _, id := range pick(p) {
				counts[id]++
			}
		}
	}
	return counts
}

func holders(p *admin.Partition) []int32   { return p.Replicas }
func preferred(p *admin.Partition) []int32 { return p.Replicas[:min(1, len(p.Replicas))] }

// displaced names the preferred leader if it could lead and does not.
func displaced(p *admin.Partition) []int32 {
	if first := preferred(p); len(first) == 1 && p.Leader != first[0] && !p.Moving() &&
		slices.Contains(p.ISR, first[0]) {
		return first
	}
	return nil
}

func partitionCount(s *admin.Snapshot) (n int) {
	for _, t := range s.Topics {
		n += len(t.Partitions)
	}
	return n
}

// over returns the brokers whose count passes a test, and the highest of those counts.
func (a *audit) over(counts map[int32]int, test func(count int) bool) (brokers []int32, highest int) {
	for _, b := range a.Brokers {
		if test(counts[b.ID]) {
			brokers, highest = append(brokers, b.ID), max(highest, counts[b.ID])
		}
	}
	return brokers, highest
}

func checkBalance(a *audit) {
	if !a.applies(len(a.Brokers)+len(a.down) > 1, "there is one broker") ||
		!a.applies(partitionCount(a.Snapshot) >= minBalancedPartitions, "there are fewer than 50 partitions") ||
		!a.can(!a.Reassigning, reassigning) || !a.can(len(a.down) == 0, brokerDown) {
		return
	}
	a.judgedBrokers()
	// Where leaders are now is the next rule's business.
	if !a.reportImbalance(countByBroker(a.Snapshot, holders), "replicas") {
		a.reportImbalance(countByBroker(a.Snapshot, preferred), "preferred leaders")
	}
}

func (a *audit) reportImbalance(counts map[int32]int, unit string) bool {
	total := 0
	for _, n := range counts {
		total += n
	}
	mean := ratio(total, len(a.Brokers))
	heavy, highest := a.over(counts, func(n int) bool {
		return float64(n) > maxLoadRatio*mean && float64(n) >= mean+minExcess
	})
	if len(heavy) == 0 {
		return false
	}
	moves := a.even(a.Topics, 0)
	if len(moves) == 0 {
		return false // racks of unequal size allow nothing better
	}
	chart := &Chart{Title: unit, Label: "broker"}
	for _, b := range a.Brokers {
		chart.Bars = append(chart.Bars, Bar{b.ID, int64(counts[b.ID]), slices.Contains(heavy, b.ID)})
	}
	a.report(Finding{
		Severity: Warning, Subject: Subject{Brokers: heavy},
		Summary: fmt.Sprintf("%s%s %s, where the mean is %s.",
			agree(len(heavy), "Has ", "Up to "), words.Number(highest), unit, words.Number(int(mean+0.5))),
		Measure:     measure(float64(highest)/mean, maxLoadRatio, "times the mean"),
		Consequence: "The busiest broker runs out of disk, network and CPU while others have room.",
		Chart:       chart,
		Fix:         a.reassign("Even out the brokers.", moves),
	})
	return true
}

// ledElsewhere returns the brokers that lead too few of their preferred partitions, how many those
// are, and the worst share.
func ledElsewhere(s *admin.Snapshot) (brokers []int32, partitions int, worst float64) {
	own, away := countByBroker(s, preferred), countByBroker(s, displaced)
	for _, b := range s.Brokers {
		if share := ratio(away[b.ID], own[b.ID]); away[b.ID] >= minExcess && share > maxDisplacedShare {
			brokers = append(brokers, b.ID)
			partitions += away[b.ID]
			worst = max(worst, share)
		}
	}
	return brokers, partitions, worst
}

// outlasts reports whether a test has held at every look for at least d.
func (a *audit) outlasts(d time.Duration, test func(*admin.Snapshot) bool) bool {
	for _, look := range slices.Backward(a.Earlier) {
		if !test(look) {
			break
		}
		if a.Taken.Sub(look.Taken) >= d {
			return true
		}
	}
	return false
}

func checkPreferredLeaders(a *audit) {
	ailing := slices.ContainsFunc(a.Topics, func(t *admin.Topic) bool {
		return slices.ContainsFunc(t.Partitions, (*admin.Partition).Ailing)
	})
	replicated := slices.ContainsFunc(a.Topics, func(t *admin.Topic) bool { return t.ReplicationFactor() > 1 })
	if !a.applies(replicated, "no topic has a second replica") ||
		!a.can(!ailing, "replicas are offline or out of sync (mend that first)") {
		return
	}
	a.judgedBrokers()
	brokers, partitions, worst := ledElsewhere(a.Snapshot)
	if len(brokers) == 0 {
		return
	}
	f := Finding{
		Severity: Info, Subject: Subject{Brokers: brokers},
		Summary: fmt.Sprintf("Other brokers lead %s that should be led here.",
			words.Count(partitions, "partition")),
		Measure:     measure(100*worst, 100*maxDisplacedShare, "percent of its preferred partitions"),
		Consequence: "The others carry that traffic. This is normal for five minutes after a restart.",
		Fix: Fix{
			Advice:   "Elect the preferred leaders, and check that auto.leader.rebalance.enable is on.",
			Commands: []string{a.electCommand()},
		},
	}
	if a.outlasts(rebalanceInterval, func(look *admin.Snapshot) bool {
		then, _, _ := ledElsewhere(look)
		return len(without(brokers, then)) < len(brokers)
	}) {
		f.Severity, f.Consequence = Warning, "The others carry that traffic, and have done so for over five minutes."
	}
	a.report(f)
}

func without(ids []int32, others ...[]int32) (rest []int32) {
	for _, id := range ids {
		if !slices.ContainsFunc(others, func(other []int32) bool { return slices.Contains(other, id) }) {
			rest = append(rest, id)
		}
	}
	return rest
}
