package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

// app is a Kafka Streams application that has internal topics.
type app struct {
	group                            *admin.Group
	inputs, repartitions, changelogs []*admin.Topic
}

func (one *app) internal() []*admin.Topic { return slices.Concat(one.repartitions, one.changelogs) }

func isInternalToStreams(t *admin.Topic) bool {
	return strings.HasSuffix(t.Name, "-changelog") || strings.HasSuffix(t.Name, "-repartition") || isForeignKeyJoin(t)
}

func isForeignKeyJoin(t *admin.Topic) bool {
	return strings.HasSuffix(t.Name, "-topic") && strings.Contains(strings.ToLower(t.Name), "-subscription-re")
}

// indexApps takes a streams group's topics from its topology. Any other's are known by their names and its commits.
func (a *audit) indexApps() {
	owned := map[*admin.Group][]*admin.Topic{}
	for _, t := range keep(a.Topics, isInternalToStreams) {
		owner := a.ownerOf(t)
		owned[owner] = append(owned[owner], t)
	}
	for _, g := range a.Groups {
		one := &app{group: g}
		if len(g.Subtopologies) > 0 {
			one = a.declaredApp(g)
		} else if len(owned[g]) > 0 && a.IsStreams(g) {
			isChangelog := func(t *admin.Topic) bool { return strings.HasSuffix(t.Name, "-changelog") }
			one.changelogs = keep(owned[g], isChangelog)
			one.repartitions = slices.DeleteFunc(owned[g], isChangelog)
			one.inputs = keep(a.TopicsOf(g), func(t *admin.Topic) bool { return !slices.Contains(one.internal(), t) })
		}
		if len(one.internal()) > 0 {
			a.apps = append(a.apps, one)
		}
	}
}

// ownerOf returns the group with the longest name that the topic's starts with, or nil.
func (a *audit) ownerOf(t *admin.Topic) *admin.Group {
	for end := len(t.Name) - 1; end > 0; end-- {
		if t.Name[end] != '-' {
			continue
		}
		if g := a.Group(t.Name[:end]); g != nil {
			return g
		}
	}
	return nil
}

func (a *audit) declaredApp(g *admin.Group) *app {
	var inputs, repartitions, changelogs []string
	for _, s := range g.Subtopologies {
		inputs, changelogs = append(inputs, s.Sources...), append(changelogs, s.Changelogs...)
		repartitions = slices.AppendSeq(repartitions, maps.Keys(s.Repartitions))
	}
	// A table's source can serve as its changelog.
	changelogs = slices.DeleteFunc(changelogs, func(name string) bool { return slices.Contains(inputs, name) })
	return &app{g, a.existing(distinct(inputs)), a.existing(distinct(repartitions)), a.existing(distinct(changelogs))}
}

func checkStreamsTopics(a *audit) {
	a.applies(false, "no Streams application has internal topics")
	wanted := func(t *admin.Topic) bool { return !t.Excluded && !a.ignores(t.Name) }
	claimed := map[*admin.Topic]bool{}
	for _, one := range a.apps {
		all := slices.Concat(one.inputs, one.internal())
		for _, t := range all {
			claimed[t] = true
		}
		switch subject := groupSubject(one.group); {
		case a.ignores(one.group.Name) || !slices.ContainsFunc(all, wanted):
		case len(one.inputs) == 0:
			a.cannotJudge(subject, "its inputs are unknown (audit again once it has members or commits)")
		case slices.ContainsFunc(all, func(t *admin.Topic) bool { return t.Goal != nil }):
			a.cannotJudge(subject, "its topics are being resized (audit again afterwards)")
		default:
			a.judged()
			a.checkApp(one)
		}
	}
	for _, t := range a.topicsWhere(func(t *admin.Topic) bool { return isInternalToStreams(t) && !claimed[t] }) {
		a.cannotJudge(about(t), "no Streams group was seen to own it (start the application, or --ignore the topic)")
	}
}

func (a *audit) checkApp(one *app) {
	var misfits []*admin.Topic
	var parts []string
	severity := Info
	for _, t := range one.internal() {
		fitting := a.countsFor(one, t)
		if len(fitting) == 0 || slices.Contains(fitting, len(t.Active())) || a.ignores(t.Name) {
			continue
		}
		harm, matters := a.harmOf(one, t)
		if !matters {
			continue
		}
		misfits, parts = append(misfits, t), append(parts, t.Name+" has "+words.Number(len(t.Active())))
		if harm.AtLeast(severity) {
			severity = harm
		}
	}
	if len(misfits) == 0 {
		return
	}
	counts, described := countsOf(one.inputs)
	f := Finding{
		Severity: severity, Subject: groupSubject(one.group, slices.Concat(misfits, one.inputs)...),
		Summary: fmt.Sprintf("The partition counts of its internal topics do not fit its inputs: %s, but %s.",
			words.Some(parts, 2*maxNames), described),
		Measure: measure(len(misfits), 0, "internal topics"),
		Consequence: "Streams refuses to run like that. Growing the internal topics, or resetting the application, " +
			"would start it without its state.",
		Fix: a.rearrange(layout{count: slices.Max(counts), broken: true}, one.inputs...),
	}
	if had, _ := countsOf(misfits); len(had) == 1 && had[0] < slices.Max(counts) && a.immovable(one) != nil {
		f.Fix = a.restoreInputs(one, had[0])
	}
	if severity != Error || len(one.group.Subtopologies) == 0 {
		f.Confidence = Likely
	}
	if severity != Error {
		f.Consequence = "That is in order if its code sets that count, or no longer uses the topic. Otherwise " +
			f.Consequence
	}
	a.report(f)
}

// countsFor returns those that an internal topic may have, unless the application's code sets one.
func (a *audit) countsFor(one *app, t *admin.Topic) (counts []int) {
	subtopologies := one.group.Subtopologies
	if len(subtopologies) == 0 {
		feeding := one.inputs
		if slices.Contains(one.changelogs, t) {
			feeding = slices.Concat(feeding, one.repartitions)
		}
		counts, _ = countsOf(feeding)
		return counts
	}
	for _, s := range subtopologies {
		if slices.Contains(s.Changelogs, t.Name) {
			counts = append(counts, a.tasksOf(s))
		}
		if _, reads := s.Repartitions[t.Name]; !reads {
			continue
		}
		// It has a partition for each task that writes it, or as many as what it is joined with.
		sources, _ := countsOf(a.existing(s.Sources))
		counts = append(counts, sources...)
		for name := range s.Repartitions {
			writers := 0
			for _, writer := range subtopologies {
				if slices.Contains(writer.Sinks, name) {
					writers = max(writers, a.tasksOf(writer))
				}
			}
			counts = append(counts, writers)
		}
	}
	return slices.DeleteFunc(counts, func(count int) bool { return count == 0 })
}

// tasksOf is the count of a subtopology's widest input, or 0 if one is missing.
func (a *audit) tasksOf(s admin.Subtopology) int {
	all := slices.AppendSeq(slices.Clone(s.Sources), maps.Keys(s.Repartitions))
	topics := a.existing(all)
	if len(topics) == 0 || len(topics) < len(all) {
		return 0
	}
	counts, _ := countsOf(topics)
	return slices.Max(counts)
}

// harmOf judges an internal topic whose count is not that of its inputs. Only a repartition topic's can be set in code.
func (a *audit) harmOf(one *app, t *admin.Topic) (severity Severity, matters bool) {
	g := one.group
	declared := len(g.Subtopologies) > 0
	if slices.Contains(one.changelogs, t) {
		if !declared && g.Stable() {
			return Warning, true
		}
		return Error, true
	}
	// A stopped group may show a count that was worked out from its inputs as they were.
	isSet := func(s admin.Subtopology) bool { return s.Repartitions[t.Name] == len(t.Active()) }
	switch {
	case declared && !slices.ContainsFunc(g.Subtopologies, isSet):
		return Error, true
	case !one.hasRunAsItIs():
		return Warning, true
	}
	return Info, !declared && !g.Stable()
}

// hasRunAsItIs reports whether the application has been given the last partition of each input, and so has
// accepted their present counts.
func (one *app) hasRunAsItIs() bool {
	return !slices.ContainsFunc(one.inputs, func(t *admin.Topic) bool {
		last := int32(len(t.Active()) - 1)
		_, committed := one.group.Commits[t.Name][last]
		return !committed && !slices.ContainsFunc(one.group.Members, func(m admin.Member) bool {
			return slices.Contains(m.Assigned[t.Name], last)
		})
	})
}
