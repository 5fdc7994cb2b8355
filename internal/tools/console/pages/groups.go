package pages

import (
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/tools/doctor"
)

const maxTopicLinks = 4

type groupsView struct {
	Search string
	Rows   []groupRow
	Pager  pager
}

// groupRow sums a group up.
type groupRow struct {
	*doctor.Group
	Idle       int
	Topics     []*doctor.Topic
	MoreTopics int
	Lag        int64
	LagBar     bar
}

// Tone is that of the group's state.
func (r groupRow) Tone() tone {
	switch r.State {
	case "Stable":
		return good
	case "Empty", "Dead":
		return plain
	default:
		return warn
	}
}

// topicsOf returns those that the groups read or have read, of those that the visitor may see.
func topicsOf(s *doctor.Snapshot, groups ...*doctor.Group) (topics []*doctor.Topic) {
	names := map[string]bool{}
	for _, g := range groups {
		for topic := range g.Commits {
			names[topic] = true
		}
		for _, m := range g.Members {
			for topic := range m.Assigned {
				names[topic] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if t := s.Topic(name); t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}

func assignedTo(m doctor.Member) (count int) {
	for _, partitions := range m.Assigned {
		count += len(partitions)
	}
	return count
}

// isIdle is false during a rebalance, when no member need have anything.
func isIdle(g *doctor.Group, m doctor.Member) bool { return g.State == "Stable" && assignedTo(m) == 0 }

func newGroupRow(s *doctor.Snapshot, g *doctor.Group) groupRow {
	topics := topicsOf(s, g)
	row := groupRow{
		Group: g, Topics: topics[:min(len(topics), maxTopicLinks)], MoreTopics: max(len(topics)-maxTopicLinks, 0),
		Lag: unknown,
	}
	for _, t := range topics {
		row.Lag = add(row.Lag, totalLag(g, t))
	}
	if slices.ContainsFunc(topics, lacksOffsets) {
		row.Lag = unknown // rather than a part of it
	}
	for _, m := range g.Members {
		if isIdle(g, m) {
			row.Idle++
		}
	}
	return row
}

func groupsPage(v *visit) (any, error) {
	ctx, view := v.Context(), groupsView{Search: v.FormValue("search")}
	r, err := v.source.Read(ctx)
	if err != nil {
		return nil, err
	}
	r.ReadGroups(ctx, func(groups []*doctor.Group) []*doctor.Group {
		groups, view.Pager = paginate(v, "groups",
			slices.DeleteFunc(groups, func(g *doctor.Group) bool { return !matches(g.Name, view.Search) }))
		return groups
	})
	r.ReadOffsets(ctx, affordable(topicsOf(r.Snapshot, r.Groups...))...)
	v.noteGaps(r.Snapshot)
	lags := make([]int64, len(r.Groups))
	for i, g := range r.Groups {
		view.Rows = append(view.Rows, newGroupRow(r.Snapshot, g))
		lags[i] = view.Rows[i].Lag
	}
	for i, b := range lagBars(lags) {
		view.Rows[i].LagBar = b
	}
	return view, nil
}
