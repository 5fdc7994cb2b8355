package controller

import (
	"iter"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// What the rules make of a partition depends on its placement and its topic's policy alone. So a change to whole
// topics is decided once for each such pair, by the same code as for a single partition, and recorded that way too.

// sweep is what a decision has made of some topics that it has treated alike throughout.
type sweep struct {
	policy  policy
	classes []*class // in the order of their first partitions
	byFrom  map[*metadata.Placement]*class
}

// class stands for those partitions of a sweep that had one placement in the image. Its builder is that of the first.
type class struct {
	partitionBuilder
	from metadata.Partition
}

// editAll is editAlike for every topic.
func (d *decision) editAll(change func(*partitionBuilder)) { d.editAlike(d.image.Topics(), change) }

// editAlike is edit for every partition of some topics. It calls change once for many, whose number is p.count, so
// change must not depend on a partition's name, epochs or assignments.
func (d *decision) editAlike(topics iter.Seq[*metadata.Topic], change func(*partitionBuilder)) {
	type history struct {
		before *sweep
		policy policy
	}
	var sweeps []*sweep
	byHistory := map[history]*sweep{}
	for topic := range topics {
		t := d.builderOf(topic)
		s := byHistory[history{t.sweep, t.policy}]
		if s == nil {
			s = &sweep{policy: t.policy, byFrom: map[*metadata.Placement]*class{}}
			byHistory[history{t.sweep, t.policy}] = s
			sweeps = append(sweeps, s)
		}
		s.add(t)
		for _, number := range slices.Sorted(maps.Keys(t.changed)) {
			d.editIn(t, number, change)
		}
	}
	for _, s := range sweeps {
		for _, c := range s.classes {
			change(&c.partitionBuilder)
			d.enforceRules(&c.partitionBuilder, s.policy)
			c.touched = c.differs(c.from) // so a later change that undoes this one has a record to override it
		}
	}
}

// add sorts a topic's partitions into classes, apart from those that have been changed singly.
func (s *sweep) add(t *topicBuilder) {
	for number, placement := range t.Partitions.Placements() {
		switch c := s.byFrom[placement]; {
		case t.changed[number] != nil:
		case c != nil:
			c.count++
		default:
			c = &class{t.swept(number), t.Partitions.At(number)}
			s.byFrom[placement] = c
			s.classes = append(s.classes, c)
		}
	}
	t.sweep = s
}

// swept returns a partition that has not been changed singly, as the sweeps so far leave it.
func (t *topicBuilder) swept(number kafka.Partition) partitionBuilder {
	p := newPartitionBuilder(t.Topic, number)
	if t.sweep != nil {
		p.follow(&t.sweep.byFrom[t.Partitions.PlacementAt(number)].partitionBuilder)
	}
	return p
}

// endSweeps returns the records for the sweeps, which must come first in the entry. What those cannot say, it leaves
// as changes to single partitions: other replicas, and everything while some node's release does not know them.
func (d *decision) endSweeps(topics []*topicBuilder, level metadata.Level) (records []metadata.Record) {
	var sweeps []*sweep
	members := map[*sweep][]*topicBuilder{}
	for _, t := range topics {
		if t.sweep == nil {
			continue
		}
		if members[t.sweep] == nil {
			sweeps = append(sweeps, t.sweep)
		}
		members[t.sweep] = append(members[t.sweep], t)
	}
	for _, s := range sweeps {
		replacements, unsaid := s.outcome(level)
		if len(replacements) > 0 {
			record := d.scopeOf(s, members[s])
			record.Replacements = replacements
			records = append(records, record)
		}
		for _, t := range members[s] {
			t.changeSingly(unsaid)
		}
	}
	return records
}

func (s *sweep) outcome(level metadata.Level) (said []metadata.Replacement, unsaid map[*class]bool) {
	unsaid = map[*class]bool{}
	for _, c := range s.classes {
		switch next := c.build(c.from); {
		case !c.differs(c.from):
		case level < metadata.SecondLevel || !slices.Equal(next.Replicas, c.from.Replicas):
			unsaid[c] = true
		default:
			said = append(said, metadata.Replacement{
				From: c.from.Placement(), To: next.Placement(), NewLeaderEpoch: next.LeaderEpoch != c.from.LeaderEpoch,
			})
		}
	}
	return said, unsaid
}

// scopeOf lists the topics of a sweep, or the others if they are fewer.
func (d *decision) scopeOf(s *sweep, members []*topicBuilder) metadata.ReplacePlacements {
	scope := metadata.ReplacePlacements{Except: 2*len(members) > d.image.TopicCount()}
	if !scope.Except {
		for _, t := range members {
			scope.Topics = append(scope.Topics, t.ID)
		}
		return scope
	}
	for topic := range d.image.Topics() {
		if t := d.topics[topic.Name]; t == nil || t.sweep != s {
			scope.Topics = append(scope.Topics, topic.ID)
		}
	}
	return scope
}

func (t *topicBuilder) changeSingly(classes map[*class]bool) {
	if len(classes) == 0 {
		return
	}
	for number, placement := range t.Partitions.Placements() {
		if classes[t.sweep.byFrom[placement]] && t.changed[number] == nil {
			t.keep(t.swept(number))
		}
	}
}
