package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Reassignment is a partition's move to other replicas, while it is under way.
type Reassignment struct {
	Topic     string
	Partition int32
	// Replicas has both the old and the new.
	Replicas, Adding, Removing []int32
}

// ListReassignments is for a caller that cannot do without them. A snapshot has them as a source.
func ListReassignments(ctx context.Context, cluster kmsg.Requestor) ([]Reassignment, error) {
	reply, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return reassignmentsIn(reply), Refusal(kerr.ErrorForCode(reply.ErrorCode), text(reply.ErrorMessage))
}

func reassignmentsIn(reply *kmsg.ListPartitionReassignmentsResponse) (all []Reassignment) {
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			all = append(all, Reassignment{t.Topic, p.Partition, p.Replicas, p.AddingReplicas, p.RemovingReplicas})
		}
	}
	return all
}

func (c *collector) reassignments(ctx context.Context) {
	c.inquire(kmsg.ListPartitionReassignments, func(q *inquiry) {
		request := kmsg.NewPtrListPartitionReassignmentsRequest()
		ask(ctx, q, request, func(_ int32, reply *kmsg.ListPartitionReassignmentsResponse) {
			if !q.ok(reply.ErrorCode, "") {
				return
			}
			for _, move := range reassignmentsIn(reply) {
				c.snapshot.Reassigning = true
				if p := c.snapshot.Partition(move.Topic, move.Partition); p != nil {
					p.Adding, p.Removing = move.Adding, move.Removing
				}
			}
		})
	}, Reassignments)
}
