package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// usualReplicas is the replication factor of a cluster that has enough nodes and was told no other.
const usualReplicas = 3

func (d *decision) usualReplicationFactor() int { return min(usualReplicas, len(d.image.Nodes())) }

func (d *decision) partitionCount() int { return d.image.PartitionCount() + d.addedPartitions }

// checkRoom must precede whatever allocates by a count that a client chose.
func (d *decision) checkRoom(added int) error {
	if limit := d.settings.MaxPartitions; added > limit-d.partitionCount() {
		return kafka.Errorf(kerr.PolicyViolation,
			"the cluster has %d partitions, and %d more would pass its limit of %d; "+
				"ask for fewer, or raise max.partitions",
			d.partitionCount(), added, limit)
	}
	return nil
}

// place deals new partitions round the nodes. The deal goes on from the
// cluster's partition count, so that many small topics spread as evenly as one
// large one. Nodes that are down get replicas only if the others are too few.
func (d *decision) place(count, replicationFactor int, policy policy) (none metadata.Partitions, _ error) {
	nodes := d.image.Nodes()
	if replicationFactor < 1 || replicationFactor > len(nodes) {
		return none, kafka.Errorf(kerr.InvalidReplicationFactor,
			"a replication factor of %d needs that many nodes, and the cluster has %d", replicationFactor, len(nodes))
	}
	switch active := activeAmong(nodes); {
	case len(active) == 0:
		return none, kafka.Errorf(kerr.InvalidReplicationFactor,
			"every node is down or stopping; try again once one is up")
	case len(active) >= replicationFactor:
		nodes = active
	}
	ring := newRing(nodes)
	return metadata.MakePartitions(count, func(i kafka.Partition) metadata.Partition {
		return d.newPartition(ring.deal(d.partitionCount()+int(i), replicationFactor), policy)
	}), nil
}

func activeAmong(nodes []metadata.Node) []metadata.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n metadata.Node) bool { return !n.Active() })
}

// newPartition needs a replica that is active.
func (d *decision) newPartition(replicas []kafka.NodeID, policy policy) metadata.Partition {
	p := metadata.NewPartition(replicas...)
	p.Leader = d.bestCandidate(replicas)
	p.ISR = filter(replicas, d.active)
	p.MinISR = policy.nextMinISR(p.MinISR, len(replicas), len(p.ISR))
	return p
}

// placeOn checks the replicas that a client chose for a new partition.
func (d *decision) placeOn(replicas []kafka.NodeID, replicationFactor int, policy policy) (metadata.Partition, error) {
	if err := d.checkReplicas(replicas); err != nil {
		return metadata.Partition{}, err
	}
	if len(replicas) != replicationFactor {
		return metadata.Partition{}, kafka.Errorf(kerr.InvalidReplicaAssignment,
			"every partition of the topic needs a replica count of %d, and the assignment has one with %d",
			replicationFactor, len(replicas))
	}
	if !slices.ContainsFunc(replicas, d.active) {
		return metadata.Partition{}, kafka.Errorf(kerr.InvalidReplicaAssignment,
			"the assignment puts a partition only on nodes that are down or stopping: %v", replicas)
	}
	return d.newPartition(replicas, policy), nil
}

func (d *decision) checkReplicas(replicas []kafka.NodeID) error {
	if len(replicas) == 0 {
		return kafka.Errorf(kerr.InvalidReplicaAssignment, "the assignment gives a partition no replica")
	}
	for i, node := range replicas {
		if d.node(node) == nil {
			return kafka.Errorf(kerr.InvalidReplicaAssignment,
				"the assignment names node %d, which is not in the cluster", node)
		}
		if slices.Contains(replicas[:i], node) {
			return kafka.Errorf(kerr.InvalidReplicaAssignment,
				"the assignment puts two replicas of a partition on node %d", node)
		}
	}
	return nil
}
