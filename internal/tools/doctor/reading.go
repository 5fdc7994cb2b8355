package doctor

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// reading is one group's use of one topic.
type reading struct {
	group   *admin.Group
	topic   *admin.Topic
	members []admin.Member // those that subscribe to it
	trends  []trend        // by partition; nil without earlier looks, or unless it is active
}

// subscribersByTopic returns the members by topic. One that subscribes by pattern counts for the topics assigned to it.
func subscribersByTopic(g *admin.Group) map[string][]admin.Member {
	byTopic := map[string][]admin.Member{}
	for _, m := range g.Members {
		for _, name := range distinct(slices.AppendSeq(slices.Clone(m.Subscribed), maps.Keys(m.Assigned))) {
			byTopic[name] = append(byTopic[name], m)
		}
	}
	return byTopic
}

func (a *audit) indexReadings() {
	a.readings, a.readers = map[*admin.Group][]*reading{}, map[*admin.Topic][]*reading{}
	a.consumers = map[string][]*admin.Group{}
	for _, g := range a.Groups {
		subscribers := subscribersByTopic(g)
		for _, name := range g.Topics() {
			a.consumers[name] = append(a.consumers[name], g)
			if t := a.Topic(name); t != nil && !t.Excluded {
				r := &reading{group: g, topic: t, members: subscribers[name]}
				if len(a.Earlier) > 0 && r.active() {
					r.trends = a.trends(r)
				}
				a.readings[g], a.readers[t] = append(a.readings[g], r), append(a.readers[t], r)
			}
		}
	}
}

// groups yields, with their readings, those that the running rule should look at.
func (a *audit) groups() iter.Seq2[*admin.Group, []*reading] {
	return func(yield func(*admin.Group, []*reading) bool) {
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

func groupSubject(g *admin.Group, topics ...*admin.Topic) Subject {
	return Subject{Group: &g.Name, Topics: names(topics)}
}

func (r *reading) subject() Subject { return groupSubject(r.group, r.topic) }

// active reports whether a member reads the topic. Where the members are unknown, it goes by the group's state.
func (r *reading) active() bool {
	return len(r.members) > 0 || !r.group.Consumer && !slices.Contains([]string{"", "Empty", "Dead"}, r.group.State)
}

func (r *reading) withheld(p *admin.Partition) bool {
	return slices.Contains(r.group.Withheld[r.topic.Name], p.Number)
}

// position is where a group stands in a partition.
type position struct {
	commit kafka.Offset
	// next is the commit, or for a share group the offset that has as many records after it as the group has left.
	next kafka.Offset
	lag  int64
	// readable is the part of the lag below the last stable offset, which every kind of consumer could read now.
	// Only that tells whether a group is stuck: it cannot be blamed for another's open transaction.
	readable int64
}

// positionIn returns where a group stands, if it has a commit and the offsets are known.
func positionIn(s *admin.Snapshot, group, topic string, number int32) (position, bool) {
	g, p := s.Group(group), s.Partition(topic, number)
	if g == nil || p == nil {
		return position{}, false
	}
	return positionOf(g, s.Topic(topic), p)
}

func positionOf(g *admin.Group, t *admin.Topic, p *admin.Partition) (position, bool) {
	commit, committed := g.Commits[t.Name][p.Number]
	lag, known := g.PartitionLag(t, p).Records()
	if !committed || !known || p.Log == nil {
		return position{}, false
	}
	next := commit
	if g.Shares() {
		next = max(commit, p.Log.End-kafka.Offset(lag))
	}
	return position{commit, next, lag, lagBelow(p.Log.Stable, next, p)}, true
}

// lagBelow is the part of a lag that comes before an offset, in a partition whose offsets are known.
func lagBelow(limit, commit kafka.Offset, p *admin.Partition) int64 {
	return kafka.LagOf(commit, kafka.LogRange{Start: p.Log.Start, HighWatermark: limit}).AtLeast
}

// slackOf is the lag that a group may have with nothing left to read. Some clients do not commit past the
// markers that end transactions, and some programs commit the last offset instead of the next.
func slackOf(p *admin.Partition) int64 { return int64(max(1, len(p.Producers))) }

// waitsLonger reports whether the group has yet to read a record of more than that age.
func (r *reading) waitsLonger(p *admin.Partition, age time.Duration) bool {
	now, ok := positionOf(r.group, r.topic, p)
	// What a watch saw beats the timestamps, which a producer may set back.
	if limit := r.trend(p).waitedAtMost; !ok || p.Log.First.IsZero() || limit > 0 && limit < age {
		return false
	}
	younger, known := p.Log.At[age]
	return known && lagBelow(min(younger, p.Log.Stable), now.next, p) > slackOf(p)
}

// trend is unclear without a watch.
func (r *reading) trend(p *admin.Partition) trend {
	if r.trends == nil {
		return trend{}
	}
	return r.trends[p.Number]
}

// behind reports whether members read the partition, and either lose ground, or are over five minutes
// behind and not seen to catch up.
func (r *reading) behind(p *admin.Partition) bool {
	course := r.trend(p).course
	return r.active() && !r.withheld(p) &&
		(course == losing || course == frozen || course != gaining && r.waitsLonger(p, admin.Behind))
}

// where returns the numbers of the topic's partitions that pass a test.
func (r *reading) where(test func(*admin.Partition) bool) (numbers []int32) {
	for _, p := range r.topic.Partitions {
		if test(p) {
			numbers = append(numbers, p.Number)
		}
	}
	return numbers
}

// on returns the partitions with that course, apart from those that a resize withholds.
func (r *reading) on(c course) []int32 {
	return r.where(func(p *admin.Partition) bool { return r.trend(p).course == c && !r.withheld(p) })
}

// doubt says why a course is unclear, if one is.
func (r *reading) doubt() string {
	if unknown := r.on(unclear); len(unknown) > 0 {
		return r.trend(r.topic.Partitions[unknown[0]]).doubt
	}
	return ""
}

// keepsUp reports whether the group was seen to have nothing left but the latest writes.
func (r *reading) keepsUp() bool {
	return !slices.ContainsFunc(r.topic.Partitions, func(p *admin.Partition) bool {
		lag, known := r.group.PartitionLag(r.topic, p).Records()
		return !r.trend(p).prompt && (!known || lag > slackOf(p))
	})
}

// lateMember reports whether a member is behind on any of its partitions.
func lateMember(m admin.Member, readings ...*reading) bool {
	return slices.ContainsFunc(readings, func(r *reading) bool {
		return slices.ContainsFunc(m.Assigned[r.topic.Name], func(n int32) bool {
			return n >= 0 && int(n) < len(r.topic.Partitions) && r.behind(r.topic.Partitions[n])
		})
	})
}

// unownedIn returns the partitions of a topic that a stable group subscribes to and has given to no member.
func unownedIn(s *admin.Snapshot, group, topic string) (partitions []int32) {
	g, t := s.Group(group), s.Topic(topic)
	if g == nil || t == nil || !g.Stable() || g.Streams {
		return nil
	}
	taken, subscribed := map[int32]bool{}, false
	for _, m := range g.Members {
		subscribed = subscribed || m.Reads(topic)
		for _, number := range m.Assigned[topic] {
			taken[number] = true
		}
	}
	for _, number := range g.Withheld[topic] {
		taken[number] = true
	}
	for _, p := range t.Active() {
		if subscribed && !taken[p.Number] {
			partitions = append(partitions, p.Number)
		}
	}
	return partitions
}
