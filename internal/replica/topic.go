package replica

import (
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
	deleted  atomic.Bool // meta == nil, for those who hold a partition's lock and so cannot take mu

	mu   sync.RWMutex
	meta *metadata.Topic // nil once it is deleted
	// As long as those of meta; nil without a replica here, or for a leader not yet asked for.
	partitions []*Partition
}

// settings are a topic's, in the forms that the layers below want. They are replaced, never changed.
type settings struct {
	log.Config
	rules batch.Rules
}

// Partition returns this node's replica of a partition.
func (t *Topic) Partition(index kafka.Partition) (*Partition, error) {
	t.mu.RLock()
	exists := index >= 0 && int(index) < len(t.partitions)
	var p *Partition
	if exists {
		p = t.partitions[index]
	}
	t.mu.RUnlock()
	switch {
	case !exists:
		return nil, errUnknownPartition
	case p == nil:
		return t.create(index)
	}
	return p, nil
}

// create is the slow path of Partition, for a leader that is asked for the first time.
func (t *Topic) create(index kafka.Partition) (*Partition, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.meta == nil {
		return nil, errUnknownPartition
	}
	if t.partitions[index] == nil {
		t.createReplica(index)
	}
	if t.partitions[index] == nil {
		return nil, kerr.NotLeaderForPartition
	}
	return t.partitions[index], nil
}

// createReplica makes the node's replica of a partition, if it has one. The caller holds t.mu.
func (t *Topic) createReplica(index kafka.Partition) {
	if id, held := t.manager.replicaID(t.meta, index); held {
		t.partitions[index] = &Partition{topic: t, id: id, reached: reachedOffsets{epoch: kafka.NoEpoch}}
		t.partitions[index].applyState(new(t.meta.Partitions.At(index)))
	}
}

// update follows the metadata, in which nil is a deleted topic. It returns the replicas that the node no longer holds.
func (t *Topic) update(meta *metadata.Topic) (removed []store.ReplicaID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleted.Store(meta == nil)
	for i, p := range t.partitions {
		was, held := t.manager.replicaID(t.meta, kafka.Partition(i))
		switch is, holds := t.manager.replicaID(meta, kafka.Partition(i)); {
		case held && (!holds || is != was):
			// One that was taken away and assigned again is a new replica, with a new log.
			removed = append(removed, was)
			t.partitions[i] = nil
			if p != nil {
				p.applyState(nil)
			}
		case p != nil:
			p.applyState(new(meta.Partitions.At(kafka.Partition(i))))
		}
	}
	t.meta = meta
	if meta == nil {
		t.partitions = nil
		return removed
	}
	t.partitions = append(t.partitions, make([]*Partition, meta.Partitions.Len()-len(t.partitions))...)
	t.configure(meta)
	// A leader waits until somebody asks for it, but a follower must do the asking.
	for i, p := range t.partitions {
		if p == nil && meta.Partitions.At(kafka.Partition(i)).Leader != t.manager.NodeID {
			t.createReplica(kafka.Partition(i))
		}
	}
	return removed
}

// configure resolves the topic's settings anew, and tells the store if they have changed.
func (t *Topic) configure(meta *metadata.Topic) {
	broker := t.manager.Settings()
	topic := broker.Topic(meta.Settings)
	fresh := &settings{
		Config: log.Config{
			Topic: topic, ProducerExpiryMs: broker.ProducerExpiry.Milliseconds(),
			Essential: kafka.IsInternalTopic(t.Name),
		},
		rules: batch.Rules{
			MaxBytes: topic.MaxMessageBytes, MaxRecordBytes: topic.MaxDecompressedBytes,
			RequireKeys: topic.Compact, LogAppendTime: topic.LogAppendTime,
			BeforeMaxMs: topic.TimestampBeforeMaxMs, AfterMaxMs: topic.TimestampAfterMaxMs,
		},
	}
	if old := t.settings.Swap(fresh); old == nil || *old == *fresh {
		return
	}
	var ids []store.ReplicaID
	for i := range meta.Partitions.Numbers() {
		if id, held := t.manager.replicaID(meta, i); held {
			ids = append(ids, id)
		}
	}
	t.manager.Store.Reschedule(ids...)
}
