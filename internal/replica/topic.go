package replica

import (
	"iter"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

var errUnknownPartition error = kerr.UnknownTopicOrPartition

// Topic is this node's part of a topic.
type Topic struct {
	ID   kafka.TopicID
	Name string

	manager  *Manager
	settings atomic.Pointer[settings]
	meta     atomic.Pointer[metadata.Topic] // nil once it is deleted; awake replicas lag behind it during update
	layout   atomic.Pointer[layout]         // has at least the partitions of meta
	routes   atomic.Pointer[routes]         // nil unless it has been folded
	arrived  atomic.Int64                   // records, since TakeArrivals

	// mu makes a new meta and the roles of the sleeping replicas one step. Work on an awake replica does not take it.
	mu sync.RWMutex
}

// layout has a topic's partitions, with or without a replica here. A growth replaces it, but moves none of them.
type layout struct {
	runs     [][]Partition // one for the creation and for each growth
	count    int
	watchers []*watchBlock
}

// at returns a partition, which must exist.
func (l *layout) at(index kafka.Partition) *Partition {
	run := l.runs[sort.Search(len(l.runs)-1, func(i int) bool { return l.runs[i+1][0].index > index })]
	return &run[index-run[0].index]
}

// partitions visits all of the topic's.
func (t *Topic) partitions() iter.Seq[*Partition] {
	return func(yield func(*Partition) bool) {
		for _, run := range t.layout.Load().runs {
			for i := range run {
				if !yield(&run[i]) {
					return
				}
			}
		}
	}
}

// grow makes room for a number of partitions.
func (t *Topic) grow(count int) {
	grown := *t.layout.Load()
	if count <= grown.count {
		return
	}
	run := make([]Partition, count-grown.count)
	for i := range run {
		run[i].topic, run[i].index = t, kafka.Partition(grown.count+i)
	}
	grown.runs, grown.count = append(grown.runs, run), count
	for len(grown.watchers)*watchBlockSize < count {
		grown.watchers = append(grown.watchers, &watchBlock{})
	}
	t.layout.Store(&grown)
}

// Compacts reports whether the topic's cleanup.policy has compact.
func (t *Topic) Compacts() bool { return t.settings.Load().Compact }

// settings are a topic's, in the forms that the layers below want. They are replaced, never changed.
type settings struct {
	log.Config
	rules       batch.Rules
	compression *batch.Compression // nil for compression.type=producer
}

// Partition returns this node's replica of a partition, and does not wake it.
func (t *Topic) Partition(index kafka.Partition) (*Partition, error) {
	l := t.layout.Load()
	if index < 0 || int(index) >= l.count {
		return nil, errUnknownPartition
	}
	p := l.at(index)
	if p.awake.Load() == nil {
		if _, _, err := p.assignment(t.meta.Load()); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// update follows the metadata, in which nil is a deleted topic. It visits only the partitions that have changed, and
// returns the replicas that the node no longer holds.
func (t *Topic) update(meta *metadata.Topic) (removed []store.ReplicaID) {
	before := t.meta.Load()
	if meta != nil {
		t.grow(meta.Partitions.Len())
		t.configure(meta)
	}
	var awake []*awakePartition
	t.mu.Lock()
	t.meta.Store(meta)
	for index := range changedPartitions(before, meta) {
		p := t.layout.Load().at(index)
		change := p.compare(before, meta)
		if change.removes {
			removed = append(removed, change.was)
		}
		if a := p.applyAsleep(&change); a != nil {
			awake = append(awake, a)
		}
	}
	t.mu.Unlock()
	// These wait for the work under way, which must not keep the others from waking. None can fall asleep meanwhile.
	for _, a := range awake {
		change := a.compare(before, meta)
		a.applyAwake(&change)
	}
	t.announceStep(before, meta)
	return removed
}

// changedPartitions takes nil for a topic that does not exist.
func changedPartitions(before, after *metadata.Topic) iter.Seq[kafka.Partition] {
	switch {
	case before == nil:
		return after.Partitions.Numbers()
	case after == nil:
		return before.Partitions.Numbers()
	}
	return after.Partitions.ChangedSince(before.Partitions)
}

// configure resolves the topic's settings anew.
func (t *Topic) configure(meta *metadata.Topic) {
	broker := t.manager.Settings()
	topic := broker.Topic(meta.Settings)
	fresh := &settings{
		Config: log.Config{
			Topic: topic, ProducerExpiryMs: broker.ProducerExpiry.Milliseconds(),
			Essential: kafka.IsInternalTopic(t.Name), Carrying: meta.Carrying() != nil, Tiered: meta.Tiered,
		},
		compression: compressionOf(topic.Compression),
		rules: batch.Rules{
			MaxBytes: topic.MaxMessageBytes, MaxRecordBytes: topic.MaxDecompressedBytes,
			RequireKeys: topic.Compact, LogAppendTime: topic.LogAppendTime,
			BeforeMaxMs: topic.TimestampBeforeMaxMs, AfterMaxMs: topic.TimestampAfterMaxMs,
		},
	}
	t.settings.Store(fresh)
}
