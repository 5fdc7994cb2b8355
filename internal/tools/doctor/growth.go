package doctor

import (
	"slices"
	"strings"
)

// IsStreams reports whether a group is a Kafka Streams application. One that is
// stopped is known by its internal topics, whose names start with its own.
func (s *Snapshot) IsStreams(g *Group) bool {
	if g.Streams || len(g.Members) > 0 {
		return g.Streams
	}
	return slices.ContainsFunc(s.Topics, func(t *Topic) bool {
		owns := func(g *Group) bool { return strings.HasPrefix(t.Name, g.Name+"-") }
		return (strings.HasSuffix(t.Name, "-changelog") || strings.HasSuffix(t.Name, "-repartition")) && owns(g) &&
			!slices.ContainsFunc(s.Groups, func(other *Group) bool {
				return len(other.Name) > len(g.Name) && owns(other)
			})
	})
}

// growsInOrder reports whether `partita topic grow` takes a count without --unordered.
func (a *audit) growsInOrder(t *Topic, to int) bool {
	return a.Software == Partita && to%len(t.Partitions) == 0 && !t.compacted() &&
		(t.Settings == nil || !t.Settings.OrderOff) &&
		!slices.ContainsFunc(a.readers[t], func(r *reading) bool { return a.IsStreams(r.group) })
}
