package controller

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// ISRChange is a leader's proposal for a partition, made from the state that the two epochs name.
type ISRChange struct {
	Topic          kafka.TopicID
	Partition      kafka.Partition
	LeaderEpoch    kafka.Epoch
	PartitionEpoch metadata.PartitionEpoch
	ISR            []kafka.NodeID
	Joining        []Joiner // one for each node that ISR adds
}

// Joiner is a follower, with the node epoch under which it caught up.
type Joiner struct {
	Node  kafka.NodeID
	Epoch metadata.Index
}

// AlterISR decides on leaders' proposals. A leader learns the outcome from the
// image alone: a change whose epochs match moves the partition epoch even if it
// is refused, which also voids any delayed copy of it. Other changes are ignored.
func (c *Controller) AlterISR(ctx context.Context, changes []ISRChange) error {
	return c.commitOwn(ctx, func(d *decision) error {
		d.alterISR(changes)
		return nil
	})
}

func (d *decision) alterISR(changes []ISRChange) {
	left, joined := tally{}, tally{}
	for _, change := range changes {
		topic := d.image.TopicByID(change.Topic)
		d.edit(topic, change.Partition, func(p *draft) {
			//rule:kip497-check-partition-epoch
			outdated := p.PartitionEpoch != change.PartitionEpoch
			if outdated || p.touched || p.LeaderEpoch != change.LeaderEpoch {
				return
			}
			p.touched = true
			if d.admits(p, change) {
				name := kafka.TopicPartition{Topic: topic.Name, Partition: change.Partition}
				left.add(without(p.ISR, change.ISR...), name)
				joined.add(without(change.ISR, p.ISR...), name)
				p.ISR = among(p.Replicas, change.ISR)
			}
		})
	}
	left.note(d, slog.LevelWarn, "a follower fell out of sync")
	joined.note(d, slog.LevelInfo, "a follower has caught up")
}

// tally gathers a decision's changes by follower, so that each gets one line of the log.
type tally map[kafka.NodeID][]kafka.TopicPartition

func (t tally) add(followers []kafka.NodeID, partition kafka.TopicPartition) {
	for _, id := range followers {
		t[id] = append(t[id], partition)
	}
}

func (t tally) note(d *decision, level slog.Level, message string) {
	for _, id := range slices.Sorted(maps.Keys(t)) {
		d.note(level, message, slog.Int("node", int(id)), slog.Int("partitions", len(t[id])),
			slog.String("first", t[id][0].String()))
	}
}

// admits lets in only active nodes (KIP-841), and only the run of a node that
// did the catching up: the next one may have come back with less (KIP-903).
func (d *decision) admits(p *draft, change ISRChange) bool {
	for _, id := range without(change.ISR, p.ISR...) {
		node := d.node(id)
		if node == nil || !slices.Contains(p.Replicas, id) {
			return false
		}
		//rule:kip841-inactive-do-not-join
		if !node.Active() {
			return false
		}
		//rule:kip903-check-broker-epoch
		if !slices.Contains(change.Joining, Joiner{id, node.Epoch}) {
			return false
		}
	}
	return slices.Contains(change.ISR, p.Leader)
}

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
		d.edit(d.image.TopicByID(replica.Topic), replica.Partition, func(p *draft) {
			at, held := p.AssignedAt(node)
			if !held || at != replica.AssignedAt || len(without(p.complete(), node)) == 0 {
				return
			}
			d.note(slog.LevelWarn, "a damaged replica is deleted and copied afresh",
				slog.String("topic", d.image.TopicByID(replica.Topic).Name),
				slog.Int("partition", int(replica.Partition)))
			p.disqualify(node)
			p.LastKnownELR = without(p.LastKnownELR, node)
			p.Partition, p.touched = p.WithFreshReplica(node), true
		})
	}
}
