package pages

import (
	"context"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// condition is how a partition stands, from the worst.
type condition int

const (
	offline condition = iota
	// unconfirmed means that the metadata relies on a broker that does not answer, so it may be out of date.
	unconfirmed
	underReplicated
	inSync
)

func (v *visit) isSilent(broker int32) bool {
	return slices.Contains(v.roll.Silent, kafka.NodeID(broker))
}

func (v *visit) conditionOf(p *admin.Partition) condition {
	switch {
	case p.Leader < 0:
		return offline
	case slices.ContainsFunc(p.ISR, v.isSilent):
		return unconfirmed
	case p.Ailing():
		return underReplicated
	}
	return inSync
}

// health counts the partitions that need attention.
type health struct{ Offline, Unconfirmed, UnderReplicated int }

func (h *health) count(v *visit, partitions []*admin.Partition) {
	for _, p := range partitions {
		switch v.conditionOf(p) {
		case offline:
			h.Offline++
		case unconfirmed:
			h.Unconfirmed++
		case underReplicated:
			h.UnderReplicated++
		case inSync:
		}
	}
}

// readMoves tells a replica that is being added from one that has fallen behind. It asks only where that matters.
func readMoves(ctx context.Context, r *admin.Reader) {
	if slices.ContainsFunc(r.Topics, func(t *admin.Topic) bool {
		return slices.ContainsFunc(t.Partitions, (*admin.Partition).Ailing)
	}) {
		r.ReadReassignments(ctx)
	}
}

// troubleRow is a topic's partitions that need attention, each kind as ranges.
type troubleRow struct {
	Topic      string
	Partitions int
	health
	OfflineIn, UnconfirmedIn, UnderReplicatedIn string
	Brokers                                     string // whose replicas are at fault
}

func (v *visit) newTroubleRow(t *admin.Topic) troubleRow {
	row := troubleRow{Topic: t.Name, Partitions: len(t.Partitions)}
	row.count(v, t.Partitions)
	var numbers [inSync + 1][]int32
	var brokers []int32
	for _, p := range t.Partitions {
		c := v.conditionOf(p)
		numbers[c] = append(numbers[c], p.Number)
		for _, id := range p.Replicas {
			faulty := c == offline || v.isSilent(id) || slices.Contains(p.Missing(), id)
			if faulty && !slices.Contains(brokers, id) {
				brokers = append(brokers, id)
			}
		}
	}
	slices.Sort(brokers)
	row.Brokers, row.OfflineIn = numbered("broker", brokers), numbered("partition", numbers[offline])
	row.UnconfirmedIn = numbered("partition", numbers[unconfirmed])
	row.UnderReplicatedIn = numbered("partition", numbers[underReplicated])
	return row
}

// numbered writes "broker 3" or "partitions 0–5, 8".
func numbered[N ~int32](noun string, numbers []N) string {
	if len(numbers) > 1 {
		noun += "s"
	}
	return noun + " " + ranges(numbers)
}

// replica is a broker in a partition's list of them.
type replica struct {
	ID                  int32
	Leads, Lags, Silent bool
}

func (v *visit) replicasOf(p *admin.Partition) []replica {
	all := make([]replica, len(p.Replicas))
	for i, id := range p.Replicas {
		all[i] = replica{id, id == p.Leader, !slices.Contains(p.ISR, id), v.isSilent(id)}
	}
	return all
}
