package machine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// offsets holds one group's committed offsets, and those that wait for a transaction to end. It knows nothing of
// members or of the group's type, and changes only as records are applied.
//
// Of two commits for a partition the later in the log wins, whichever transaction ends first, since that is the one
// which compaction keeps.
type offsets struct {
	committed map[kafka.TopicPartition]record.OffsetAndMetadata
	// pending is in the log's order, with at most one offset of each producer, and has no empty list.
	pending map[kafka.TopicPartition][]pendingOffset
	watcher offsetWatcher
}

// An offsetWatcher hears of every change to a group's offsets.
type offsetWatcher interface {
	// countOffsets follows the number of a topic's offsets, committed and pending together.
	countOffsets(topic kafka.TopicID, change int)
	// offsetMoved follows a committed offset. from is nil for a partition's first, and to for a removal.
	offsetMoved(p kafka.Partition, from, to *record.OffsetAndMetadata)
}

// A pendingOffset was committed in a transaction that has not ended.
type pendingOffset struct {
	producer   kafka.ProducerID
	offset     record.OffsetAndMetadata
	superseded bool // by a later commit that has taken effect
}

func newOffsets(watcher offsetWatcher) offsets {
	return offsets{committed: make(map[kafka.TopicPartition]record.OffsetAndMetadata), watcher: watcher}
}

func (o *offsets) isEmpty() bool { return len(o.committed) == 0 && len(o.pending) == 0 }

func (o *offsets) hasPending(tp kafka.TopicPartition) bool { return len(o.pending[tp]) > 0 }

// apply applies a commit outside a transaction, or with nil a tombstone. Either overrules what is pending.
func (o *offsets) apply(tp kafka.TopicPartition, offset *record.OffsetAndMetadata) {
	o.setCommitted(tp, offset)
	if offset != nil {
		supersede(o.pending[tp])
		return
	}
	for _, dropped := range o.pending[tp] {
		o.watcher.countOffsets(dropped.offset.TopicID, -1)
	}
	delete(o.pending, tp)
}

func (o *offsets) setCommitted(tp kafka.TopicPartition, offset *record.OffsetAndMetadata) {
	old, had := o.committed[tp]
	if offset == nil {
		delete(o.committed, tp)
	} else {
		o.committed[tp] = *offset
		o.watcher.countOffsets(offset.TopicID, +1)
	}
	if had {
		o.watcher.countOffsets(old.TopicID, -1)
		o.watcher.offsetMoved(tp.Partition, &old, offset)
	} else if offset != nil {
		o.watcher.offsetMoved(tp.Partition, nil, offset)
	}
}

// addPending applies a commit in a transaction, and reports whether it replaces one of the same transaction.
func (o *offsets) addPending(
	tp kafka.TopicPartition, producer kafka.ProducerID, offset record.OffsetAndMetadata,
) (replaced bool) {
	o.watcher.countOffsets(offset.TopicID, +1)
	_, _, replaced = o.takePending(tp, producer)
	if o.pending == nil {
		o.pending = make(map[kafka.TopicPartition][]pendingOffset)
	}
	o.pending[tp] = append(o.pending[tp], pendingOffset{producer: producer, offset: offset})
	return replaced
}

// completeTransaction applies a producer's marker to one partition.
func (o *offsets) completeTransaction(tp kafka.TopicPartition, producer kafka.ProducerID, commit bool) {
	own, earlier, had := o.takePending(tp, producer)
	if had && commit && !own.superseded {
		o.setCommitted(tp, &own.offset)
		supersede(earlier)
	}
}

// takePending removes a producer's offset for a partition, and also returns those that precede it in the log.
func (o *offsets) takePending(
	tp kafka.TopicPartition, producer kafka.ProducerID,
) (own pendingOffset, earlier []pendingOffset, had bool) {
	all := o.pending[tp]
	i := slices.IndexFunc(all, func(each pendingOffset) bool { return each.producer == producer })
	if i < 0 {
		return own, nil, false
	}
	own = all[i]
	o.watcher.countOffsets(own.offset.TopicID, -1)
	o.pending[tp] = slices.Delete(all, i, i+1)
	if len(all) == 1 {
		delete(o.pending, tp)
	}
	return own, all[:i], true
}

func supersede(pending []pendingOffset) {
	for i := range pending {
		pending[i].superseded = true
	}
}

// partitionsWhere lists, in order, the partitions whose committed offset matches.
func (o *offsets) partitionsWhere(
	match func(topic string, offset record.OffsetAndMetadata) bool,
) []kafka.TopicPartition {
	var partitions []kafka.TopicPartition
	for tp, offset := range o.committed {
		if match(tp.Topic, offset) {
			partitions = append(partitions, tp)
		}
	}
	slices.SortFunc(partitions, comparePartitions)
	return partitions
}

// allPartitions lists, in order, those with a committed or a pending offset.
func (o *offsets) allPartitions() []kafka.TopicPartition {
	partitions := slices.AppendSeq(slices.Collect(maps.Keys(o.committed)), maps.Keys(o.pending))
	slices.SortFunc(partitions, comparePartitions)
	return slices.Compact(partitions)
}

func comparePartitions(a, b kafka.TopicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}
