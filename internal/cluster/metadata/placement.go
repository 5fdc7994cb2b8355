package metadata

import (
	"iter"
	"slices"

	"github.com/benbjohnson/immutable"

	"github.com/partita-log/partita/internal/kafka"
)

// Placement is a partition's state without its epochs: who holds it, and in which role. A cluster has few, however
// many partitions it has. An image keeps each once, so its partitions are placed alike if they have the same pointer.
type Placement struct {
	Leader   kafka.NodeID
	MinISR   int
	Replicas []kafka.NodeID
	ISR      []kafka.NodeID
	ReplicaSets

	key string // its encoding
}

// assignments holds, for each replica of a placement in turn, the index of the entry that assigned it. It has 0 for
// one that a record is about to add: that one is assigned by the entry that carries the record.
type assignments []Index

// placementUse counts the partitions of an image that have one placement. The count is never 0.
type placementUse struct {
	*Placement
	partitions int
}

// Placements visits each placement that a partition has, with the number of those that have it.
func (m *Image) Placements() iter.Seq2[*Placement, int] {
	return func(yield func(*Placement, int) bool) {
		for cursor := m.placements.Iterator(); !cursor.Done(); {
			if _, use, _ := cursor.Next(); !yield(use.Placement, use.partitions) {
				return
			}
		}
	}
}

// Where visits the partitions whose placements match, by topic name and number. If none does, it looks at no topic.
func (m *Image) Where(matches func(*Placement) bool) iter.Seq2[*Topic, kafka.Partition] {
	return func(yield func(*Topic, kafka.Partition) bool) {
		matching := map[*Placement]bool{}
		for placement := range m.Placements() {
			if matches(placement) {
				matching[placement] = true
			}
		}
		if len(matching) == 0 {
			return
		}
		for topic := range m.Topics() {
			for number, placement := range topic.Partitions.Placements() {
				if matching[placement] && !yield(topic, number) {
					return
				}
			}
		}
	}
}

// pool makes cells that share their placements and assignments. The zero value is ready for use.
type pool struct {
	known       *immutable.SortedMap[string, placementUse] // may be nil
	placements  map[string]*Placement
	assignments map[string]*assignments
	key         []byte
	indexes     assignments
}

func (s *pool) cell(p Partition) cell {
	s.indexes = s.indexes[:0]
	for _, node := range p.Replicas {
		at, _ := p.AssignedAt(node)
		s.indexes = append(s.indexes, at)
	}
	return cell{p.LeaderEpoch, p.PartitionEpoch, s.placement(p.Placement()), s.assigned(s.indexes)}
}

func (s *pool) placement(p Placement) *Placement {
	s.key = p.appendTo(s.key[:0])
	if shared := s.placements[string(s.key)]; shared != nil {
		return shared
	}
	if s.placements == nil {
		s.placements = map[string]*Placement{}
	}
	p.key = string(s.key)
	var use placementUse
	if s.known != nil {
		use, _ = s.known.Get(p.key)
	}
	if use.Placement == nil {
		p.Replicas, p.ISR = slices.Clip(p.Replicas), slices.Clip(p.ISR)
		use.Placement = new(p)
	}
	s.placements[p.key] = use.Placement
	return use.Placement
}

// assigned does not keep indexes.
func (s *pool) assigned(indexes assignments) *assignments {
	s.key = appendEach(s.key[:0], indexes, appendIndex)
	if shared := s.assignments[string(s.key)]; shared != nil {
		return shared
	}
	if s.assignments == nil {
		s.assignments = map[string]*assignments{}
	}
	shared := new(slices.Clone(indexes))
	s.assignments[string(s.key)] = shared
	return shared
}

// adopt counts a record's cell, and returns it as the next image holds it: its new replicas are assigned at this entry.
func (b *builder) adopt(c cell) cell {
	own := b.adopted[c.placement]
	if own == nil {
		own = b.pool.placement(*c.placement)
		b.adopted[c.placement] = own
	}
	assignedAt := b.assigned[c.assignedAt]
	if assignedAt == nil {
		indexes := slices.Clone(*c.assignedAt)
		for i := range indexes {
			if indexes[i] == 0 {
				indexes[i] = b.index
			}
		}
		assignedAt = b.pool.assigned(indexes)
		b.assigned[c.assignedAt] = assignedAt
	}
	b.uses[own]++
	return cell{c.leaderEpoch, c.partitionEpoch, own, assignedAt}
}

// countPlacements ends the building of an image.
func (b *builder) countPlacements() {
	for placement, more := range b.uses {
		use, _ := b.placements.Get(placement.key)
		switch count := use.partitions + more; {
		case more == 0:
		case count == 0:
			b.placements = b.placements.Delete(placement.key)
		default:
			b.placements = b.placements.Set(placement.key, placementUse{placement, count})
		}
	}
}
