package metadata

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// Topic is one topic in one image. A change makes a new Topic, so two images
// agree on a topic when they return the same pointer.
type Topic struct {
	ID       kafka.TopicID
	Name     string
	Settings map[string]string // only those set on the topic itself
	// Partitions has the retired and dormant ones too. Count, Shown and Width say how many there are for a purpose.
	Partitions Partitions
	Steps      []Step  // oldest first
	Resize     *Resize // nil while all partitions take records and no count is aimed at
	// Tiered means that some of its records may be in the bucket alone. It never ends.
	Tiered bool
}

// Partition is who holds a partition and who leads it. It is a copy of what the image stores,
// and shares its slices with the partitions that are placed alike.
type Partition struct {
	Leader         kafka.NodeID // kafka.NoNode if there is none
	LeaderEpoch    kafka.Epoch
	PartitionEpoch PartitionEpoch
	// MinISR is the minimum in force. While the ISR is smaller, the leader must
	// hold its watermark still: that is what keeps the ELR true. The
	// topic's setting is only what the controller derives it from.
	MinISR   int
	Replicas []kafka.NodeID // the preferred leader first
	ISR      []kafka.NodeID // empty while there is no leader

	sets *ReplicaSets // may be nil
	// assignedAt goes with the replicas of stored, so it stays true when Replicas is replaced. Both may be nil.
	stored     *Placement
	assignedAt *assignments
}

// ReplicaSets names the replicas of a partition that are between two states. It is empty in a healthy cluster at rest.
type ReplicaSets struct {
	// ELR are the eligible leader replicas. They are outside the ISR and yet hold every committed record,
	// so they may be elected (KIP-966).
	ELR []kafka.NodeID
	// LastKnownELR replicas would be in the ISR or the ELR, but may have lost data. Once
	// no other is left, unclean recovery waits to learn how much each of them kept.
	LastKnownELR []kafka.NodeID
	// Adding and Removing are the replicas that a reassignment in progress brings and takes away.
	Adding, Removing []kafka.NodeID
}

// Reassigning reports whether a reassignment is in progress.
func (s ReplicaSets) Reassigning() bool { return len(s.Adding)+len(s.Removing) > 0 }

// PartitionEpoch counts every change to a partition, of leader or not.
type PartitionEpoch int32

// DefaultMinISR is a majority of a partition's replicas. With two or more, no one disk has the only copy of a record
// that acks=all has acknowledged.
func DefaultMinISR(replicas int) int { return replicas/2 + 1 }

// NewPartition returns a partition that its first replica leads, with all of them in sync.
func NewPartition(replicas ...kafka.NodeID) Partition {
	return Partition{Leader: replicas[0], MinISR: DefaultMinISR(len(replicas)), Replicas: replicas, ISR: replicas}
}

// Placement returns the partition without its epochs.
func (p Partition) Placement() Placement {
	return Placement{Leader: p.Leader, MinISR: p.MinISR, Replicas: p.Replicas, ISR: p.ISR, ReplicaSets: p.ReplicaSets()}
}

// ReplicaSets returns the replicas that are between two states.
func (p Partition) ReplicaSets() ReplicaSets {
	if p.sets == nil {
		return ReplicaSets{}
	}
	return *p.sets
}

// WithReplicaSets returns the partition with other ReplicaSets.
func (p Partition) WithReplicaSets(sets ReplicaSets) Partition {
	p.sets = &sets
	return p
}

// AssignedAt returns the index of the entry that gave a node its replica, and
// whether it has one. The index tells that replica from any that the node held before.
func (p Partition) AssignedAt(node kafka.NodeID) (Index, bool) {
	i := p.storedReplica(node)
	if i < 0 {
		return 0, false
	}
	at := (*p.assignedAt)[i]
	return at, at != 0
}

// storedReplica returns a node's place in assignedAt, or -1.
func (p Partition) storedReplica(node kafka.NodeID) int {
	if p.stored == nil {
		return -1
	}
	return slices.Index(p.stored.Replicas, node)
}
