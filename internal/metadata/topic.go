package metadata

import "github.com/partita-log/partita/internal/kafka"

// Topic is one topic in one image. A change makes a new Topic, so two images
// agree on a topic when they return the same pointer.
type Topic struct {
	ID         kafka.TopicID
	Name       string
	Settings   map[string]string // only those set on the topic itself
	Partitions []Partition       // indexed by partition number
}

// Partition is who holds a partition and who leads it. Partitions that are
// placed alike share their slices.
type Partition struct {
	Leader         kafka.NodeID
	LeaderEpoch    kafka.Epoch
	PartitionEpoch PartitionEpoch
	Replicas       []kafka.NodeID // the preferred leader first
	ISR            []kafka.NodeID

	// assignments lacks the replicas that a record is about to add: those are
	// assigned by the entry that carries it.
	assignments []assignment
}

// PartitionEpoch counts every change to a partition, of leader or not.
type PartitionEpoch int32

type assignment struct {
	node kafka.NodeID
	at   Index
}

// NewPartition returns a partition that its first replica leads, with all of them in sync.
func NewPartition(replicas ...kafka.NodeID) Partition {
	return Partition{Leader: replicas[0], Replicas: replicas, ISR: replicas}
}

// AssignedAt returns the index of the entry that gave a node its replica, and
// whether it has one. The index tells that replica from any that the node held before.
func (p Partition) AssignedAt(node kafka.NodeID) (Index, bool) {
	for _, a := range p.assignments {
		if a.node == node {
			return a.at, true
		}
	}
	return 0, false
}
