package balance

import (
	"cmp"
	"slices"
)

// evenNodes shifts load along cheapest paths, heaviest node first, until no shift
// helps. Cheapest paths keep the cost at its minimum for the loads reached so far.
func (s *spread) evenNodes() {
	for changed := true; changed; {
		changed = false
		open := make([]int, len(s.load))
		for node := range open {
			open[node] = node
		}
		for len(open) > 0 {
			heaviest := slices.MaxFunc(open, func(a, b int) int { return s.load[a] - s.load[b] })
			if s.relieve(heaviest) {
				changed = true
			} else {
				open = slices.DeleteFunc(open, func(node int) bool { return node == heaviest })
			}
		}
	}
}

// relieve shifts load from a node to the lightest one that it can reach, and reports whether any shift helped.
func (s *spread) relieve(source int) bool {
	routes := s.routesFrom(source)
	sink := source
	total := 0
	lighter := 0
	for node, r := range routes {
		if !r.reached || s.load[node] > s.load[source] {
			continue
		}
		total, lighter = total+s.load[node], lighter+1
		if cmp.Or(s.load[node]-s.load[sink], r.compare(routes[sink])) < 0 {
			sink = node
		}
	}
	// Across a gap of one, a shift leaves the nodes as even as before, so it must save a copy.
	if gap := s.load[source] - s.load[sink]; gap == 0 || gap == 1 && routes[sink].cost >= 0 {
		return false
	}
	var path []step
	for node := sink; node != source; node = routes[node].last.from {
		path = append(path, routes[node].last)
	}
	slices.Reverse(path)
	mean := total / lighter
	s.shift(path, max(1, min(s.load[source]-mean-1, mean-s.load[sink])))
	return true
}

// route is the cheapest way to a node, and among those the shortest.
type route struct {
	reached    bool
	cost, hops int
	last       step
}

func (r route) compare(other route) int { return cmp.Or(r.cost-other.cost, r.hops-other.hops) }

// routesFrom is the Bellman-Ford search. Steps can have a negative cost, but no cycle does.
func (s *spread) routesFrom(source int) []route {
	routes := make([]route, len(s.load))
	routes[source].reached = true
	for queue := []int{source}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		for to := range routes {
			cheapest := slices.IndexFunc(s.edges[from][to][:], func(items int) bool { return items > 0 })
			if cheapest < 0 {
				continue
			}
			st := step{from, to, cheapest - 1}
			next := route{true, routes[from].cost + st.cost, routes[from].hops + 1, st}
			if !routes[to].reached || next.compare(routes[to]) < 0 {
				routes[to] = next
				queue = append(queue, to)
			}
		}
	}
	return routes
}

// shift sends at least one unit of load, and at most units, along a path.
//
// One item may take two steps of a unit: if the first made the second illegal,
// the item would offer a shortcut, and the path has none. That argument does not
// cover an item moved for an earlier unit, so those are passed over.
func (s *spread) shift(path []step, units int) {
	takers := make([][]int, len(path))
	for i, st := range path {
		takers[i] = s.takers(st)
	}
	moved := map[int]bool{}
	for range units {
		for i := range takers {
			next := slices.IndexFunc(takers[i], func(item int) bool { return !moved[item] })
			if next < 0 {
				return
			}
			takers[i] = takers[i][next:]
		}
		for i, st := range path {
			s.move(takers[i][0], st)
			moved[takers[i][0]] = true
		}
	}
}
