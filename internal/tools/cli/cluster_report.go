package cli

import (
	"github.com/partita-log/partita/internal/tools/cli/reassign"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// moveReport is the result of rebalance, and most of that of decommission.
type moveReport struct {
	DryRun        bool          `json:"dry_run"`
	Copies        int           `json:"copies"`
	LeaderChanges int           `json:"leader_changes"`
	UnderWay      int           `json:"under_way"`
	Nodes         []nodeChange  `json:"nodes"`
	Moves         []plannedMove `json:"moves"`
}

type nodeChange struct {
	ID          int32 `json:"id"`
	OldReplicas int   `json:"old_replicas"`
	NewReplicas int   `json:"new_replicas"`
	OldLeaders  int   `json:"old_leaders"`
	NewLeaders  int   `json:"new_leaders"`
	// The bytes are null unless the sizes were read.
	OldBytes *int64 `json:"old_bytes"`
	NewBytes *int64 `json:"new_bytes"`
}

type plannedMove struct {
	Topic       string  `json:"topic"`
	Partition   int32   `json:"partition"`
	OldReplicas []int32 `json:"old_replicas"`
	NewReplicas []int32 `json:"new_replicas"`
}

func newMoveReport(job reassign.Job, dryRun bool) moveReport {
	r := moveReport{DryRun: dryRun, Moves: make([]plannedMove, len(job.Moves))}
	for i, m := range job.Moves {
		r.Moves[i] = plannedMove{m.Topic, m.Number, m.Replicas, m.Target}
		r.Copies += m.Copies()
	}
	oldReplicas := map[int32]int{}
	newReplicas := map[int32]int{}
	oldLeaders := map[int32]int{}
	newLeaders := map[int32]int{}
	oldBytes := map[int32]int64{}
	newBytes := map[int32]int64{}
	for i, after := range job.After() {
		before := job.Cluster.Partitions[i]
		for _, node := range before.Settled() {
			oldReplicas[node]++
			oldBytes[node] += before.Bytes
		}
		for _, node := range after.Replicas {
			newReplicas[node]++
			newBytes[node] += before.Bytes
		}
		oldLeaders[before.Leader]++
		newLeaders[after.Leader]++
		if after.Leader != before.Leader {
			r.LeaderChanges++
		}
		if before.Moving() {
			r.UnderWay++
		}
	}
	for _, n := range job.Cluster.Nodes {
		change := nodeChange{n.ID, oldReplicas[n.ID], newReplicas[n.ID], oldLeaders[n.ID], newLeaders[n.ID], nil, nil}
		if job.Cluster.Weighed {
			change.OldBytes, change.NewBytes = new(oldBytes[n.ID]), new(newBytes[n.ID])
		}
		r.Nodes = append(r.Nodes, change)
	}
	return r
}

type decommissionReport struct {
	moveReport
	Node int32 `json:"node"`
}

func (r decommissionReport) text(page *render.Page) {
	r.moveReport.text(page)
	if !r.DryRun {
		page.Line("")
		page.Line("Node %d is no longer in the cluster. Stop it if it still runs; its data directory can be deleted.",
			r.Node)
	}
}
