package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// usualReplicas is the replication factor of a cluster that has enough nodes and was told no other.
const usualReplicas = 3

func (d *decision) usualReplicationFactor() int { return min(usualReplicas, len(d.image.Nodes())) }

func (d *decision) partitionCount() int { return d.image.PartitionCount() + d.addedPartitions }

// checkRoom must precede whatever allocates by a count that a client chose.
func (d *decision) checkRoom(added int) error {
	if limit := d.settings.MaxPartitions; added > limit-d.partitionCount() {
		return kafka.Errorf(kerr.PolicyViolation, "the cluster has %d partitions, and %d more would pass its limit of %d; ask for fewer, or raise max.partitions",
			d.partitionCount(), added, limit)
	}
	return nil
}

// place deals new partitions round the nodes. The deal goes on from the
// cluster's partition count, so that many small topics spread as evenly as one large one.
func (d *decision) place(count, replicationFactor int) ([]metadata.Partition, error) {
	nodes := d.image.Nodes()
	if replicationFactor < 1 || replicationFactor > len(nodes) {
		return nil, kafka.Errorf(kerr.InvalidReplicationFactor, "a replication factor of %d needs that many nodes, and the cluster has %d", replicationFactor, len(nodes))
	}
	ring := make([]kafka.NodeID, 2*len(nodes))
	for i := range ring {
		ring[i] = nodes[i%len(nodes)].ID
	}
	partitions := make([]metadata.Partition, count)
	for i := range partitions {
		first := (d.partitionCount() + i) % len(nodes)
		partitions[i] = metadata.NewPartition(ring[first : first+replicationFactor]...)
	}
	return partitions, nil
}

// placeOn checks the replicas that a client chose for one partition.
func (d *decision) placeOn(replicas []kafka.NodeID, replicationFactor int) (metadata.Partition, error) {
	if len(replicas) == 0 {
		return metadata.Partition{}, kafka.Errorf(kerr.InvalidReplicaAssignment, "the assignment gives a partition no replica")
	}
	for i, node := range replicas {
		if d.image.Node(node) == nil {
			return metadata.Partition{}, kafka.Errorf(kerr.InvalidReplicaAssignment, "the assignment names node %d, which is not in the cluster", node)
		}
		if slices.Contains(replicas[:i], node) {
			return metadata.Partition{}, kafka.Errorf(kerr.InvalidReplicaAssignment, "the assignment puts two replicas of a partition on node %d", node)
		}
	}
	if len(replicas) != replicationFactor {
		return metadata.Partition{}, kafka.Errorf(kerr.InvalidReplicaAssignment, "every partition of the topic needs a replica count of %d, and the assignment has one with %d", replicationFactor, len(replicas))
	}
	return metadata.NewPartition(replicas...), nil
}
