package heal

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// stepTime is how long one step of a repair reads, so that no request outlasts its client's patience.
const stepTime = time.Second

// Describe lists the node's replicas that are known to be damaged.
func (h *Healer) Describe() ([]ext.Damage, error) {
	all := []ext.Damage{}
	for _, id := range h.replicas() {
		topic := h.Image().TopicByID(id.Topic)
		ranges, err := h.Store.Damage(id)
		if err != nil {
			return nil, err
		}
		if topic != nil && len(ranges) > 0 {
			w := h.woundOf(id)
			d := h.describe(topic, id, &w)
			d.Unreadable = offsetsOf(ranges)
			all = append(all, d)
		}
	}
	return all, nil
}

// Count returns how many of the node's replicas are known to be damaged, and how many of their offsets no replica that
// answers has a good copy of.
func (h *Healer) Count() (replicas int, lost int64) {
	for _, id := range h.replicas() {
		if !h.Store.Summary(id).Damaged { // retention has been there since
			continue
		}
		replicas++
		for _, r := range h.woundOf(id).lost {
			lost += int64(r.To - r.From)
		}
	}
	return replicas, lost
}

func (h *Healer) describe(topic *metadata.Topic, id store.ReplicaID, w *wound) ext.Damage {
	return ext.Damage{
		Topic: topic.Name, Partition: id.Partition, Node: h.NodeID, Lost: offsetsOf(w.lost),
		Unanswered: append([]kafka.NodeID{}, w.silent...),
	}
}

func offsetsOf(ranges []log.Range) []ext.Offsets {
	offsets := []ext.Offsets{}
	for _, r := range ranges {
		if n := len(offsets); n > 0 && offsets[n-1].Last+1 == r.From {
			offsets[n-1].Last = r.To - 1
		} else {
			offsets = append(offsets, ext.Offsets{First: r.From, Last: r.To - 1})
		}
	}
	return offsets
}

// repair is one step of a repair.
type repair struct {
	*Healer
	topic     *metadata.Topic
	query     *ext.RepairQuery
	down      map[kafka.NodeID]bool
	countLoss func() error // counts once
	reply     ext.RepairReply
}

// Repair takes one step through the node's replicas of a topic: it reads them, and heals or drops what is damaged.
func (h *Healer) Repair(ctx context.Context, topic *metadata.Topic, q *ext.RepairQuery) (ext.RepairReply, error) {
	r := repair{
		Healer: h, topic: topic, query: q, down: map[kafka.NodeID]bool{},
		countLoss: sync.OnceValue(func() error { return h.CountLoss(ctx) }),
	}
	began := time.Now()
	more := func() bool { return time.Since(began) < stepTime }
	for at := q.From; topic.Partitions.Has(at.Partition); at = (ext.Place{Partition: at.Partition + 1}) {
		assignedAt, held := topic.Partitions.At(at.Partition).AssignedAt(h.NodeID)
		if !held {
			continue
		}
		if !more() {
			r.reply.Next = &at
			break
		}
		id := store.ReplicaID{Topic: topic.ID, Partition: at.Partition, AssignedAt: assignedAt}
		next, err := r.mend(ctx, id, at.Offset, more)
		if err != nil {
			return r.reply, err
		}
		if next != kafka.NoOffset {
			r.reply.Next = &ext.Place{Partition: at.Partition, Offset: next}
			break
		}
	}
	return r.reply, nil
}

// mend reads on in a replica. It returns where to go on, or else NoOffset once it has dealt with the damage.
func (r *repair) mend(
	ctx context.Context, id store.ReplicaID, from kafka.Offset, more func() bool,
) (kafka.Offset, error) {
	next, err := r.Store.Verify(id, from, more)
	if err != nil || next != kafka.NoOffset {
		return next, err
	}
	var refusal error
	healing, w := r.attempt(ctx, id, r.down, func(silent []kafka.NodeID) bool {
		awaited := func(node kafka.NodeID) bool { return !slices.Contains(r.query.Without, node) }
		if !r.query.AcceptLoss || slices.ContainsFunc(silent, awaited) {
			return false
		}
		refusal = r.countLoss() // first, so that no loss goes uncounted
		return refusal == nil
	})
	if len(healing.Lost)+len(healing.Dropped) > 0 {
		d := r.describe(r.topic, id, &w)
		d.Dropped = offsetsOf(healing.Dropped)
		r.reply.Replicas = append(r.reply.Replicas, d)
	}
	return next, cmp.Or(w.fault, refusal)
}
