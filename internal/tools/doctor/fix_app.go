package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/plan"
)

// moveApps takes topics to a layout, and with them the state of the applications that read them. It never changes
// a changelog's count alone, nor resets an application: either loses state.
func (a *audit) moveApps(apps []*app, topics []*admin.Topic, l layout) Fix {
	if len(apps) == 1 && a.resizesApp(apps[0], topics, l) {
		return a.resizeApp(apps[0], topics, l.count)
	}
	copied := keep(topics, func(t *admin.Topic) bool {
		// Unread records may lie where an earlier count put them, and so may any of a table.
		unread := func(one *app) bool { return slices.Contains(one.inputs, t) && !a.hasRead(one.group, t) }
		return l.changes(t) || l.broken && (t.Compacted() || slices.ContainsFunc(apps, unread))
	})
	fix := Fix{Risk: MovesData}
	current := map[*admin.Topic]string{} // the names under which the applications go on reading
	var renamed []string
	for _, t := range topics {
		current[t] = t.Name
		if slices.Contains(copied, t) {
			current[t] = a.copyName(t, l.count)
			renamed = append(renamed, current[t])
			fix.Commands = append(fix.Commands, a.copyCommands(t, current[t], l)...)
		}
	}
	fix.Advice = "Stop the application and its producers, and run the commands, which change no existing topic."
	if len(renamed) > 0 {
		fix.Advice += " All clients then move to " + words.Some(renamed, len(renamed)) + "."
	}
	for _, one := range apps {
		id := a.nextID(one, l.count)
		if fixed := a.immovable(one); fixed != nil {
			fix.Advice += fmt.Sprintf(" The keys of %s are not what was hashed, so that state cannot move: start %s "+
				"with application.id=%s, and it builds its state again from what its inputs still hold, and writes "+
				"its results again.", fixed.Name, one.group.Name, id)
			continue
		}
		fix.Commands = append(fix.Commands, a.copyState(one, id, current, l.count)...)
		fix.Advice += fmt.Sprintf(" Start %s with application.id=%s: it finds each key's state in its new partition.",
			one.group.Name, id) + one.countInCode(l.count)
		copied = append(copied, one.changelogs...)
	}
	if l.broken && len(renamed) > 0 {
		fix.Advice += " A copy says if the application will process any record a second time."
	}
	fix.Advice += a.copyCaveats(copied, l)
	return fix
}

// copyState gives a new application id copies of the internal topics, and the commits.
func (a *audit) copyState(one *app, id string, current map[*admin.Topic]string, count int) (commands []string) {
	flags := []string{"--to-group=" + one.group.Name}
	for _, t := range one.inputs {
		flags = append(flags, "--topic="+current[t])
	}
	for _, t := range one.internal() {
		name := id + strings.TrimPrefix(t.Name, one.group.Name)
		commands = append(commands, a.copyCommands(t, name, layout{count: count})...)
		if slices.Contains(one.repartitions, t) {
			flags = append(flags, "--topic="+name)
		}
	}
	return append(commands, a.partita("group reset", id, flags...))
}

func (a *audit) nextID(one *app, count int) string {
	id := fmt.Sprint(one.group.Name, "-", count)
	for n := 2; a.Group(id) != nil; n++ {
		id = fmt.Sprint(one.group.Name, "-", count, "-", n)
	}
	return id
}

// immovable returns a topic of the application whose keys are not those by which its records were placed, or nil.
func (a *audit) immovable(one *app) *admin.Topic {
	for _, t := range one.internal() {
		windowed := slices.Contains(one.changelogs, t) && t.Settings != nil && t.Settings.CleanupPolicy != "compact"
		if windowed || isForeignKeyJoin(t) || a.hasOwnPartitioner(t) {
			return t
		}
	}
	return nil
}

// resizesApp reports whether `topic resize --app` can do the job.
func (a *audit) resizesApp(one *app, topics []*admin.Topic, l layout) bool {
	if a.Software != admin.Partita || len(l.misplaced) > 0 || a.immovable(one) != nil {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(topics, one.internal()), func(t *admin.Topic) bool {
		unread := l.broken && !slices.Contains(one.changelogs, t) && !a.hasRead(one.group, t)
		refused := t.Settings == nil || t.Settings.OrderOff || !plan.Reaches(len(t.Partitions), l.count)
		// A resize would keep only the latest of a key's versions, where a copy keeps them all.
		versioned := slices.Contains(one.changelogs, t) && t.Settings != nil && t.Settings.CompactionLag > 0
		// A shrink needs --discard, which deletes records.
		return unread || versioned || l.changes(t) && (refused || l.count%len(t.Partitions) != 0) ||
			t.Compacted() && len(a.stranded(t)) > 0
	})
}

func (a *audit) resizeApp(one *app, topics []*admin.Topic, count int) Fix {
	others := keep(topics, func(t *admin.Topic) bool { return !one.group.Consumes(t.Name) })
	return Fix{
		Risk: Irreversible,
		Advice: fmt.Sprintf("Stop the producers, let %s read to the end, and stop it. The command takes its topics "+
			"to %s, with each key's state. Delete its local state before it starts again.",
			one.group.Name, words.Count(count, "partition")) + one.countInCode(count),
		Commands: []string{
			a.partitaOn("topic resize", names(others), "--app", one.group.Name, "--to", strconv.Itoa(count)),
		},
	}
}

func (one *app) countInCode(count int) string {
	if len(one.repartitions) == 0 {
		return ""
	}
	return fmt.Sprintf(" If its code gives a repartition topic a count, change that to %d.", count)
}

// hasRead is true only if the group is seen to have nothing left in the topic.
func (a *audit) hasRead(g *admin.Group, t *admin.Topic) bool {
	return !slices.ContainsFunc(t.Partitions, func(p *admin.Partition) bool {
		return p.Log == nil || max(g.Commits[t.Name][p.Number], p.Log.Start) < p.Log.End
	})
}

// restoreInputs is the fix for state that cannot move: the inputs go back to its count.
func (a *audit) restoreInputs(one *app, count int) Fix {
	l, fix := layout{count: count}, Fix{Risk: MovesData}
	all, _ := a.tiedTo(one.inputs)
	wider := keep(all, func(t *admin.Topic) bool { return len(t.Active()) > count })
	var renamed []string
	for _, t := range wider {
		renamed = append(renamed, a.copyName(t, count))
		fix.Commands = append(fix.Commands, a.copyCommands(t, a.copyName(t, count), l)...)
	}
	fix.Advice = fmt.Sprintf("Its state is not stored under the records' keys, and cannot move. So stop the "+
		"producers, copy the input back to %s, and start all clients on %s.",
		words.Count(count, "partition"), words.Some(renamed, len(renamed))) + a.copyCaveats(wider, l)
	if one.group.Type == admin.StreamsGroup {
		fix.Advice += " A streams group refuses a change of topics, so run it once with group.protocol=classic."
	}
	return fix
}
