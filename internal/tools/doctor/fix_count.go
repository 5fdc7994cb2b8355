package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/plan"
)

// quietCount is enough for a topic with little traffic, and divides in several ways.
const quietCount = 6

// layout is where a fix wants the keys of some topics.
type layout struct {
	count int
	// hashes are those that the topics must share. Without any, each keeps its own.
	hashes partitioner.Set
	// misplaced topics must be dealt afresh, even if they have the count.
	misplaced []*admin.Topic
	// broken means that a Streams application cannot run on the topics as they are, and so cannot drain them.
	broken bool
}

func (l layout) changes(t *admin.Topic) bool {
	return len(t.Active()) != l.count || slices.Contains(l.misplaced, t)
}

// resize is the fix that takes topics to a count, with all that must have the same.
func (a *audit) resize(to int, topics ...*admin.Topic) Fix {
	return a.rearrange(layout{count: to}, topics...)
}

// rearrange changes topics in place only if that is safe for all of them, since a join is broken while some
// have changed and its application still reads the others.
func (a *audit) rearrange(l layout, topics ...*admin.Topic) Fix {
	all, apps := a.tiedTo(topics)
	if l.count >= len(topics[0].Active()) {
		counts, _ := countsOf(all)
		l.count = max(l.count, slices.Max(counts))
	}
	changing := keep(all, l.changes)
	if i := slices.IndexFunc(changing, isManaged); i >= 0 {
		return Fix{Risk: Irreversible, Advice: "The count of " + changing[i].Name +
			" belongs to the broker or framework that made it; do not change it by hand."}
	}
	needsCopy := func(t *admin.Topic) bool { return !a.resizesInPlace(t, l) }
	var fix Fix
	switch custom := keep(keep(changing, needsCopy), a.hasOwnPartitioner); {
	case len(custom) > 0:
		return Fix{Risk: MovesData, Advice: fmt.Sprintf("The keys of %s follow no known hash, so no command can "+
			"place them. Have its own producers write its records again, to a new topic of %s.",
			listed("topic", names(custom)), words.Count(l.count, "partition"))}
	case len(apps) > 0:
		fix = a.moveApps(apps, all, l)
	case slices.ContainsFunc(changing, needsCopy):
		fix = a.copyAll(changing, l)
	default:
		fix = a.resizeInPlace(changing, l.count)
	}
	fix.Steps = true
	if others := keep(changing, func(t *admin.Topic) bool { return !slices.Contains(topics, t) }); len(others) > 0 {
		fix.Advice += fmt.Sprintf(" This includes %s, since a join needs equal counts.", listed("topic", names(others)))
	}
	return fix
}

// tiedTo adds to some topics all that are joined with them, or may be, and returns the applications whose state
// depends on their counts.
func (a *audit) tiedTo(topics []*admin.Topic) (all []*admin.Topic, apps []*app) {
	all = slices.Clone(topics)
	for i := 0; i < len(all); i++ {
		more := slices.Concat(a.existing(a.config.partners(all[i].Name)), a.readAlongside(all[i]))
		for _, one := range a.apps {
			if slices.Contains(one.inputs, all[i]) && !slices.Contains(apps, one) {
				apps, more = append(apps, one), append(more, one.inputs...)
			}
		}
		for _, t := range more {
			if !slices.Contains(all, t) {
				all = append(all, t)
			}
		}
	}
	return all, apps
}

// readAlongside returns the topics of the same count whose partitions a group deals out together with this one's,
// as it must to join them.
func (a *audit) readAlongside(t *admin.Topic) (others []*admin.Topic) {
	for _, r := range a.readers[t] {
		if g := r.group; (g.Assignor == "range" || g.Streams) && len(r.members) > 0 && !a.keyless(t) {
			others = append(others, keep(a.TopicsOf(g), func(other *admin.Topic) bool {
				return other != t && len(other.Active()) == len(t.Active()) && !a.keyless(other) && !isManaged(other) &&
					slices.ContainsFunc(r.members, func(m admin.Member) bool { return m.Reads(other.Name) })
			})...)
		}
	}
	return others
}

// keyless is false unless the topic was seen to be empty, or its sample has no key.
func (a *audit) keyless(t *admin.Topic) bool {
	if k := a.keys[t]; k != nil {
		return k.distinct == 0
	}
	return !slices.ContainsFunc(t.Partitions, func(p *admin.Partition) bool {
		return p.Log == nil || p.Log.End > p.Log.Start
	})
}

func (a *audit) hasOwnPartitioner(t *admin.Topic) bool {
	k := a.keys[t]
	return a.config.planned(t.Name).CustomPartitioner || k != nil && k.distinct > 0 && k.candidates() == 0
}

// resizesInPlace reports whether the topic can change its count with no key reordered or left behind.
func (a *audit) resizesInPlace(t *admin.Topic, l layout) bool {
	from := len(t.Active())
	switch {
	case t.Settings == nil || slices.Contains(l.misplaced, t):
		return false
	case a.Software != admin.Partita || t.Settings.OrderOff && l.count > from:
		return l.count > from && a.keyless(t) && !t.Compacted()
	case !plan.Reaches(len(t.Partitions), l.count):
		return false
	case a.keyless(t):
		return true
	case a.hasOwnPartitioner(t):
		return from%l.count == 0 && !t.Compacted()
	case t.Compacted() && len(a.stranded(t)) > 0:
		return false
	case len(a.config.partners(t.Name)) > 0:
		// Only a table's records move with their keys, and only a multiple is reached without retired partitions.
		return t.Compacted() && l.count%from == 0
	}
	return true
}

func (a *audit) resizeInPlace(topics []*admin.Topic, to int) Fix {
	fix := Fix{Risk: Irreversible}
	var sentences []string
	for _, t := range topics {
		sentences = append(sentences, a.resizeCost(t, to))
	}
	fix.Advice = strings.Join(sentences, " ")
	fix.Commands = []string{a.resizeCommand(topics, to)}
	if a.Software != admin.Partita {
		fix.Advice += " Stop the producers until each group reads the new partitions, " +
			"or auto.offset.reset=latest skips their first records."
	} else if t := topics[0]; len(a.config.partners(t.Name)) > 0 && !a.keyless(t) {
		fix.Advice += " Stop the join until the command ends, or it may miss pairs while keys move."
	}
	return fix
}

func (a *audit) resizeCommand(topics []*admin.Topic, to int) string {
	withoutOrder := func(t *admin.Topic) bool { return t.Settings.OrderOff && to > len(t.Active()) }
	command, flags := "topic resize", []string{"--to", strconv.Itoa(to)}
	if a.Software != admin.Partita {
		command = "topic grow"
	}
	if a.Software != admin.Partita || slices.ContainsFunc(topics, withoutOrder) {
		flags = append(flags, "--unordered")
	}
	return a.partitaOn(command, names(topics), flags...)
}

func (a *audit) resizeCost(t *admin.Topic, to int) string {
	from, verb := len(t.Active()), "Growing"
	if to < from {
		verb = "Shrinking"
	}
	step := fmt.Sprintf("%s %s from %s to %s", verb, t.Name, words.Number(from), words.Count(to, "partition"))
	if a.keyless(t) {
		return step + " moves no keys: none was seen."
	}
	step += " moves " + percent(plan.PreviewResize(from, to).KeysMoved) + " of its keys; "
	if t.Compacted() {
		return step + "Partita takes each one's latest record along, and removes the old ones 15 minutes later."
	}
	return step + "Partita keeps their order for consumer groups."
}

// narrow is the fix for topics that are far too wide. Each keeps twice as many partitions as a group has members.
func (a *audit) narrow(topics []*admin.Topic) Fix {
	fix := Fix{Risk: MovesData}
	var sentences, kept []string
	for _, t := range topics {
		l := layout{count: plan.NarrowTo(len(t.Active()), max(quietCount, 2*a.mostMembers(t)))}
		if l.count == len(t.Active()) {
			l.count /= 2
		}
		all, apps := a.tiedTo([]*admin.Topic{t})
		switch inPlace := a.resizesInPlace(t, l); {
		case len(all) > 1 || len(apps) > 0 || !inPlace && a.hasOwnPartitioner(t):
			kept = append(kept, t.Name)
		case inPlace:
			fix.Risk, fix.Commands = Irreversible, append(fix.Commands, a.resizeCommand(all, l.count))
			sentences = append(sentences, "A resize keeps each key in order for consumer groups.")
		default:
			fix.Commands = append(fix.Commands, a.copyCommands(t, a.copyName(t, l.count), l)...)
			sentences = append(sentences, copySteps)
		}
	}
	if len(kept) > 0 {
		sentences = append(sentences, "Keep the count of "+listed("topic", kept)+
			": a join, an application's state or a partitioner may depend on it.")
	}
	fix.Advice = strings.Join(distinct(sentences), " ")
	return fix
}

// existing returns the topics that have these names.
func (a *audit) existing(names []string) (topics []*admin.Topic) {
	for _, name := range names {
		if t := a.Topic(name); t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}

func keep[T any](items []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !test(item) })
}
