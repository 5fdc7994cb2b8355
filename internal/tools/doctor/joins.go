package doctor

import (
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
)

func checkJoins(a *audit) {
	checked := false
	for _, set := range a.config.Joins {
		var topics []*admin.Topic
		for _, name := range distinct(set) {
			if t := a.Topic(name); t != nil && !a.ignores(name) {
				topics = append(topics, t)
			}
		}
		if len(topics) > 1 && slices.ContainsFunc(topics, func(t *admin.Topic) bool { return !t.Excluded }) {
			checked = true
			a.judged()
			a.checkJoinCounts(topics)
			a.checkJoinHashes(topics)
		}
	}
	for g, readings := range a.groups() {
		sources := slices.DeleteFunc(subscribed(readings), func(t *admin.Topic) bool {
			return isManaged(t) || len(a.config.partners(t.Name)) > 0
		})
		if !g.Streams || len(sources) < 2 {
			continue
		}
		checked = true
		a.judged()
		if counts, described := countsOf(sources); len(counts) > 1 {
			a.report(Finding{
				Severity: Info, Subject: groupSubject(g, sources...), Confidence: Likely,
				Summary: "This Streams application reads topics whose partition counts differ: " + described + ".",
				Measure: measure(len(counts), 1, "distinct counts"),
				Consequence: "It cannot join them without repartitioning one. " +
					"The protocol does not tell whether it joins them.",
				Fix: Fix{Advice: "If it does, declare the join with --join or in the plan."},
			})
		}
	}
	a.applies(checked, "no join of existing topics is declared with --join or in a plan")
}

// countsOf returns the distinct partition counts, and "a has 6 and b has 12".
func countsOf(topics []*admin.Topic) (counts []int, described string) {
	var parts []string
	for _, t := range topics {
		counts, parts = append(counts, len(t.Active())), append(parts, t.Name+" has "+words.Number(len(t.Active())))
	}
	return distinct(counts), words.Some(parts, 2*maxNames)
}

func (a *audit) checkJoinCounts(topics []*admin.Topic) {
	counts, described := countsOf(topics)
	if len(counts) < 2 {
		return
	}
	to := counts[len(counts)-1]
	if common := commonMultiple(counts, 4*to); common > 0 && a.Software == admin.Partita {
		to = common // a multiple is reached in one step
	}
	fix := a.resize(to,
		slices.DeleteFunc(slices.Clone(topics), func(t *admin.Topic) bool { return len(t.Active()) == to })...)
	fix.Advice += " Records already written stay where they are."
	a.report(Finding{
		Severity: Error, Subject: about(topics...),
		Summary: "They are joined, but their partition counts differ: " + described + ".",
		Measure: measure(len(counts), 1, "distinct counts"),
		Consequence: "One key has a different partition number in each, so the join misses records, " +
			"or Streams refuses to start.",
		Fix: fix,
	})
}

// commonMultiple returns the least common multiple of counts, or 0 if that is above limit.
func commonMultiple(counts []int, limit int) int {
	largest := slices.Max(counts)
	for common := largest; common <= limit; common += largest {
		if !slices.ContainsFunc(counts, func(n int) bool { return common%n != 0 }) {
			return common
		}
	}
	return 0
}

func (a *audit) checkJoinHashes(topics []*admin.Topic) {
	common := partitioner.All
	var parts []string
	var hashes []partitioner.Hash
	for _, t := range topics {
		if k := a.keys[t]; k.hashes() != 0 {
			h := k.writers[0].hash()
			common &= k.hashes()
			hashes = append(hashes, h)
			parts = append(parts, fmt.Sprintf("%s by %s (%s)", t.Name, h, h.Clients()))
		}
	}
	if common != 0 {
		return
	}
	a.report(Finding{
		Severity: Error, Subject: about(topics...), Confidence: Likely,
		Summary:     "They are joined, but written with different hashes: " + words.Some(parts, 2*maxNames) + ".",
		Measure:     measure(len(distinct(hashes)), 1, "distinct hashes"),
		Consequence: "One key has a different partition number in each, so the join silently misses most records.",
		Fix: Fix{
			Risk: Irreversible,
			Advice: "Give the producers of all these topics the same hash, " +
				"which moves the keys of those that change. Or repartition one side before the join.",
		},
	})
}
