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
	// cleaning is the policy under which the slots have their cleanAt, or nil.
	cleaning *log.Config
	gone     bool // it became empty and left the groups; it never returns
}

// slot is all that a sleeping log costs: its log.Summary, without what compaction wants to know.
// That is stale while awake has its records.
type slot struct {
	bounds log.Bounds
	size   int64
	oldest kafka.Timestamp
	// cleanAt is when compaction is next due under the group's cleaning policy, or one of the values below.
	cleanAt kafka.Timestamp
	awake   *Log

	partition                                kafka.Partition
	oldestSize                               uint32
	firstEpoch, lastEpoch                    kafka.Epoch
	keyed, inTransaction, damaged, offloaded bool
}

const (
	cleaningUnknown kafka.Timestamp = -1 - iota // the log's head must be read
	cleaningAsked                               // it is being read
)

func (s *slot) set(summary *log.Summary) {
	*s = slot{
		awake: s.awake, partition: s.partition, cleanAt: cleaningUnknown,
		bounds: summary.Bounds, size: summary.Size, oldest: summary.Oldest, oldestSize: summary.OldestSize,
		firstEpoch: summary.FirstEpoch, lastEpoch: summary.LastEpoch,
		keyed: summary.Keyed, inTransaction: summary.InTransaction, damaged: summary.Damaged,
		offloaded: summary.Offloaded,
	}
}

// outline returns what log.Log.Outline did when the log fell asleep.
func (s *slot) outline() log.Summary {
	return log.Summary{
		Bounds: s.bounds, Size: s.size, Oldest: s.oldest, OldestSize: s.oldestSize,
		FirstEpoch: s.firstEpoch, LastEpoch: s.lastEpoch,
		Keyed: s.keyed, InTransaction: s.inTransaction, Damaged: s.damaged, Offloaded: s.offloaded,
		ActiveSince: log.Never, Horizon: log.Never,
	}
}

// records returns nil unless the log is awake.
func (s *slot) records() *log.Log {
	if s.awake == nil {
		return nil
	}
	return s.awake.records.Load()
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
	if n := len(g.slots); n == cap(g.slots) { // append would leave a quarter unused, or more
		g.slots = append(make([]slot, 0, n+n/16+1), g.slots...)
	}
	g.slots = append(g.slots, slot{partition: partition})
	added := &g.slots[len(g.slots)-1]
	added.set(&summary)
	return added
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
	return s.choose(func(*log.Summary) bool { return true })
}

// eachGroup visits the groups, and tells an id that stands for the topic of each.
func (s *slots) eachGroup(visit func(*slotGroup, ReplicaID)) {
	for _, value := range s.groups.Range {
		g := value.(*slotGroup)
		visit(g, ReplicaID{Topic: g.topic, AssignedAt: g.assignedAt})
	}
}

// choose lists the logs whose outlines pass a test, and wakes none.
func (s *Store) choose(passes func(*log.Summary) bool) (chosen []ReplicaID) {
	s.slots.eachGroup(func(g *slotGroup, _ ReplicaID) { chosen = g.choose(chosen, passes) })
	return chosen
}

// choose adds the group's logs to Store.choose's. It takes the lock itself.
func (g *slotGroup) choose(chosen []ReplicaID, passes func(*log.Summary) bool) []ReplicaID {
	var outline log.Summary
	awake := g.eachAsleep(func(s *slot) {
		outline = s.outline()
		if passes(&outline) {
			chosen = append(chosen, g.id(s))
		}
	})
	for _, l := range awake {
		outline = l.records.Load().Outline()
		if passes(&outline) {
			chosen = append(chosen, l.id)
		}
	}
	return chosen
}

// eachAsleep visits the slots of sleeping logs under the lock, which it takes itself. It returns the other logs, whose
// own locks may be held across I/O.
func (g *slotGroup) eachAsleep(visit func(*slot)) (awake []*Log) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range g.slots {
		if s := &g.slots[i]; s.records() == nil {
			visit(s)
		} else {
			awake = append(awake, s.awake)
		}
	}
	return awake
}

// Size returns the bytes of a log's batches, without waking it.
func (s *Store) Size(id ReplicaID) int64 { return s.Summary(id).Size }

// Summary describes a log without waking it. It leaves out what compaction wants to know.
func (s *Store) Summary(id ReplicaID) log.Summary {
	g := s.slots.lock(id, false)
	if g == nil {
		return log.Empty
	}
	summary := log.Empty
	var records *log.Log
	if slot := g.find(id.Partition); slot != nil {
		summary, records = slot.outline(), slot.records()
	}
	g.mu.Unlock()
	if records != nil {
		return records.Outline()
	}
	return summary
}
