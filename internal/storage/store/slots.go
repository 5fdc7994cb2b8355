package store

import (
	"sync"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// slots has one slot for each log that is stored or awake.
type slots struct {
	groups sync.Map // groupKey to *slotGroup
}

// groupKey is what the logs that one change of the metadata assigned have in common.
type groupKey struct {
	topic      kafka.TopicID
	assignedAt metadata.Index
}

type slotGroup struct {
	groupKey

	mu    sync.Mutex
	place map[kafka.Partition]int32 // in slots
	slots []slot
	gone  bool // it became empty and left the groups; it never returns
}

// slot is all that a sleeping log costs.
type slot struct {
	summary   log.Summary // stale while awake has its records
	awake     *Log
	partition kafka.Partition
}

func (g *slotGroup) id(s *slot) ReplicaID { return ReplicaID{g.topic, s.partition, g.assignedAt} }

// lock returns a log's group, locked. Unless create is set, that is nil if there is none.
func (s *slots) lock(id ReplicaID, create bool) *slotGroup {
	for key := (groupKey{id.Topic, id.AssignedAt}); ; {
		found, ok := s.groups.Load(key)
		if !ok && !create {
			return nil
		}
		if !ok {
			found, _ = s.groups.LoadOrStore(key, &slotGroup{groupKey: key, place: map[kafka.Partition]int32{}})
		}
		g := found.(*slotGroup)
		g.mu.Lock()
		if !g.gone {
			return g
		}
		g.mu.Unlock()
	}
}

// The methods below are called with the group locked. A *slot lasts only as long as that.

func (g *slotGroup) find(partition kafka.Partition) *slot {
	if i, ok := g.place[partition]; ok {
		return &g.slots[i]
	}
	return nil
}

func (g *slotGroup) add(partition kafka.Partition, summary log.Summary) *slot {
	g.place[partition] = int32(len(g.slots))
	g.slots = append(g.slots, slot{summary: summary, partition: partition})
	return &g.slots[len(g.slots)-1]
}

func (s *slots) delete(g *slotGroup, partition kafka.Partition) {
	i, last := g.place[partition], len(g.slots)-1
	g.slots[i] = g.slots[last]
	g.place[g.slots[i].partition] = i
	g.slots[last] = slot{}
	g.slots = g.slots[:last]
	delete(g.place, partition)
	if last == 0 {
		g.gone = true
		s.groups.Delete(g.groupKey)
	}
}

// Replicas lists the logs that are stored or awake.
func (s *Store) Replicas() []ReplicaID {
	return s.choose(func(ReplicaID) func(*log.Summary) bool {
		return func(*log.Summary) bool { return true }
	}, (*log.Log).Outline)
}

// choose lists the logs whose summaries pass a test, and wakes none. It asks for the test once for each run of one
// topic's logs, which a nil test leaves out. Describe gives the summary of a log that is awake.
func (s *Store) choose(
	testFor func(ReplicaID) func(*log.Summary) bool, describe func(*log.Log) log.Summary,
) (chosen []ReplicaID) {
	var awake []*Log
	for _, value := range s.slots.groups.Range {
		g := value.(*slotGroup)
		passes := testFor(ReplicaID{Topic: g.topic, AssignedAt: g.assignedAt})
		if passes == nil {
			continue
		}
		awake = awake[:0]
		g.mu.Lock()
		for i := range g.slots {
			switch slot := &g.slots[i]; {
			case slot.awake != nil && slot.awake.records.Load() != nil:
				awake = append(awake, slot.awake)
			case passes(&slot.summary):
				chosen = append(chosen, g.id(slot))
			}
		}
		g.mu.Unlock()
		var summary log.Summary
		for _, l := range awake {
			summary = describe(l.records.Load())
			if passes(&summary) {
				chosen = append(chosen, l.id)
			}
		}
	}
	return chosen
}

// Size returns the bytes of a log's batches, without waking it.
func (s *Store) Size(id ReplicaID) int64 { return s.Summary(id).Size }

// Summary describes a log without waking it. What compaction wants to know may be left out.
func (s *Store) Summary(id ReplicaID) log.Summary {
	g := s.slots.lock(id, false)
	if g == nil {
		return log.Empty
	}
	summary := log.Empty
	var records *log.Log
	if slot := g.find(id.Partition); slot != nil {
		summary = slot.summary
		if slot.awake != nil {
			records = slot.awake.records.Load()
		}
	}
	g.mu.Unlock()
	if records != nil {
		return records.Outline()
	}
	return summary
}
