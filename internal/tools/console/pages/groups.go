package pages

import (
	"slices"

	"github.com/partita-log/partita/internal/tools/admin"
)

const maxTopicLinks = 4

type groupsView struct {
	Search nameFilter
	Sort   sorting
	Rows   []groupRow
	Pager  pager
	// Unsure means that a coordinator did not answer, so groups may be missing.
	Unsure, SeeAll bool
}

// groupRow sums a group up.
type groupRow struct {
	*admin.Group
	Size, Idle total // of its members
	Topics     []*admin.Topic
	MoreTopics int
	Lag        total
	LagBar     bar
}

// Tone is that of the group's state. It is good only if the rest of the group could be seen too.
func (r groupRow) Tone() tone {
	switch {
	case r.State == "Stable" && !r.Size.partial && !r.Lag.partial:
		return good
	case r.State == "Stable" || r.State == "Empty" || r.State == "Dead":
		return plain
	}
	return warn
}

// everyMember includes those of whom it is not known what they read, as in a rebalance.
func everyMember(g *admin.Group) []admin.Member { return slices.Concat(g.Members, g.OpaqueMembers) }

// assignmentsKnown reports whether a partition that no member has is read by nobody.
func assignmentsKnown(g *admin.Group) bool { return !g.MembersUnknown && len(g.OpaqueMembers) == 0 }

func (v *visit) newGroupRow(meter lagMeter, g *admin.Group) groupRow {
	topics := meter.TopicsOf(g)
	row := groupRow{
		Group: g, Topics: topics[:min(len(topics), maxTopicLinks)], MoreTopics: max(len(topics)-maxTopicLinks, 0),
		Size: counted(len(g.Members)+len(g.OpaqueMembers), g.MembersUnknown), Lag: meter.ofGroup(g, v.sight.AllTopics),
	}
	row.Idle.partial = row.Size != total{} && !g.Stable()
	for _, m := range g.Members {
		if g.IsIdle(m) {
			row.Idle.add(1)
		}
	}
	return row
}

// readGroups reports whether groups may be missing, or what is known of some.
func (v *visit) readGroups(r *admin.Reader, choose func([]*admin.Group) []*admin.Group) (unsure bool) {
	r.ReadGroups(v.Context(), choose)
	v.source.NoteUncoordinated(r.Snapshot)
	_, members := r.Gaps[admin.Members]
	_, commits := r.Gaps[admin.Commits]
	return members || commits
}

var groupRanks = ranks[groupRow]{
	"lag":     func(r groupRow) float64 { return r.Lag.rank() },
	"members": func(r groupRow) float64 { return r.Size.rank() },
}

func groupsPage(v *visit) (any, error) {
	r, err := v.source.Read(v.Context())
	if err != nil {
		return nil, err
	}
	view := groupsView{Search: v.nameFilter(), Sort: v.sorting("groups", "sort"), SeeAll: v.sight.AllGroups}
	sorted := groupRanks[view.Sort.By] != nil // which takes the figures of every group, and not only of a page
	view.Unsure = v.readGroups(r, func(groups []*admin.Group) []*admin.Group {
		groups = slices.DeleteFunc(groups, func(g *admin.Group) bool { return !view.Search.matches(g.Name) })
		if !sorted {
			groups, view.Pager = paginate(v, "groups", groups)
		}
		return groups
	})
	v.readListedOffsets(r, r.TopicsOf(r.Groups...))
	v.noteGaps(r.Snapshot)
	v.noteHiddenGroups()
	v.noteHiddenLag()
	meter := newLagMeter(r.Snapshot)
	var highest total
	for _, g := range r.Groups {
		row := v.newGroupRow(meter, g)
		highest.raise(row.Lag)
		view.Rows = append(view.Rows, row)
	}
	if sorted {
		sortRows(view.Sort, view.Rows, groupRanks)
		view.Rows, view.Pager = paginate(v, "groups", view.Rows)
	}
	for i, row := range view.Rows {
		view.Rows[i].LagBar = lagBar(row.Lag, highest)
	}
	return view, nil
}
