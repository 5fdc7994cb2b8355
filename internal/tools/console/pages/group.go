package pages

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/narrate"
)

// maxCells is how many of a member's partitions of one topic are drawn, before they are written as ranges.
const maxCells = 16

type groupView struct {
	Sum         groupRow
	Partitions  total
	Lag         *timeline // nil if the visitor may not describe the group
	Resizes     []resizeNotice
	Assigned    bool // it is known who reads what
	Members     []memberRow
	MemberSort  sorting
	MemberPager pager
	Rows        []commitRow
	Sort        sorting
	Pager       pager
}

// resizeNotice is what a topic's resize means for the group.
type resizeNotice struct {
	Topic string
	narrate.Remark
}

type memberRow struct {
	admin.Member
	Idle       bool
	Shares     []share
	MoreShares int
	Lag        total
	LagBar     bar
}

// share is a member's partitions of one topic.
type share struct {
	Topic, Ranges string
	Cells         []int32
}

type commitRow struct {
	Topic string
	*admin.Partition
	Readers            []*admin.Member // several only in a share group
	Waiting, Retired   bool
	Committed, Written int64
	Lag                total
	LagBar             bar
}

func groupPage(v *visit) (any, error) {
	ctx, id := v.Context(), v.FormValue("id")
	r, err := v.source.Read(ctx)
	if err != nil {
		return nil, err
	}
	if unsure := v.readGroups(r, admin.OnlyGroup(id)); len(r.Groups) == 0 && unsure {
		return nil, &problem{
			http.StatusServiceUnavailable, "The group's coordinator did not answer",
			fmt.Sprintf("It is not known whether there is a group %.200q: %s.", id, r.Gaps[admin.Members].Reason),
		}
	} else if len(r.Groups) == 0 {
		return nil, &problem{
			http.StatusNotFound, "No such group",
			fmt.Sprintf("There is no group %.200q, or no ACL lets you describe it.", id),
		}
	}
	g := r.Groups[0]
	holdings, err := v.source.Holds(ctx, ext.HoldsQuery{Group: &id})
	if err != nil {
		v.lacks("Missing waits for older records", err.Error())
	}
	v.readResizes(r)
	topics := r.TopicsOf(g)
	r.ReadOffsets(ctx, topics...)
	v.noteGaps(r.Snapshot)
	v.noteHiddenLag()
	v.title = name(id)

	view := groupView{
		Sum: v.newGroupRow(newLagMeter(r.Snapshot), g), Lag: v.lagChart(id, topics), Resizes: resizeNotices(holdings),
		Assigned: assignmentsKnown(g), MemberSort: v.sorting("members", "member-sort"),
		Sort: v.sorting("partitions", "sort"),
	}
	view.listMembers(v, r.Snapshot, g)
	view.listPartitions(v, commitRows(r.Snapshot, g, topics, stopped(r.Snapshot, holdings)))
	view.Partitions = counted(view.Pager.Total, !r.TopicsKnown(g) || !v.sight.AllTopics)
	return view, nil
}

// lagChart takes those of the group's topics that the visitor may see.
func (v *visit) lagChart(group string, topics []*admin.Topic) *timeline {
	switch {
	case !v.sight.Describes(acl.Group(group)): // who may describe the cluster is told that it exists
		return nil
	case v.sight.AllTopics:
		return new(lagTimeline(v.history.Lag(group)))
	}
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	chart := lagTimeline(v.history.LagWithin(group, names))
	chart.Notes = append(chart.Notes, "Your ACLs show it only for times when the group had just the topics below.")
	return &chart
}

func (view *groupView) listMembers(v *visit, s *admin.Snapshot, g *admin.Group) {
	var rows []memberRow
	var highest total
	for _, m := range everyMember(g) {
		row := memberRow{Member: m, Idle: g.IsIdle(m), Lag: unknownTotal}
		row.Host = strings.TrimPrefix(m.Host, "/") // Kafka writes an address as Java does
		if m.PartitionCount() > 0 {
			row.Lag = lagTotal(s.MemberLag(g, m))
		}
		highest.raise(row.Lag)
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b memberRow) int {
		return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.ID, b.ID))
	})
	sortRows(view.MemberSort, rows, ranks[memberRow]{"lag": func(r memberRow) float64 { return r.Lag.rank() }})
	view.Members, view.MemberPager = paginate(v, "members", rows)
	for i := range view.Members {
		row := &view.Members[i]
		shares := sharesOf(s, row.Member)
		row.Shares, row.MoreShares = shares[:min(len(shares), maxTopicLinks)], max(len(shares)-maxTopicLinks, 0)
		row.LagBar = lagBar(row.Lag, highest)
	}
}

func (view *groupView) listPartitions(v *visit, rows []commitRow) {
	var highest total
	for _, row := range rows {
		highest.raise(row.Lag)
	}
	sortRows(view.Sort, rows, ranks[commitRow]{"lag": func(r commitRow) float64 { return r.Lag.rank() }})
	view.Rows, view.Pager = paginate(v, "partitions", rows)
	for i, row := range view.Rows {
		view.Rows[i].LagBar = lagBar(row.Lag, highest)
	}
}

func resizeNotices(holdings []ext.Holding) (notices []resizeNotice) {
	for _, h := range holdings {
		for _, said := range narrate.Group(h) {
			notices = append(notices, resizeNotice{h.Topic, said})
		}
	}
	return notices[:min(len(notices), pageRows)]
}

// stopped returns the partitions in which a group waits for older records.
func stopped(s *admin.Snapshot, holdings []ext.Holding) map[*admin.Partition]bool {
	all := map[*admin.Partition]bool{}
	for _, h := range holdings {
		for _, p := range h.Withheld() {
			all[s.Partition(h.Topic, int32(p))] = true
		}
	}
	return all
}

// sharesOf leaves out the topics that the visitor may not see.
func sharesOf(s *admin.Snapshot, m admin.Member) (shares []share) {
	for _, topic := range slices.Sorted(maps.Keys(m.Assigned)) {
		switch numbers := slices.Sorted(slices.Values(m.Assigned[topic])); {
		case s.Topic(topic) == nil:
		case len(numbers) > maxCells:
			shares = append(shares, share{Topic: topic, Ranges: ranges(numbers)})
		case len(numbers) > 0:
			shares = append(shares, share{Topic: topic, Cells: numbers})
		}
	}
	return shares
}

func commitRows(
	s *admin.Snapshot, g *admin.Group, topics []*admin.Topic, stopped map[*admin.Partition]bool,
) (rows []commitRow) {
	readers := map[*admin.Partition][]*admin.Member{}
	for i, m := range g.Members {
		for topic, numbers := range m.Assigned {
			for _, number := range numbers {
				p := s.Partition(topic, number)
				readers[p] = append(readers[p], &g.Members[i])
			}
		}
	}
	for _, t := range topics {
		rows = slices.Grow(rows, len(t.Partitions))
		for _, p := range t.Partitions {
			rows = append(rows, commitRow{
				Topic: t.Name, Partition: p, Readers: readers[p], Waiting: stopped[p], Retired: t.IsRetired(p),
				Committed: int64(g.Commit(t.Name, p.Number)), Written: endOf(p), Lag: lagTotal(g.PartitionLag(t, p)),
			})
		}
	}
	return rows
}
