package pages

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

const maxChildren, maxHeldGroups = 8, 4 // in one row

type growthView struct {
	Head topicHead
	ext.Topic
	Command string // that previews a growth

	// The rest is about one growth: the latest, unless the visitor has chosen another.
	Growth                       *ext.Growth
	Sealed, HeldGroups, Breaches int
	Families                     []family
	FamilyPager                  pager
	Holdings                     []ext.Holding
	HoldingPager                 pager
	Stale                        []ext.Producer
	StalePager                   pager
}

// family is a parent, the children that take keys from it, and the groups that they are withheld from.
type family struct {
	ext.Barrier
	Children               []int
	Held                   []heldGroup
	MoreChildren, MoreHeld int
}

type heldGroup struct {
	Group    string
	Progress bar
}

func growthPage(v *visit) (any, error) {
	_, t, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := growthView{
		Head: head,
		Command: words.Shell("partita", "topic", "grow", "--to", strconv.Itoa(2*head.Partitions), "--dry-run", "--",
			t.Name),
	}
	view.Topic, err = v.source.Growth(v.Context(), t.Name)
	if err != nil || len(view.Growths) == 0 {
		return view, err
	}
	holdings, err := v.source.Holds(v.Context(), ext.HoldsQuery{Topics: []string{t.Name}})
	if err != nil {
		v.lacks("Missing holds", err.Error())
	}
	for _, node := range view.SilentNodes {
		v.lacks("Missing producers", "node "+strconv.Itoa(int(node))+" did not answer")
	}
	chosen := slices.IndexFunc(view.Growths, func(g ext.Growth) bool { return strconv.Itoa(g.To) == v.FormValue("to") })
	if chosen < 0 {
		chosen = len(view.Growths) - 1
	}
	view.Growth = &view.Growths[chosen]
	view.Breaches = view.Growth.Breaches
	for _, h := range holdings {
		view.Breaches += int(h.Breaches)
		if len(h.Holds) > 0 {
			view.HeldGroups++
		}
	}
	for _, f := range view.Growth.Barriers {
		if f.Sealed {
			view.Sealed++
		}
	}
	var barriers []ext.Barrier
	barriers, view.FamilyPager = paginate(v, "parents", view.Growth.Barriers)
	view.Families = families(*view.Growth, barriers, holdings)
	view.Holdings, view.HoldingPager = paginate(v, "groups", holdings)
	view.Stale, view.StalePager = paginate(v, "producers", view.Producers)
	return view, nil
}

func families(g ext.Growth, barriers []ext.Barrier, holdings []ext.Holding) []family {
	held := map[kafka.Partition][]heldGroup{}
	isChild := func(p kafka.Partition) bool { return int(p) >= g.From && int(p) < g.To }
	for _, h := range holdings {
		for _, hold := range h.Holds {
			if slices.ContainsFunc(hold.Partitions, isChild) {
				held[hold.Parent] = append(held[hold.Parent], heldGroup{h.Group, progress(hold)})
			}
		}
	}
	all := make([]family, len(barriers))
	for i, barrier := range barriers {
		groups := held[barrier.Partition]
		f := family{
			Barrier: barrier, Held: groups[:min(len(groups), maxHeldGroups)],
			MoreHeld: max(len(groups)-maxHeldGroups, 0),
		}
		for child := int(barrier.Partition) + g.From; child < g.To && len(f.Children) < maxChildren; child += g.From {
			f.Children = append(f.Children, child)
		}
		f.MoreChildren = g.To/g.From - 1 - len(f.Children)
		all[i] = f
	}
	return all
}

// progress is how near a group is to the barrier that holds it.
func progress(hold ext.Hold) bar {
	switch hold.Reason {
	case ext.Unsealed:
		return bar{Text: "awaits the seal"}
	case ext.Uncommitted:
		return bar{Text: "has no commit"}
	default:
		commit, barrier := *cmp.Or(hold.Committed, new(kafka.Offset)), *cmp.Or(hold.Barrier, new(kafka.Offset))
		b := newBar(words.Number(barrier-commit)+" to go", commit, barrier)
		b.Tone = warn
		return b
	}
}

// withheld returns the partitions that a growth keeps from a group's members now.
func withheld(s *admin.Snapshot, holdings []ext.Holding) map[*admin.Partition]bool {
	all := map[*admin.Partition]bool{}
	for _, h := range holdings {
		for _, p := range h.Withheld() {
			all[s.Partition(h.Topic, int32(p))] = true
		}
	}
	return all
}
