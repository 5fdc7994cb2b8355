package metadata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/kafka"
)

const kindReplacePlacements recordKind = 34

// ReplacePlacements changes partitions by their placement, without naming them. So the restart or the fencing of a
// node takes a few bytes for each placement that it touches, however many partitions have those. Like every record it
// states a result: the elections are the controller's, and no node's release or settings bear on applying it.
type ReplacePlacements struct {
	Topics       []kafka.TopicID
	Except       bool // it holds for all topics but those, rather than for those
	Replacements []Replacement
}

// Replacement moves every partition that has one placement to another with the same replicas, and to its next
// partition epoch. A record's replacements are made at once, so none follows from another.
// One may meet no partition.
type Replacement struct {
	From, To       Placement
	NewLeaderEpoch bool
}

// successor is a Replacement with the next image's own pointer, and a count of the partitions that it has met.
type successor struct {
	to             *Placement
	newLeaderEpoch bool
	partitions     int
}

func (r ReplacePlacements) applyTo(b *builder) error {
	successors := make(map[*Placement]*successor, len(r.Replacements))
	for _, each := range r.Replacements {
		from := b.pool.placement(each.From)
		if successors[from] != nil || !slices.Equal(each.From.Replicas, each.To.Replicas) {
			return errors.New("a placement is replaced twice, or by one with other replicas")
		}
		successors[from] = &successor{to: b.pool.placement(each.To), newLeaderEpoch: each.NewLeaderEpoch}
	}
	topics, err := r.topicsIn(b)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		b.replaceIn(*topic, successors)
	}
	for from, next := range successors {
		b.uses[from] -= next.partitions
		b.uses[next.to] += next.partitions
	}
	return nil
}

func (r ReplacePlacements) topicsIn(b *builder) (topics []*Topic, _ error) {
	listed := make(map[kafka.TopicID]bool, len(r.Topics))
	for _, id := range r.Topics {
		topic := b.TopicByID(id)
		if topic == nil || listed[id] {
			return nil, fmt.Errorf("no topic has the id %s, or it is listed twice", id)
		}
		listed[id] = true
		topics = append(topics, topic)
	}
	if r.Except {
		topics = slices.DeleteFunc(slices.Collect(b.Topics()), func(topic *Topic) bool { return listed[topic.ID] })
	}
	return topics, nil
}

func (b *builder) replaceIn(topic Topic, successors map[*Placement]*successor) {
	partitions := topic.Partitions.edit()
	for number, c := range topic.Partitions.cells() {
		next := successors[c.placement]
		if next == nil {
			continue
		}
		next.partitions++
		c.placement = next.to
		c.partitionEpoch++
		if next.newLeaderEpoch {
			c.leaderEpoch++
		}
		partitions.set(number, c)
	}
	b.delta.Cost += topic.Partitions.Len()
	if partitions.copied > 0 {
		topic.Partitions = partitions.Partitions
		b.put(topic)
	}
}

func (ReplacePlacements) kind() recordKind { return kindReplacePlacements }

func (r ReplacePlacements) appendBody(dst []byte) []byte {
	dst = appendEach(dst, r.Topics, func(dst []byte, id kafka.TopicID) []byte { return kbin.AppendUuid(dst, id) })
	return appendEach(kbin.AppendBool(dst, r.Except), r.Replacements, func(dst []byte, each Replacement) []byte {
		return kbin.AppendBool(each.To.appendTo(each.From.appendTo(dst)), each.NewLeaderEpoch)
	})
}

func (d *decoder) replacePlacements() ReplacePlacements {
	id := func() kafka.TopicID { return d.Uuid() }
	replacement := func() Replacement { return Replacement{d.placement(), d.placement(), d.Bool()} }
	return ReplacePlacements{list(d, id), d.Bool(), list(d, replacement)}
}

func (d *decoder) placement() Placement {
	return Placement{
		Leader: d.nodeID(), MinISR: int(d.Varint()), Replicas: d.nodeIDs(), ISR: d.nodeIDs(),
		ReplicaSets: d.replicaSets(),
	}
}
