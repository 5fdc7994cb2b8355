package doctor

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	wideCount         = 24
	quietRecordsADay  = 100_000
	maxDistinctCounts = 5
	// The busiest member or broker is worth a note from notableRatio times the mean, and a warning from unevenRatio.
	notableRatio, unevenRatio = 1.2, 1.3
	// Above maxAwkwardPrime, a group of a usual size shares any count nearly evenly.
	maxAwkwardPrime = 23
)

func checkUnused(a *audit) {
	a.applies(false, "no topic has records, apart from internal, compacted and joined ones")
	var wide, idle []*admin.Topic
	for t := range a.topics() {
		if isManaged(t) || t.Settings == nil || t.Compacted() || t.Goal != nil ||
			len(a.config.partners(t.Name)) > 0 {
			continue
		}
		switch {
		case !hasHistory(t.Active()):
			a.cannotJudge(about(t), noOffsets)
			continue
		case slices.Max(recordsIn(t, ever)) == 0: // it may be new
			continue
		case !a.allDated(t) && (len(t.Active()) >= wideCount || len(a.readers[t]) == 0):
			a.cannotJudge(about(t), undated)
			continue
		}
		a.judged()
		members := a.mostMembers(t)
		switch count := len(t.Active()); {
		case len(a.readers[t]) == 0 && unwrittenForAWeek(t):
			idle = append(idle, t)
		case count >= wideCount && a.dailyRecords(t) < quietRecordsADay && 4*members < count:
			wide = append(wide, t)
		}
	}
	limit, _, _ := a.limits()
	severity := Info
	isNear := func(n int) bool { return float64(n) >= nearLimit*float64(limit) }
	if crowded, _ := a.over(countByBroker(a.Snapshot, holders), isNear); len(
		crowded) > 0 {
		severity = Warning
	}
	report := func(topics []*admin.Topic, summary string, fix Fix) {
		partitions := 0
		for _, t := range topics {
			partitions += len(t.Active())
		}
		fix.Advice += " Readers that use assign() do not show here, so ask the owners."
		if partitions > 0 {
			a.report(Finding{
				Severity: severity, Subject: about(topics...), Confidence: Likely,
				Summary: fmt.Sprintf(summary, words.Count(partitions, "partition")),
				Measure: measure(partitions, 0, "partitions in such topics"),
				Consequence: fmt.Sprintf(
					"They count towards the %s replicas that a broker should hold, and clients buffer for each.",
					words.Number(limit)),
				Fix: fix,
			})
		}
	}
	report(wide, "%s, for under 100,000 records a day and few consumers in each topic.", a.narrow(wide))
	report(idle, "%s, with no write for 7 days and no group.",
		Fix{Risk: Irreversible, Advice: "Retire what nobody needs."})
}

// mostMembers is the size of the topic's largest group that needs a partition for each member.
func (a *audit) mostMembers(t *admin.Topic) (members int) {
	for _, r := range a.readers[t] {
		if !r.group.Shares() {
			members = max(members, len(r.members))
		}
	}
	return members
}

func unwrittenForAWeek(t *admin.Topic) bool {
	for _, p := range t.Active() {
		log := p.Log
		emptiedSooner := log.End > 0 && log.Start == log.End && t.Settings.Retention < admin.Week
		if emptiedSooner || log.At[admin.Week] != log.End {
			return false
		}
	}
	return true
}

func checkCounts(a *audit) {
	topics := a.judgedTopics(func(t *admin.Topic) bool { return !isManaged(t) })
	for _, readings := range a.groups() {
		for _, r := range readings {
			if !isManaged(r.topic) {
				a.checkShares(r, readings)
			}
		}
	}
	var primes, lopsided []*admin.Topic
	var counts []int
	for _, t := range topics {
		count := len(t.Active())
		counts = append(counts, count)
		if count >= 5 && count <= maxAwkwardPrime && big.NewInt(int64(count)).ProbablyPrime(0) {
			primes = append(primes, t)
		} else if brokers := max(len(a.Brokers)+len(a.down), 1); count > brokers &&
			ratio(multiple(brokers, count), count) >= notableRatio {
			lopsided = append(lopsided, t)
		}
	}
	note := func(subject Subject, summary, consequence string, m Measure) {
		a.report(Finding{
			Severity: Info, Subject: subject, Summary: summary, Measure: m, Consequence: consequence,
			Fix: Fix{
				Advice: "Give new topics a count with many divisors, such as 12, 24 or 60. " +
					"It is seldom worth changing an existing one.",
			},
		})
	}
	if _, described := countsOf(primes); len(primes) > 0 {
		note(about(primes...), "The partition count is prime: "+described+".",
			"No group shares it evenly, except with one member or one for each partition.",
			measure(len(primes), 0, "topics"))
	}
	if _, described := countsOf(lopsided); len(lopsided) > 0 {
		note(about(lopsided...), "The partition count is no multiple of the brokers: "+described+".",
			"Some brokers lead more of it than others, which matters only for a heavy topic.",
			measure(len(lopsided), 0, "topics"))
	}
	counts = distinct(counts)
	if len(counts) > maxDistinctCounts {
		note(Subject{}, fmt.Sprintf("Its topics have %d different partition counts: %s.",
			len(counts), words.Some(texts(counts), 12)),
			"Two topics can be joined without repartitioning only if their counts are equal.",
			measure(len(counts), maxDistinctCounts, "distinct counts"))
	}
}

// checkShares looks at how a topic's partitions divide among a group's members.
func (a *audit) checkShares(r *reading, all []*reading) {
	count, members := len(r.topic.Active()), len(r.members)
	if !r.group.Stable() || r.group.Streams || r.group.Shares() || members == 0 || members > count ||
		count%members == 0 || len(r.group.Withheld) > 0 {
		return
	}
	total, most := 0, 0
	for _, m := range r.members {
		total, most = total+m.PartitionCount(), max(most, m.PartitionCount())
	}
	times := ratio(most*members, total)
	if times < notableRatio {
		return // it has many each, or the group's other topics even it out
	}
	even := members
	for count%even != 0 {
		even++
	}
	f := Finding{
		Severity: Info, Subject: r.subject(),
		Summary: fmt.Sprintf("%s do not divide among %s: the busiest has %d, %.1f times the mean.",
			words.Count(count, "partition"), words.Count(members, "member"), most, times),
		Measure:     measure(times, notableRatio, "times the mean"),
		Consequence: "The busiest member sets the pace of the group.",
		Fix:         Fix{Advice: fmt.Sprintf("Run %s, which divides it evenly.", words.Count(even, "member"))},
		causes:      []cause{{RangeAssignor, r.subject()}, {UnownedPartitions, r.subject()}},
	}
	if times >= unevenRatio &&
		slices.ContainsFunc(r.members, func(m admin.Member) bool {
			return m.PartitionCount() == most && lateMember(m, all...)
		}) {
		f.Severity, f.Consequence, f.Measure.Threshold = Warning, "The busiest member is behind.", unevenRatio
	}
	a.report(f)
}

// isManaged reports whether a broker or a framework chooses the topic's partition count.
func isManaged(t *admin.Topic) bool {
	endsWith := func(suffix string) bool { return strings.HasSuffix(t.Name, suffix) }
	return strings.HasPrefix(t.Name, "_") ||
		slices.ContainsFunc([]string{
			"-changelog", "-repartition", "-subscription-registration-topic", "-subscription-response-topic",
			".internal",
		}, endsWith) ||
		strings.Contains(t.Name, "connect") &&
			slices.ContainsFunc([]string{"configs", "config", "offsets", "status"}, endsWith)
}
