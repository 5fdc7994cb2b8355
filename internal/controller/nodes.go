package controller

import (
	"context"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// RegisterNode records that a node has started; the node must not serve before
// it returns. The registration's Level is metadata.CurrentLevel as that node
// knows it, and its Epoch is ignored.
func (c *Controller) RegisterNode(ctx context.Context, node metadata.Node) error {
	return c.commit(ctx, false, func(d *decision) error {
		d.registerNode(node)
		return nil
	})
}

// registerNode starts a new epoch in every partition that the node leads. It
// may have lost unsynced records, and must not give their offsets to others
// within the same epoch: nobody could then tell the two histories apart.
func (d *decision) registerNode(node metadata.Node) {
	node.Epoch = 0
	d.write(metadata.RegisterNode{Node: node})
	for topic := range d.image.Topics() {
		var changes []metadata.PartitionChange
		for number, p := range topic.Partitions {
			if p.Leader == node.ID {
				p.LeaderEpoch++
				p.PartitionEpoch++
				changes = append(changes, metadata.PartitionChange{Number: kafka.Partition(number), State: p})
			}
		}
		if len(changes) > 0 {
			d.write(metadata.SetPartitions{Topic: topic.ID, Changes: changes})
		}
	}
}
