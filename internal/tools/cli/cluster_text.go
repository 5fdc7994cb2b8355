package cli

import (
	"fmt"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// maxRows bounds a table of partitions or topics, of which there may be 100,000.
const maxRows = 20

// briefTable adds a table of the first items.
func briefTable[T any](page *render.Page, header []string, items []T, row func(T) []string) {
	var rows [][]string
	for _, item := range items[:min(len(items), maxRows)] {
		rows = append(rows, row(item))
	}
	page.Table(header, rows)
	if len(items) > maxRows {
		page.Line("and %d more, which --json lists", len(items)-maxRows)
	}
}

func orNone(optional *string) string {
	if optional == nil {
		return render.None
	}
	return *optional
}

func (s clusterStatus) text(page *render.Page) {
	page.Line("Cluster %s has %s, %s and %s.", s.ID, words.Count(len(s.Nodes), "node"),
		words.Count(s.TopicCount, "topic"), words.Count(s.PartitionCount, "partition"))
	if s.Controller != nil {
		page.Line("Node %d is the controller.", *s.Controller)
	}
	rows := make([][]string, len(s.Nodes))
	for i, n := range s.Nodes {
		rows[i] = []string{
			fmt.Sprint(n.ID), orNone(n.Address), orNone(n.Rack), n.State, orNone(n.Role), fmt.Sprint(n.Replicas),
			fmt.Sprint(n.Leaders),
		}
	}
	page.Table([]string{"NODE", "ADDRESS", "RACK", "STATE", "ROLE", "REPLICAS", "LEADERS"}, rows)

	if len(s.Offline)+len(s.UnderReplicated)+len(s.Damaged) == 0 {
		page.Line("")
		page.Line("Every partition has a leader, and its replicas are in sync.")
	}
	partitionSection(page, "Offline", s.Offline)
	partitionSection(page, "Under-replicated", s.UnderReplicated)
	damageSection(page, s.Damaged)
	partitionSection(page, "Being reassigned", s.Reassigning)
	if len(s.BelowDefault) > 0 {
		page.Line("")
		page.Line(
			"Below the default of %[1]d replicas: %[2]s. `partita cluster rebalance --replicas %[1]d` adds the rest.",
			*s.DefaultFactor, words.Count(len(s.BelowDefault), "topic"))
		briefTable(page, []string{"TOPIC", "REPLICAS"}, s.BelowDefault, func(t topicFactor) []string {
			return []string{t.Name, fmt.Sprint(t.ReplicationFactor)}
		})
	}
	if s.Bucket != nil {
		bucketSection(page, s.Bucket)
	}
}

func partitionSection(page *render.Page, title string, partitions []partitionState) {
	if len(partitions) == 0 {
		return
	}
	page.Line("")
	page.Line("%s: %s.", title, words.Count(len(partitions), "partition"))
	briefTable(page, []string{"TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", "ADDING", "REMOVING"}, partitions,
		func(p partitionState) []string {
			return []string{
				p.Topic, fmt.Sprint(p.Partition), render.Number(p.Leader), render.List(p.Replicas), render.List(p.ISR),
				render.List(p.Adding), render.List(p.Removing),
			}
		})
}

func (r moveReport) text(page *render.Page) {
	switch {
	case r.Copies+r.LeaderChanges+r.UnderWay+len(r.Moves) == 0:
		page.Line("Nothing needs to move.")
	case r.DryRun:
		page.Line("Would copy %s and change %s.",
			words.Count(r.Copies, "replica"), words.Count(r.LeaderChanges, "leader"))
	default:
		page.Line("Copied %s and changed %s.", words.Count(r.Copies, "replica"), words.Count(r.LeaderChanges, "leader"))
	}
	if r.UnderWay > 0 {
		page.Line("That is apart from %s already under way.", words.Count(r.UnderWay, "reassignment"))
	}
	rows := make([][]string, len(r.Nodes))
	for i, n := range r.Nodes {
		rows[i] = []string{
			fmt.Sprint(n.ID), fmt.Sprint(n.OldReplicas), fmt.Sprint(n.NewReplicas), fmt.Sprint(n.OldLeaders),
			fmt.Sprint(n.NewLeaders),
		}
		if n.OldBytes != nil {
			rows[i] = append(rows[i], units.Bytes(*n.OldBytes).String(), units.Bytes(*n.NewBytes).String())
		}
	}
	header := []string{"NODE", "OLD-REPLICAS", "NEW-REPLICAS", "OLD-LEADERS", "NEW-LEADERS"}
	if len(r.Nodes) > 0 && r.Nodes[0].OldBytes != nil {
		header = append(header, "OLD-SIZE", "NEW-SIZE")
	}
	page.Table(header, rows)
	if r.DryRun {
		briefTable(page, []string{"TOPIC", "PARTITION", "OLD", "NEW"}, r.Moves, func(m plannedMove) []string {
			return []string{m.Topic, fmt.Sprint(m.Partition), render.List(m.OldReplicas), render.List(m.NewReplicas)}
		})
	}
}
