package balance

import (
	"cmp"
	"math"
	"slices"
)

// item is something that sits on several nodes (a partition's replicas) or on one (its leader).
type item struct {
	topic   int
	was, on []int
}

// cost is 1 for a node that the item was not on.
func (it *item) cost(node int) int {
	if slices.Contains(it.was, node) {
		return 0
	}
	return 1
}

// step is a kind of move. Its cost is 1 if it adds a copy to the plan, -1 if it takes one back, and else 0.
type step struct{ from, to, cost int }

// spread evens items out over nodes. It is a minimum-cost flow, solved on the
// small graph of the nodes: an edge stands for all the items that can take one step.
type spread struct {
	items  []item
	pinned bool                          // an item never leaves a node that it was on
	may    func(item, from, to int) bool // whether the rules allow a step to a node that the item is not on

	load    []int
	byTopic [][]int32  // by node, then topic
	held    [][]int    // each node's items, and some that have left or are listed twice
	edges   [][][3]int // by from, to and cost+1: how many items can take that step

	listed []int // for each item, the last call of takers that saw it
	calls  int
}

func newSpread(items []item, nodes, topics int, pinned bool, may func(item, from, to int) bool) *spread {
	s := &spread{
		items: items, pinned: pinned, may: may, load: make([]int, nodes), held: make([][]int, nodes),
		listed: make([]int, len(items)),
	}
	for range nodes {
		s.byTopic = append(s.byTopic, make([]int32, topics))
		s.edges = append(s.edges, make([][3]int, nodes))
	}
	return s
}

func (s *spread) put(i, node int) {
	s.items[i].on = append(s.items[i].on, node)
	s.load[node]++
	s.byTopic[node][s.items[i].topic]++
	s.held[node] = append(s.held[node], i)
}

// cheapest returns the allowed node that suits an item best: one that it was on, or else a lightly loaded one.
func (s *spread) cheapest(i int, allowed func(node int) bool) (int, bool) {
	it, best := &s.items[i], noNode
	for node := range s.load {
		if allowed(node) && (best == noNode || cmp.Or(
			cmp.Compare(it.cost(node), it.cost(best)),
			cmp.Compare(s.byTopic[node][it.topic], s.byTopic[best][it.topic]),
			cmp.Compare(s.load[node], s.load[best])) < 0) {
			best = node
		}
	}
	return best, best != noNode
}

// even needs every item to have been put where it costs the least.
func (s *spread) even() {
	for i := range s.items {
		s.countEdges(i, 1)
	}
	s.evenNodes()
	s.evenTopics()
}

func (s *spread) canStep(i, from, to int) bool {
	it := &s.items[i]
	return !slices.Contains(it.on, to) && (!s.pinned || it.cost(from) > 0) && s.may(i, from, to)
}

func (s *spread) countEdges(i, change int) {
	it := &s.items[i]
	for _, from := range it.on {
		for to := range s.load {
			if s.canStep(i, from, to) {
				s.edges[from][to][it.cost(to)-it.cost(from)+1] += change
			}
		}
	}
}

func (s *spread) possible(st step) bool { return s.edges[st.from][st.to][st.cost+1] > 0 }

func (s *spread) move(i int, st step) {
	it := &s.items[i]
	s.countEdges(i, -1)
	it.on = slices.DeleteFunc(it.on, func(node int) bool { return node == st.from })
	s.load[st.from]--
	s.byTopic[st.from][it.topic]--
	s.put(i, st.to)
	s.countEdges(i, 1)
}

// gain is how much more even a step makes an item's topic: half the fall in its sum of squares.
func (s *spread) gain(i int, st step) int {
	topic := s.items[i].topic
	return int(s.byTopic[st.from][topic]-s.byTopic[st.to][topic]) - 1
}

// bestGain bounds gain over all items, and is far quicker to find than the takers.
func (s *spread) bestGain(st step) int {
	widest := int32(math.MinInt32)
	for topic, count := range s.byTopic[st.from] {
		widest = max(widest, count-s.byTopic[st.to][topic])
	}
	return int(widest) - 1
}

// takers lists the items that can take a step, in the order that is best for their topics.
func (s *spread) takers(st step) []int {
	s.calls++
	s.held[st.from] = slices.DeleteFunc(s.held[st.from], func(i int) bool {
		stale := s.listed[i] == s.calls || !slices.Contains(s.items[i].on, st.from)
		s.listed[i] = s.calls
		return stale
	})
	type taker struct{ item, gain int }
	var found []taker
	ahead := map[int]int{} // by topic; each item that goes first narrows the gap by two
	for _, i := range s.held[st.from] {
		if it := &s.items[i]; it.cost(st.to)-it.cost(st.from) == st.cost && s.canStep(i, st.from, st.to) {
			found = append(found, taker{i, s.gain(i, st) - 2*ahead[it.topic]})
			ahead[it.topic]++
		}
	}
	slices.SortFunc(found, func(a, b taker) int { return cmp.Or(b.gain-a.gain, a.item-b.item) })
	items := make([]int, len(found))
	for i, t := range found {
		items[i] = t.item
	}
	return items
}

// maxSweeps bounds evenTopics, whose later sweeps find little.
const maxSweeps = 8

// evenTopics makes exchanges that help the topics and change neither the nodes' evenness nor the cost.
func (s *spread) evenTopics() {
	for sweep, changed := 0, true; changed && sweep < maxSweeps; sweep++ {
		changed = false
		for a := range s.load {
			for b := range s.load {
				changed = s.exchange(step{a, b, 1}) || changed
				changed = a < b && s.exchange(step{a, b, 0}) || changed
				changed = s.passSurplus(step{a, b, 0}) || changed
			}
		}
	}
}

// exchange pairs items that take a step with items that take its opposite.
func (s *spread) exchange(there step) (changed bool) {
	back := step{there.to, there.from, -there.cost}
	if !s.possible(there) || !s.possible(back) || s.bestGain(there)+s.bestGain(back) <= 0 {
		return false
	}
	going, coming := s.takers(there), s.takers(back)
	for i := range min(len(going), len(coming)) {
		if s.gain(going[i], there)+s.gain(coming[i], back) <= 0 {
			break
		}
		s.move(going[i], there)
		s.move(coming[i], back)
		changed = true
	}
	return changed
}

// passSurplus moves one item to a node that has one fewer, if its topic gains.
func (s *spread) passSurplus(st step) bool {
	if s.load[st.from] != s.load[st.to]+1 || !s.possible(st) || s.bestGain(st) <= 0 {
		return false
	}
	best := s.takers(st)[0]
	if s.gain(best, st) <= 0 {
		return false
	}
	s.move(best, st)
	return true
}
