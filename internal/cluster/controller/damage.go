package controller

import (
	"context"
	"log/slog"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// Replica names one of this node's replicas.
type Replica struct {
	Topic      kafka.TopicID
	Partition  kafka.Partition
	AssignedAt metadata.Index
}

// ReportDamage has this node's damaged replicas assigned anew, which makes it
// delete them and copy them afresh. A replica is left as it is unless another
// one holds every committed record.
func (c *Controller) ReportDamage(ctx context.Context, replicas []Replica) error {
	return c.commitOwn(ctx, func(d *decision) error {
		d.replaceDamaged(c.self, replicas)
		return nil
	})
}

func (d *decision) replaceDamaged(node kafka.NodeID, replicas []Replica) {
	for _, replica := range replicas {
		d.edit(d.image.TopicByID(replica.Topic), replica.Partition, func(p *partitionBuilder) {
			at, held := p.AssignedAt(node)
			if !held || at != replica.AssignedAt || len(without(p.completeReplicas(), node)) == 0 {
				return
			}
			d.note(slog.LevelWarn, "a damaged replica is deleted and copied afresh",
				slog.String("topic", d.image.TopicByID(replica.Topic).Name),
				slog.Int("partition", int(replica.Partition)))
			p.removeFromISRAndELR(node)
			p.LastKnownELR = without(p.LastKnownELR, node)
			p.Partition = p.WithFreshReplica(node)
			p.touched = true
		})
	}
}
