package record

import (
	"time"

	"github.com/partita-log/partita/internal/coordinator/group/assignor"
	"github.com/partita-log/partita/internal/kafka"
)

// A group of the consumer protocol (KIP-848) has two records beside its Group
// record, and three for each member. In each, a nil value removes.
type (
	// GroupEpoch counts the changes that call for a new assignment.
	GroupEpoch struct {
		Group string
		Value *Epoch
	}
	// TargetEpoch is the group epoch that the members' targets were computed for.
	TargetEpoch struct {
		Group string
		Value *Generation
		At    kafka.Timestamp // when the assignor ran, or 0; only other readers of the log use it
	}
	// MemberProfile is what a member has said about itself.
	MemberProfile struct {
		MemberKey
		Value *MemberMetadata
	}
	// MemberTarget is what the assignor means a member to have.
	MemberTarget struct {
		MemberKey
		Value *assignor.Assignment
	}
	// MemberProgress is what a member has.
	MemberProgress struct {
		MemberKey
		Value *CurrentAssignment
	}
)

// ConsumerEntry is any of those five.
type ConsumerEntry interface {
	Entry
	GroupID() string
	ofConsumerGroup()
}

// GroupID implements ConsumerEntry.
func (e GroupEpoch) GroupID() string { return e.Group }

// GroupID implements ConsumerEntry.
func (e TargetEpoch) GroupID() string { return e.Group }

// GroupID implements ConsumerEntry.
func (k MemberKey) GroupID() string { return k.Group }

func (GroupEpoch) ofConsumerGroup()     {}
func (TargetEpoch) ofConsumerGroup()    {}
func (MemberProfile) ofConsumerGroup()  {}
func (MemberTarget) ofConsumerGroup()   {}
func (MemberProgress) ofConsumerGroup() {}

// MemberKey names a member.
type MemberKey struct{ Group, Member string }

// Epoch is a group epoch, and a digest of the partitions that there are to assign in it.
type Epoch struct {
	Number Generation
	Digest uint64
}

// MemberMetadata describes a member. An empty string is one that it did not set.
type MemberMetadata struct {
	InstanceID       string
	Rack             string
	ClientID         string
	ClientHost       string
	Topics           []string // sorted
	Regex            string
	Denied           []string // topics that Regex matches and the member may not see; sorted
	RebalanceTimeout time.Duration
	Assignor         string
}

// MemberState is how far a member has come towards its target. The numbers are Kafka's.
type MemberState int8

// A member first gives up what it must, and then takes what others have given up.
const (
	Settled  MemberState = 0 // it has the target of its epoch
	Revoking MemberState = 1 // it has yet to confirm that it let partitions go
	Awaiting MemberState = 2 // others still hold part of its target
)

// CurrentAssignment is a member's epoch and the partitions that nobody else may be given.
type CurrentAssignment struct {
	Epoch    Generation
	Previous Generation // what the member still believes if it missed the last reply
	Stage    MemberState
	Assigned AssignedPartitions
	Revoked  AssignedPartitions // taken from it, but perhaps still in use
}

// AssignedPartitions holds partitions by topic, in ascending order. No topic has none.
type AssignedPartitions map[kafka.TopicID][]AssignedPartition

// AssignedPartition is a partition and the member epoch in which it was given (KIP-1251).
type AssignedPartition struct {
	Partition kafka.Partition
	Epoch     Generation
}

// Partitions returns the partitions without their epochs.
func (g AssignedPartitions) Partitions() assignor.Assignment {
	all := make(assignor.Assignment, len(g))
	for topic, grants := range g {
		partitions := make([]kafka.Partition, len(grants))
		for i, grant := range grants {
			partitions[i] = grant.Partition
		}
		all[topic] = partitions
	}
	return all
}

// Size bounds the bytes that Encode returns for a target, without encoding.
func (e MemberTarget) Size() int {
	const fixed, perTopic, perPartition = 16, 22, 4
	size := fixed + len(e.Group) + len(e.Member)
	for _, partitions := range *e.Value {
		size += perTopic + perPartition*len(partitions)
	}
	return size
}
