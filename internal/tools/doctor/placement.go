package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	maxLoadRatio = 1.2
	// An imbalance is worth moves from minExcess replicas or leaders too many, or from fewer if it is gross.
	minExcess, minGrossExcess = 10, 3
	grossRatio                = 2.0
	// Sizes differ more than counts do, as segments are deleted and compacted one by one.
	maxBytesRatio, minExcessBytes          = 1.3, 10_000_000
	maxDisplacedShare, grossDisplacedShare = 0.1, 0.5
	rebalanceInterval                      = 300 * time.Second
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
		!a.applies(len(a.Topics) > 0, "there is no topic") ||
		!a.can(!a.Reassigning, reassigning) || !a.can(len(a.down) == 0, brokerDown) {
		return
	}
	a.judgedBrokers()
	// One plan mends all three. Where leaders are now is the next rule's business.
	if !a.reportImbalance(countByBroker(a.Snapshot, holders), "replicas") && !a.reportBytes() {
		a.reportImbalance(countByBroker(a.Snapshot, preferred), "preferred leaders")
	}
}

// reportBytes reports whether it found an imbalance of bytes that moves would mend.
func (a *audit) reportBytes() bool {
	if gap, lacking := a.gap(admin.LogDirs); !a.can(!lacking, "the brokers' bytes are unknown, as "+gap.Reason) {
		return false
	}
	bytes, total := map[int32]int{}, 0
	for _, t := range a.Topics {
		for _, p := range t.Partitions {
			for _, id := range p.Replicas {
				bytes[id], total = bytes[id]+int(p.Bytes), total+int(p.Bytes)
			}
		}
	}
	mean := ratio(total, len(a.Brokers))
	heavy, highest := a.over(bytes, func(n int) bool { return float64(n) > maxBytesRatio*mean })
	if len(heavy) == 0 || !a.can(float64(highest) >= mean+minExcessBytes,
		"the brokers' bytes are uneven, but by under 10 MB (look again once they hold more)") {
		return false
	}
	f := a.imbalance(bytes, heavy, "bytes")
	f.Summary = fmt.Sprintf("%s%s, where the mean is %s.",
		agree(len(heavy), "Holds ", "Up to "), size(float64(highest)), size(mean))
	f.Measure = measure(float64(highest)/mean, maxBytesRatio, "times the mean")
	moves := a.even(a.Topics, 0)
	for _, m := range moves {
		for _, id := range m.Replicas {
			bytes[id] -= int(m.Bytes)
		}
		for _, id := range m.Target {
			bytes[id] += int(m.Bytes)
		}
	}
	_, after := a.over(bytes, func(int) bool { return true })
	if after < highest {
		f.Fix = a.reassign("Even out the brokers, which leaves the fullest with "+size(float64(after))+".", moves)
	} else {
		f.Severity = Info
		f.Fix.Advice = "No move helps: a few large partitions, or racks of unequal size, are the cause. " +
			"If that broker runs short of room, spread its largest topic over more partitions, or keep less of it."
	}
	a.report(f)
	return after < highest
}

// imbalance begins the finding that some brokers have too much.
func (a *audit) imbalance(loads map[int32]int, heavy []int32, unit string) Finding {
	chart := &Chart{Title: unit, Label: "broker"}
	for _, b := range a.Brokers {
		chart.Bars = append(chart.Bars, Bar{b.ID, int64(loads[b.ID]), slices.Contains(heavy, b.ID)})
	}
	return Finding{
		Severity: Warning, Subject: Subject{Brokers: heavy}, Chart: chart,
		Consequence: "The busiest broker runs out of disk, network and CPU while others have room.",
	}
}

func (a *audit) reportImbalance(counts map[int32]int, unit string) bool {
	total := 0
	for _, n := range counts {
		total += n
	}
	mean := ratio(total, len(a.Brokers))
	heavy, highest := a.over(counts, func(n int) bool {
		excess := float64(n) - mean
		return float64(n) > maxLoadRatio*mean && excess >= minExcess ||
			float64(n) >= grossRatio*mean && excess >= minGrossExcess
	})
	if len(heavy) == 0 {
		return false
	}
	moves := a.even(a.Topics, 0)
	if len(moves) == 0 {
		return false // racks of unequal size allow nothing better
	}
	f := a.imbalance(counts, heavy, unit)
	f.Summary = fmt.Sprintf("%s%s %s, where the mean is %s.",
		agree(len(heavy), "Has ", "Up to "), words.Number(highest), unit, words.Number(int(mean+0.5)))
	f.Measure = measure(float64(highest)/mean, maxLoadRatio, "times the mean")
	f.Fix = a.reassign("Even out the brokers.", moves)
	a.report(f)
	return true
}

// ledElsewhere returns the brokers that lead too few of their preferred partitions, how many those
// are, and the worst share.
func ledElsewhere(s *admin.Snapshot) (brokers []int32, partitions int, worst float64) {
	own, away := countByBroker(s, preferred), countByBroker(s, displaced)
	for _, b := range s.Brokers {
		share := ratio(away[b.ID], own[b.ID])
		if away[b.ID] >= minExcess && share > maxDisplacedShare || share > grossDisplacedShare {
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

func without(ids, others []int32) (rest []int32) {
	others = distinct(others)
	for _, id := range ids {
		if _, found := slices.BinarySearch(others, id); !found {
			rest = append(rest, id)
		}
	}
	return rest
}
