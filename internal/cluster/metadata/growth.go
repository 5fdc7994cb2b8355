package metadata

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

// Growth is one rise of a topic's partition count. The partitions below From
// are its parents, and those that it added are its children. Where it is
// ordered, every key of child c was on parent c mod From before.
type Growth struct {
	Index    Index // of the entry that grew the topic
	At       time.Time
	From, To int
	// Ordered means that it has barriers. Otherwise its children are only seeded.
	Ordered bool

	Barriers []Barrier // by parent; nil unless it is ordered
	Lapsed   []bool    // by child, counted from From; nil unless it is ordered. See HasLapsed
	GrowthState
}

// GrowthState is the part of an ordered growth that belongs to no one partition.
type GrowthState struct {
	// SealedAt is when a barrier was last sealed, or the time of the growth before that.
	SealedAt time.Time
	// Reopened is the index of the last entry that unsealed barriers for a late write, or 0.
	Reopened Index
	// CapUntil is zero unless the children show consumers nothing that came after
	// Reopened. It is when that ends even if a group has not given them up.
	CapUntil time.Time
	Reopens  int
	// Breaches counts the reopenings whose cap ended by its deadline, or came too late.
	Breaches int
}

// Capped reports whether the growth's children, and their descendants, have a cap.
func (s GrowthState) Capped() bool { return !s.CapUntil.IsZero() }

// Barrier is the point in a parent below which it may have records whose keys have moved.
type Barrier struct {
	// Sealed means that producers have switched to the new count. A late write undoes it.
	Sealed bool
	// Pass is the lowest commit that counts as having passed, once it is sealed. It is
	// 0 where there is nothing to wait for: no keyed record, or none left below the barrier.
	Pass kafka.Offset
}

// HasLapsed reports whether retention is about to delete records of a child, or
// has. From then on it must not be held.
func (g *Growth) HasLapsed(child kafka.Partition) bool {
	return g.Ordered && int(child) >= g.From && int(child) < g.To && g.Lapsed[int(child)-g.From]
}

// Sealed reports whether every barrier is.
func (g *Growth) Sealed() bool {
	return !slices.ContainsFunc(g.Barriers, func(f Barrier) bool { return !f.Sealed })
}

// GrowthOf returns the growth that added a partition, or nil if the topic began with it.
func (t *Topic) GrowthOf(child kafka.Partition) *Growth {
	for i := range t.Growths {
		if g := &t.Growths[i]; int(child) >= g.From && int(child) < g.To {
			return g
		}
	}
	return nil
}

// GrowthAt returns the growth that the entry at an index made, or nil. The topic may be nil.
func (t *Topic) GrowthAt(index Index) *Growth {
	for i := 0; t != nil && i < len(t.Growths); i++ {
		if t.Growths[i].Index == index {
			return &t.Growths[i]
		}
	}
	return nil
}

// Ancestors visits the barriers that a partition's keys have come through, the
// latest first: a growth, and the parent in it. An unordered growth ends the line.
func (t *Topic) Ancestors(child kafka.Partition) iter.Seq2[*Growth, kafka.Partition] {
	return func(yield func(*Growth, kafka.Partition) bool) {
		at := child
		for g := t.GrowthOf(at); g != nil && g.Ordered; g = t.GrowthOf(at) {
			at %= kafka.Partition(g.From)
			if !yield(g, at) {
				return
			}
		}
	}
}

// SetGrowths replaces all of a topic's growths. A zero Index stands for that of the entry.
type SetGrowths struct {
	Topic   kafka.TopicID
	Growths []Growth
}

// UpdateGrowth changes an ordered growth.
type UpdateGrowth struct {
	Topic  kafka.TopicID
	Growth Index
	State  GrowthState
	// Reopens puts the index of the entry in place of State.Reopened.
	Reopens  bool
	Barriers []BarrierChange
	Lapsed   []kafka.Partition // children that lapse
}

// BarrierChange is the new state of one parent's barrier.
type BarrierChange struct {
	Parent kafka.Partition
	Barrier
}

func (r SetGrowths) applyTo(b *builder) error {
	topic, err := b.existing(r.Topic)
	if err != nil {
		return err
	}
	topic.Growths = slices.Clone(r.Growths)
	for i := range topic.Growths {
		g := &topic.Growths[i]
		if g.Index == 0 {
			g.Index = b.index
		}
		if !g.fits(topic.Partitions.Len()) {
			return fmt.Errorf("topic %q has %d partitions, and no place for a growth from %d to %d with %d fences",
				topic.Name, topic.Partitions.Len(), g.From, g.To, len(g.Barriers))
		}
	}
	b.putGrown(topic)
	return nil
}

func (g *Growth) fits(partitions int) bool {
	if g.From < 1 || g.To <= g.From || g.To > partitions {
		return false
	}
	if !g.Ordered {
		return len(g.Barriers)+len(g.Lapsed) == 0
	}
	return g.To%g.From == 0 && len(g.Barriers) == g.From && len(g.Lapsed) == g.To-g.From
}

func (r UpdateGrowth) applyTo(b *builder) error {
	topic, err := b.existing(r.Topic)
	if err != nil {
		return err
	}
	topic.Growths = slices.Clone(topic.Growths)
	g := topic.GrowthAt(r.Growth)
	if g == nil || !g.Ordered {
		return fmt.Errorf("topic %q has no ordered growth at index %d", topic.Name, r.Growth)
	}
	g.GrowthState = r.State
	if r.Reopens {
		g.Reopened = b.index
	}
	g.Barriers, g.Lapsed = slices.Clone(g.Barriers), slices.Clone(g.Lapsed)
	for _, change := range r.Barriers {
		if change.Parent < 0 || int(change.Parent) >= g.From {
			return fmt.Errorf("partition %d of topic %q is no parent in its growth from %d",
				change.Parent, topic.Name, g.From)
		}
		g.Barriers[change.Parent] = change.Barrier
	}
	for _, child := range r.Lapsed {
		if int(child) < g.From || int(child) >= g.To {
			return fmt.Errorf("partition %d of topic %q is no child in its growth from %d to %d",
				child, topic.Name, g.From, g.To)
		}
		g.Lapsed[int(child)-g.From] = true
	}
	b.putGrown(topic)
	return nil
}

// putGrown stores a topic of which only the growths have changed.
func (b *builder) putGrown(topic Topic) {
	b.byName = b.byName.Set(topic.Name, &topic)
	b.byID = b.byID.Set(topic.ID, &topic)
	if !b.grown[topic.ID] {
		b.grown[topic.ID] = true
		b.delta.Growths = append(b.delta.Growths, topic.ID)
	}
}
