package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
			a.checkJoin(topics)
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

// checkJoin reports all that keeps a key's records apart as one finding, since they have one fix.
func (a *audit) checkJoin(topics []*admin.Topic) {
	counts, described := countsOf(topics)
	l := layout{count: slices.Max(counts), hashes: a.joinHashes(topics), broken: len(counts) > 1}
	f := Finding{
		Severity: Error, Subject: about(topics...), Confidence: Likely,
		Consequence: "One key has a different partition number in each, so the join silently misses records.",
	}
	var faults []string
	if len(counts) > 1 {
		faults = append(faults, "They are joined, but their partition counts differ: "+described+".")
		f.Confidence, f.Measure = Certain, measure(len(counts), 1, "distinct counts")
		f.Consequence = "One key has a different partition number in each, so the join misses records, " +
			"or Streams refuses to start."
	}
	hashed := keep(topics, func(t *admin.Topic) bool { return a.keys[t].hashes() != 0 })
	foreign := keep(hashed, func(t *admin.Topic) bool { return a.keys[t].hashes()&l.hashes == 0 })
	if len(foreign) > 0 {
		faults = append(faults, "They are joined, but written with different hashes: "+a.describeHashes(hashed)+".")
		f.Measure = cmp.Or(f.Measure, measure(len(foreign), 0, "topics with another hash"))
	}
	l.misplaced = foreign
	for _, t := range topics {
		if apart := a.apart(t, topics); len(apart) > 0 && !slices.Contains(foreign, t) {
			faults = append(faults, "In "+t.Name+", "+a.describeStrays(t, apart))
			f.Measure = cmp.Or(f.Measure, measure(countKeys(apart), 0, "keys apart from their partners"))
			l.misplaced = append(l.misplaced, t)
		}
	}
	if len(faults) == 0 {
		a.judgeQuietJoin(topics)
		return
	}
	a.judged()
	if len(counts) == 1 && len(l.misplaced) == 1 && len(foreign) == 0 {
		f.causes = []cause{{MixedHashes, about(l.misplaced...)}, {SplitKeys, about(l.misplaced...)}}
	}
	l.count = a.joinCount(topics, l)
	f.Summary, f.Fix = strings.Join(faults, " "), a.rearrange(l, topics...)
	if len(foreign) > 0 {
		f.Fix.Advice = a.howToAdopt(first(l.hashes), foreign...) + " " + f.Fix.Advice
	}
	a.report(f)
}

// judgeQuietJoin passes a join only if its keys were seen to lie alike: equal counts do not show that.
func (a *audit) judgeQuietJoin(topics []*admin.Topic) {
	keyed := keep(topics, func(t *admin.Topic) bool { return !a.keyless(t) && len(t.Active()) > 1 })
	shared := partitioner.All
	for _, t := range keyed {
		shared &= a.keys[t].candidates()
	}
	switch {
	case slices.ContainsFunc(keyed, func(t *admin.Topic) bool { return a.keys[t] == nil }):
		a.cannotJudge(about(topics...), "their counts agree, but their keys were not all sampled (needs --sample)")
	case shared == 0:
		a.cannotJudge(about(topics...), "their counts agree, but no one known hash fits their keys "+
			"(compare the producers)")
	default:
		a.judged()
	}
}

// joinCount is the highest count, or that of the plan, or on Partita a multiple of all if that spares a copy.
func (a *audit) joinCount(topics []*admin.Topic, l layout) int {
	counts, _ := countsOf(topics)
	for _, t := range topics {
		l.count = max(l.count, a.config.planned(t.Name).Partitions)
	}
	common := l
	common.count = commonMultiple(append(counts, l.count), 4*l.count)
	needsCopy := func(t *admin.Topic) bool { return common.changes(t) && !a.resizesInPlace(t, common) }
	if a.Software == admin.Partita && common.count > 0 && !slices.ContainsFunc(topics, needsCopy) {
		return common.count
	}
	return l.count
}

// joinHashes returns those that the topics share, or else the most widely used of theirs. It is empty if none is known.
func (a *audit) joinHashes(topics []*admin.Topic) partitioner.Set {
	shared, used := partitioner.All, partitioner.Set(0)
	for _, t := range topics {
		if hashes := a.keys[t].hashes(); hashes != 0 {
			shared, used = shared&hashes, used|partitioner.SetOf(first(hashes))
		}
	}
	if used == 0 {
		return 0
	}
	return cmp.Or(shared, partitioner.SetOf(first(used)))
}

func (a *audit) describeHashes(topics []*admin.Topic) string {
	var parts []string
	for _, t := range topics {
		h := first(a.keys[t].hashes())
		parts = append(parts, fmt.Sprintf("%s by %s (%s)", t.Name, h, h.Clients()))
	}
	return words.Some(parts, 2*maxNames)
}

// apart returns the keys of a joined topic that do not lie where its partners have them. A table's always matter.
// A stream's do until the join has read them, unless its partners are streams that have had the same counts.
func (a *audit) apart(t *admin.Topic, joined []*admin.Topic) []placement {
	strays := a.stranded(t)
	if a.config.planned(t.Name).CustomPartitioner {
		return nil
	} else if len(strays) == 0 || t.Compacted() {
		return strays
	}
	differs := func(other *admin.Topic) bool {
		k := a.keys[other]
		return other.Compacted() || k != nil && !slices.Equal(k.earlierCounts, a.keys[t].earlierCounts)
	}
	if !slices.ContainsFunc(joined, differs) {
		return nil
	}
	joiners := keep(a.Groups, func(g *admin.Group) bool {
		reads := func(other *admin.Topic) bool { return other != t && g.Consumes(other.Name) }
		return g.Consumes(t.Name) && slices.ContainsFunc(joined, reads)
	})
	return keep(strays, func(p placement) bool {
		unread := func(g *admin.Group) bool { return g.Commits[t.Name][p.partition] <= p.Offset }
		return len(joiners) == 0 || slices.ContainsFunc(joiners, unread)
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
