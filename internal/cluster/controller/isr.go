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

// Joiner is a follower, with the broker epoch under which it caught up.
type Joiner struct {
	Node  kafka.NodeID
	Epoch metadata.Index
}

// AlterISR is Kafka's AlterPartition (KIP-497): it decides on leaders' proposals to shrink or expand an ISR. A leader
// learns the outcome from the image alone: a change whose epochs match moves the partition epoch even if it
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
		d.edit(topic, change.Partition, func(p *partitionBuilder) {
			//rule:kip497-check-partition-epoch
			outdated := p.PartitionEpoch != change.PartitionEpoch
			if outdated || p.touched || p.LeaderEpoch != change.LeaderEpoch {
				return
			}
			p.touched = true
			if d.mayChangeISR(p, change) {
				left.add(without(p.ISR, change.ISR...), p.name())
				joined.add(without(change.ISR, p.ISR...), p.name())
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

// mayChangeISR lets in only active brokers (KIP-841), and only under the broker epoch in which they caught up: after a
// restart one may have less (KIP-903). The leader itself must stay.
func (d *decision) mayChangeISR(p *partitionBuilder, change ISRChange) bool {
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

// removeInactiveFromISR drops the brokers that are fenced or in controlled shutdown. It leaves in place a leader that
// is shutting down, which goes on serving until another replica can take over.
func (d *decision) removeInactiveFromISR(p *partitionBuilder) {
	for _, id := range p.ISR {
		if node := d.node(id); !node.Active() && (node == nil || node.Fenced || id != p.Leader) {
			p.removeFromISR(id)
		}
	}
}
