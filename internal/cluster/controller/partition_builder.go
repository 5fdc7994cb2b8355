package controller

import (
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// partitionBuilder is a partition that a decision is changing, like Kafka's PartitionChangeBuilder. Its epochs stay
// those of the image until build, so any number of changes in one decision move each at most once.
// Its slices are shared with the image: replace them, and never write to one.
type partitionBuilder struct {
	metadata.Partition
	metadata.ReplicaSets
	topic  *metadata.Topic
	number kafka.Partition
	count  int // of the partitions that it stands for: 1, except in a sweep

	// intact are the replicas known to hold every committed record: at first, the ISR and the ELR.
	intact   []kafka.NodeID
	newEpoch bool // even if the leader turns out to be the same node
	touched  bool // the partition epoch moves even if nothing else does
}

func newPartitionBuilder(topic *metadata.Topic, number kafka.Partition) partitionBuilder {
	p := topic.Partitions.At(number)
	sets := p.ReplicaSets()
	return partitionBuilder{
		Partition: p, ReplicaSets: sets, topic: topic, number: number, count: 1, intact: with(p.ISR, sets.ELR...),
	}
}

// follow takes over what has been decided for a partition that was placed alike.
func (p *partitionBuilder) follow(other *partitionBuilder) {
	own := p.Partition
	own.Leader = other.Leader
	own.MinISR = other.MinISR
	own.Replicas = other.Replicas
	own.ISR = other.ISR
	topic, number := p.topic, p.number
	*p = *other
	p.Partition = own
	p.topic, p.number = topic, number
	p.count = 1
}

func (p *partitionBuilder) name() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.topic.Name, Partition: p.number}
}

// removeFromISR takes a node out of the ISR, and so out of the leadership.
func (p *partitionBuilder) removeFromISR(node kafka.NodeID) {
	p.ISR = without(p.ISR, node)
	if p.Leader == node {
		p.Leader = kafka.NoNode
		p.newEpoch = true
	}
}

// differs reports whether the partition needs a record.
func (p *partitionBuilder) differs(from metadata.Partition) bool {
	sets := from.ReplicaSets()
	return p.touched || p.newEpoch || p.Leader != from.Leader || p.MinISR != from.MinISR ||
		!slices.Equal(p.Replicas, from.Replicas) || !slices.Equal(p.ISR, from.ISR) ||
		!slices.Equal(p.ELR, sets.ELR) || !slices.Equal(p.LastKnownELR, sets.LastKnownELR) ||
		!slices.Equal(p.Adding, sets.Adding) || !slices.Equal(p.Removing, sets.Removing)
}

// build returns the state that follows from, with its epochs moved on.
func (p *partitionBuilder) build(from metadata.Partition) metadata.Partition {
	next := p.WithReplicaSets(p.ReplicaSets)
	next.PartitionEpoch++
	//rule:kip101-restart-begins-epoch
	sameLeaderAnew := p.newEpoch
	if sameLeaderAnew || p.Leader != from.Leader {
		next.LeaderEpoch++
	}
	return next
}
