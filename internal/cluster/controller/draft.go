package controller

import (
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// draft is a partition that a decision is changing.
type draft struct {
	metadata.Partition
	metadata.ReplicaSets
	topic  *metadata.Topic
	number kafka.Partition

	// intact are the replicas known to hold every committed record: at first, the ISR and the eligible ones.
	intact   []kafka.NodeID
	newEpoch bool // even if the leader turns out to be the same node
	touched  bool // the partition epoch moves even if nothing else does
}

func newDraft(topic *metadata.Topic, number kafka.Partition) draft {
	p := topic.Partitions[number]
	flux := p.ReplicaSets()
	return draft{Partition: p, ReplicaSets: flux, topic: topic, number: number, intact: with(p.ISR, flux.ELR...)}
}

func (p *draft) name() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.topic.Name, Partition: p.number}
}

// complete returns the replicas that hold every committed record.
func (p *draft) complete() []kafka.NodeID { return among(p.Replicas, with(p.intact, p.ISR...)) }

// leave takes a node out of the ISR, and so out of the leadership.
func (p *draft) leave(node kafka.NodeID) {
	p.ISR = without(p.ISR, node)
	if p.Leader == node {
		p.Leader, p.newEpoch = kafka.NoNode, true
	}
}

// disqualify makes a replica that may have lost data unelectable until it has joined the ISR again.
func (p *draft) disqualify(node kafka.NodeID) {
	if slices.Contains(p.complete(), node) {
		p.LastKnownELR = with(p.LastKnownELR, node)
	}
	p.leave(node)
	//rule:kip966-disqualified-not-eligible
	p.intact = without(p.intact, node)
}

// differs reports whether the draft needs a record.
func (p *draft) differs(from metadata.Partition) bool {
	flux := from.ReplicaSets()
	return p.touched || p.newEpoch || p.Leader != from.Leader || p.MinISR != from.MinISR ||
		!slices.Equal(p.Replicas, from.Replicas) || !slices.Equal(p.ISR, from.ISR) ||
		!slices.Equal(p.ELR, flux.ELR) || !slices.Equal(p.LastKnownELR, flux.LastKnownELR) ||
		!slices.Equal(p.Adding, flux.Adding) || !slices.Equal(p.Removing, flux.Removing)
}

// successor returns the state that follows from, with its epochs moved on.
func (p *draft) successor(from metadata.Partition) metadata.Partition {
	next := p.WithReplicaSets(p.ReplicaSets)
	next.PartitionEpoch++
	//rule:kip101-restart-begins-epoch
	sameLeaderAnew := p.newEpoch
	if sameLeaderAnew || p.Leader != from.Leader {
		next.LeaderEpoch++
	}
	return next
}
