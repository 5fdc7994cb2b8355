package heal

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

// CheckShrinks returns a refusal, or nil, for each reassignment. One that only takes replicas away is refused if one
// that stays is damaged, since one that goes may have the last good copy. One that adds a replica needs no check: that
// cannot catch up without a good copy of every batch.
func (h *Healer) CheckShrinks(ctx context.Context, requests []controller.Reassignment) []error {
	type holder struct {
		node kafka.NodeID
		id   store.ReplicaID
	}
	image, questions, askers := h.Image(), map[kafka.NodeID]question{}, map[holder]int{}
	for i, r := range requests {
		topic := image.Topic(r.Topic)
		if topic == nil || !topic.Partitions.Has(r.Partition) {
			continue
		}
		state := topic.Partitions.At(r.Partition)
		isNew := func(node kafka.NodeID) bool { return !slices.Contains(state.Replicas, node) }
		if len(r.Replicas) >= len(state.Replicas) || slices.ContainsFunc(r.Replicas, isNew) {
			continue
		}
		for _, node := range r.Replicas {
			id := store.ReplicaID{Topic: topic.ID, Partition: r.Partition}
			id.AssignedAt, _ = state.AssignedAt(node)
			if n := image.Node(node); n != nil && !n.Fenced {
				askers[holder{node, id}] = i
				questions[node] = question{Check: append(questions[node].Check, id)}
			}
		}
	}
	refusals := make([]error, len(requests))
	for _, result := range h.endpoint.AskAll(ctx, questions) {
		for _, id := range result.Response.Damaged {
			if i, asked := askers[holder{result.Node, id}]; asked {
				refusals[i] = kafka.Errorf(kerr.InvalidReplicaAssignment,
					"the replica on node %d is damaged, and one that would go may have the only good copy; "+
						"run `partita repair` on the topic first", result.Node)
			}
		}
	}
	return refusals
}
