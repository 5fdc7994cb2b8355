package doctor

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

// reading is one group's use of one topic.
type reading struct {
	group   *Group
	topic   *Topic
	members []Member // those that subscribe to it
}

// subscribers returns the members by topic. One that subscribes by pattern counts for the topics assigned to it.
func (g *Group) subscribers() map[string][]Member {
	byTopic := map[string][]Member{}
	for _, m := range g.Members {
		for _, name := range distinct(slices.AppendSeq(slices.Clone(m.Subscribed), maps.Keys(m.Assigned))) {
			byTopic[name] = append(byTopic[name], m)
		}
	}
	return byTopic
}

func (a *audit) indexReadings() {
	a.readings, a.readers = map[*Group][]*reading{}, map[*Topic][]*reading{}
	for _, g := range a.Groups {
		subscribers := g.subscribers()
		for _, name := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(subscribers)), maps.Keys(g.Commits))) {
			if t := a.Topic(name); t != nil && !t.Excluded {
				r := &reading{g, t, subscribers[name]}
				a.readings[g], a.readers[t] = append(a.readings[g], r), append(a.readers[t], r)
			}
		}
	}
}

// groups yields, with their readings, those that the running rule should look at.
func (a *audit) groups() iter.Seq2[*Group, []*reading] {
	return func(yield func(*Group, []*reading) bool) {
		for _, g := range a.Groups {
			readings := slices.DeleteFunc(slices.Clone(a.readings[g]), func(r *reading) bool {
				return a.ignores(r.topic.Name)
			})
			if len(readings) > 0 && !a.ignores(g.Name) && !yield(g, readings) {
				return
			}
		}
	}
}

// stable reports whether the group's assignment is settled and says who reads what.
func (g *Group) stable() bool { return g.Consumer && g.State == "Stable" && len(g.Members) > 0 }

func (g *Group) subject(topics ...*Topic) Subject {
	return Subject{Group: &g.Name, Topics: names(topics)}
}

func (r *reading) subject() Subject { return r.group.subject(r.topic) }

// active reports whether a member reads the topic. Where the members are unknown, it goes by the group's state.
func (r *reading) active() bool {
	return len(r.members) > 0 || !r.group.Consumer && !slices.Contains([]string{"", "Empty", "Dead"}, r.group.State)
}

func (r *reading) withheld(p *Partition) bool {
	return slices.Contains(r.group.Withheld[r.topic.Name], p.Number)
}

func (m Member) load() (partitions int) {
	for _, assigned := range m.Assigned {
		partitions += len(assigned)
	}
	return partitions
}

// position is where a group stands in a partition.
type position struct {
	commit kafka.Offset
	lag    int64 // records that every kind of consumer could read now
}

// position returns where a group stands, if it has a commit and the offsets are known.
func (s *Snapshot) position(group, topic string, number int32) (position, bool) {
	g, p := s.Group(group), s.Partition(topic, number)
	if g == nil || p == nil || p.Log == nil {
		return position{}, false
	}
	commit, ok := g.Commits[topic][number]
	return position{commit, int64(max(0, p.Log.Stable-max(commit, p.Log.Start)))}, ok
}

// slack is the lag that a group may have with nothing left to read. Some clients do not commit past the
// markers that end transactions, and some programs commit the last offset instead of the next.
func (p *Partition) slack() int64 { return int64(max(1, len(p.Producers))) }

// waitsLonger reports whether the group has yet to read a record of more than that age.
func (r *reading) waitsLonger(p *Partition, age time.Duration) bool {
	commit, ok := r.group.Commits[r.topic.Name][p.Number]
	if !ok || p.Log == nil {
		return false
	}
	younger, known := p.Log.At[age]
	return known && int64(min(younger, p.Log.Stable)-max(commit, p.Log.Start)) > p.slack()
}

// late reports whether members read the partition, and are more than five minutes behind.
func (r *reading) late(p *Partition) bool {
	return r.active() && r.waitsLonger(p, Behind) && !r.withheld(p)
}

// lateMember reports whether a member is late on any of its partitions.
func lateMember(m Member, readings ...*reading) bool {
	return slices.ContainsFunc(readings, func(r *reading) bool {
		return slices.ContainsFunc(m.Assigned[r.topic.Name], func(n int32) bool {
			return n >= 0 && int(n) < len(r.topic.Partitions) && r.late(r.topic.Partitions[n])
		})
	})
}

// unowned returns the partitions of a topic that a stable group subscribes to and has given to no member.
func (s *Snapshot) unowned(group, topic string) (partitions []int32) {
	g, t := s.Group(group), s.Topic(topic)
	if g == nil || t == nil || !g.stable() || g.Streams {
		return nil
	}
	taken, subscribed := map[int32]bool{}, false
	for _, m := range g.Members {
		subscribed = subscribed || slices.Contains(m.Subscribed, topic) || len(m.Assigned[topic]) > 0
		for _, number := range m.Assigned[topic] {
			taken[number] = true
		}
	}
	for _, number := range g.Withheld[topic] {
		taken[number] = true
	}
	for _, p := range t.Partitions {
		if subscribed && !taken[p.Number] {
			partitions = append(partitions, p.Number)
		}
	}
	return partitions
}
