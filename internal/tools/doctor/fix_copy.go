package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/plan"
)

const copySteps = "Stop the producers and the groups, run the copy, and start them on the new topic. " +
	"A first run while they work shortens that stop. The old topic is only read."

// copyAll is the fix that leaves the topics as they are, and puts all their records where a layout wants them.
func (a *audit) copyAll(topics []*admin.Topic, l layout) Fix {
	fix := Fix{Risk: MovesData}
	for _, t := range topics {
		fix.Commands = append(fix.Commands, a.copyCommands(t, a.copyName(t, l.count), l)...)
	}
	fix.Advice = a.whyCopy(topics[0], l) + " " + copySteps + a.copyCaveats(topics, l)
	if t := topics[0]; len(topics) == 1 && a.keys[t] == nil && a.resizesWithoutKeys(t, l) {
		fix.Advice += " If --sample finds no keys, the fix is to grow it in place."
	}
	return fix
}

func (a *audit) resizesWithoutKeys(t *admin.Topic, l layout) bool {
	return l.count > len(t.Active()) && !t.Compacted() && len(a.config.partners(t.Name)) == 0
}

func (a *audit) whyCopy(t *admin.Topic, l layout) string {
	from := len(t.Active())
	if slices.Contains(l.misplaced, t) {
		return fmt.Sprintf("Copy %s: the copy has each key's records in order, in the partition where it belongs.",
			t.Name)
	}
	moved := percent(plan.PreviewResize(from, l.count).KeysMoved) + " of its keys"
	harm := "reorder " + moved
	switch {
	case l.count < from && a.Software != admin.Partita:
		return fmt.Sprintf("Kafka cannot lower a count, so copy %s to %s.", t.Name, words.Count(l.count, "partition"))
	case len(a.config.partners(t.Name)) > 0:
		harm = "leave " + moved + " apart from their partners"
	case t.Compacted():
		harm = "strand " + moved
	}
	return fmt.Sprintf("Copy %s to %s: changing its count in place could %s.",
		t.Name, words.Count(l.count, "partition"), harm)
}

// copyCaveats names what the commands assume, and whom they leave out.
func (a *audit) copyCaveats(topics []*admin.Topic, l layout) (text string) {
	var shares []string
	for _, t := range topics {
		for _, g := range a.consumers[t.Name] {
			if g.Shares() {
				shares = append(shares, g.Name)
			}
		}
		hashes := a.hashesFor(t, l) &^ partitioner.SetOf(partitioner.Murmur2Unmasked)
		if h := first(hashes); hashes.Len() > 1 && !strings.Contains(text, "--hash") {
			text += fmt.Sprintf(" The keys of %s do not show their hash: change --hash unless its producers "+
				"use %s (%s).", t.Name, h, h.Clients())
		}
	}
	if len(shares) > 0 {
		text += " Let the share " + listed("group", distinct(shares)) +
			" finish the old topic, and start on the new one at its end."
	}
	return text
}

// hashesFor returns those by which a copy may place the keys. Without any, the copy finds that out itself.
func (a *audit) hashesFor(t *admin.Topic, l layout) partitioner.Set {
	own := a.hashesOf(t)
	return cmp.Or(own&l.hashes, l.hashes, own)
}

// copyName returns one that is free, or that an earlier run of the same copy has taken.
func (a *audit) copyName(t *admin.Topic, count int) string {
	name := plan.CopyName(t.Name, count)
	for n := 2; a.Topic(name) != nil && !a.isCopying(t, name); n++ {
		name = plan.CopyName(t.Name, count, n)
	}
	return name
}

func (a *audit) isCopying(t *admin.Topic, target string) bool {
	progress := a.Group(plan.CopyGroupPrefix + target)
	return progress != nil && progress.Consumes(t.Name)
}

// copyCommands moves every group that has commits. One run takes only so many, and a further run copies nothing twice.
func (a *audit) copyCommands(t *admin.Topic, target string, l layout) (commands []string) {
	flags := []string{"--partitions", strconv.Itoa(l.count)}
	if hashes := a.hashesFor(t, l); hashes != 0 {
		flags = append(flags, "--hash", first(hashes).String())
	}
	var groups []string
	for _, g := range a.consumers[t.Name] {
		if len(g.Commits[t.Name]) > 0 && !g.Shares() && !strings.HasPrefix(g.Name, plan.CopyGroupPrefix) {
			groups = append(groups, "--group", g.Name)
		}
	}
	for len(commands) == 0 || len(groups) > 0 {
		some := min(len(groups), 2*plan.MaxCopyGroups)
		commands = append(commands,
			a.partitaOn("topic copy", []string{t.Name, target}, slices.Concat(flags, groups[:some])...))
		groups = groups[some:]
	}
	return commands
}
