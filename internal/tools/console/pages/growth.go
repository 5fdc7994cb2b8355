package pages

import (
	"slices"
	"strconv"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/narrate"
)

const maxCellsInRow, maxGroupsInRow = 8, 4

type growthView struct {
	Head topicHead
	ext.Topic
	Command string // that previews a resize

	Count                   int // of the partitions that take records
	Remarks                 []narrate.Remark
	WaitingGroups, Breaches total
	Unsure                  bool // a coordinator did not answer
	Holdings                []ext.Holding
	HoldingPager            pager
	Stale                   []ext.Producer
	StalePager              pager

	// The rest is about one step: the latest, unless the visitor has chosen another.
	Step      *ext.Growth
	StepPlace int // among the Growths
	Moves     []move
	MovePager pager
}

// move is some partitions that keys have left, and those to which they have gone. One of the two sides has only one.
type move struct {
	From, To cells
	Unsealed string // what it waits for until the end of the older records is known
	Waiting  []waitingGroup
	More     int // groups
}

type cells struct {
	Shown []kafka.Partition
	More  int
}

type waitingGroup struct {
	Group    string
	Progress bar
}

func growthPage(v *visit) (any, error) {
	_, t, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := growthView{
		Head: head, Count: head.Active,
		Command: words.Shell("partita", "topic", "resize", "--to", strconv.Itoa(2*head.Active), "--dry-run", "--",
			t.Name),
	}
	view.Topic, err = v.source.Growth(v.Context(), t.Name)
	view.Remarks = narrate.Resize(view.Topic, time.Now())
	if err != nil || len(view.Growths) == 0 {
		return view, err
	}
	holdings, err := v.source.Holds(v.Context(), ext.HoldsQuery{Topics: []string{t.Name}})
	view.sumUp(holdings)
	if err != nil {
		v.lacks("Missing groups", err.Error())
		view.Unsure = true
	}
	v.noteHiddenGroups()
	view.WaitingGroups.partial = view.Unsure || !v.sight.AllGroups
	view.Breaches.partial = view.WaitingGroups.partial
	for _, node := range view.SilentNodes {
		v.lacks("Missing producers", "node "+strconv.Itoa(int(node))+" did not answer")
	}
	view.StepPlace, err = strconv.Atoi(v.FormValue("step"))
	if err != nil || view.StepPlace < 0 || view.StepPlace >= len(view.Growths) {
		view.StepPlace = len(view.Growths) - 1
	}
	view.Step = &view.Growths[view.StepPlace]
	var kept []kafka.Partition
	kept, view.MovePager = paginate(v, "moves", lasting(*view.Step))
	view.Moves = moves(*view.Step, kept, holdings)
	view.Holdings, view.HoldingPager = paginate(v, "groups", holdings)
	view.Stale, view.StalePager = paginate(v, "producers", view.Producers)
	return view, nil
}

// sumUp covers every step, so that the choice of one hides no trouble.
func (view *growthView) sumUp(holdings []ext.Holding) {
	for _, g := range view.Growths {
		view.Breaches.add(int64(g.Breaches))
		view.Remarks = append(view.Remarks, narrate.Troubles(g)...)
	}
	for _, h := range holdings {
		view.Breaches.add(int64(h.Breaches))
		if len(h.Holds) > 0 {
			view.WaitingGroups.add(1)
		}
		if shared, ok := narrate.Sharing(h); ok && len(view.Remarks) < pageRows {
			view.Remarks = append(view.Remarks, shared)
		}
	}
}

// lasting lists the partitions that take records both before and after an ordered step. Each has a move.
func lasting(g ext.Growth) (partitions []kafka.Partition) {
	for p := 0; g.Ordered && p < min(g.From, g.To); p++ {
		partitions = append(partitions, kafka.Partition(p))
	}
	return partitions
}

// moves has a row for each of some lasting partitions. The step adds or retires those of the same remainder.
func moves(g ext.Growth, lasting []kafka.Partition, holdings []ext.Holding) []move {
	fewer, more := kafka.Partition(min(g.From, g.To)), kafka.Partition(max(g.From, g.To))
	unsealed := map[kafka.Partition]string{}
	for _, b := range narrate.Unsealed(g) {
		unsealed[b.Partition%fewer] = narrate.SealWait(b)
	}
	waiting := waitingByMove(g, holdings)
	all := make([]move, len(lasting))
	for i, p := range lasting {
		var others cells
		for other := p + fewer; other < more && len(others.Shown) < maxCellsInRow; other += fewer {
			others.Shown = append(others.Shown, other)
		}
		others.More = int(more/fewer) - 1 - len(others.Shown)
		groups := waiting[p]
		all[i] = move{
			From: cells{Shown: []kafka.Partition{p}}, To: others, Unsealed: unsealed[p],
			Waiting: groups[:min(len(groups), maxGroupsInRow)], More: max(len(groups)-maxGroupsInRow, 0),
		}
		if g.To < g.From {
			all[i].From, all[i].To = all[i].To, all[i].From
		}
	}
	return all
}

// waitingByMove lists each group once for a move in whose targets it waits. It goes by the targets, because the
// older records may lie in any partition that an earlier step took the keys from.
func waitingByMove(g ext.Growth, holdings []ext.Holding) map[kafka.Partition][]waitingGroup {
	first, end, fewer := g.From, g.To, kafka.Partition(min(g.From, g.To))
	if g.To < g.From {
		first = 0
	}
	waiting := map[kafka.Partition][]waitingGroup{}
	for _, h := range holdings {
		holds := map[kafka.Partition][]ext.Hold{}
		for _, hold := range h.Holds {
			var rows []kafka.Partition
			for _, p := range hold.Partitions {
				if int(p) >= first && int(p) < end {
					rows = append(rows, p%fewer)
				}
			}
			slices.Sort(rows)
			for _, row := range slices.Compact(rows) {
				holds[row] = append(holds[row], hold)
			}
		}
		for row, found := range holds {
			waiting[row] = append(waiting[row], waitingGroup{h.Group, progress(found)})
		}
	}
	return waiting
}

// progress is how near a group is to the end of some waits.
func progress(holds []ext.Hold) bar {
	switch left := narrate.Sum(holds); {
	case left.Records > 0:
		b := newBar(words.Number(left.Records)+" to go", left.Committed, left.Committed+left.Records)
		b.Tone = warn
		return b
	case left.Unsealed:
		return bar{Text: "more may come"}
	}
	return bar{Text: "has no commit"}
}
