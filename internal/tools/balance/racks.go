package balance

import (
	"math"
	"slices"
)

const noNode = -1

// racks holds the one rule of placement: a replica goes to a rack that has the
// fewest of its partition's replicas, among the racks with a node to spare.
type racks struct {
	nodes   []Node
	of      []int // each node's rack
	up      []int // each rack's count of nodes that are up
	working int   // racks with a node that is up
}

func newRacks(nodes []Node) racks {
	r := racks{nodes: nodes, up: make([]int, len(nodes))}
	for _, node := range nodes {
		rack := slices.IndexFunc(nodes, func(first Node) bool { return first.Rack == node.Rack })
		r.of = append(r.of, rack)
		if node.Down {
			continue
		}
		r.up[rack]++
		if r.up[rack] == 1 {
			r.working++
		}
	}
	return r
}

// count returns how many of the replicas, apart from one, are in a rack, and how many of those are up.
func (r racks) count(replicas []int, without, rack int) (all, up int) {
	for _, node := range replicas {
		if node != without && r.of[node] == rack {
			all++
			if !r.nodes[node].Down {
				up++
			}
		}
	}
	return all, up
}

// allow reports whether a node may join the replicas once another, or noNode, has left them.
func (r racks) allow(replicas []int, without, node int) bool {
	if r.nodes[node].Down || slices.Contains(replicas, node) {
		return false
	}
	here, _ := r.count(replicas, without, r.of[node])
	if here == 0 {
		return true
	}
	used, fewest := 0, math.MaxInt
	for i, replica := range replicas {
		rack := r.of[replica]
		if earlier, _ := r.count(replicas[:i], without, rack); replica == without || earlier > 0 || r.up[rack] == 0 {
			continue
		}
		used++
		if all, up := r.count(replicas, without, rack); up < r.up[rack] {
			fewest = min(fewest, all)
		}
	}
	return used == r.working && here == fewest
}

// allowSwap is allow for a replica that was placed by the rule, and so may always move within its rack.
func (r racks) allowSwap(replicas []int, from, to int) bool {
	if r.of[from] == r.of[to] {
		return !r.nodes[to].Down && !slices.Contains(replicas, to)
	}
	return r.allow(replicas, from, to)
}

// distinct reports whether the replicas plainly obey the rule: no two share a rack, or there is only one.
func (r racks) distinct(replicas []int) bool {
	return r.working == 1 || !slices.ContainsFunc(replicas, func(node int) bool {
		others, _ := r.count(replicas, node, r.of[node])
		return others > 0
	})
}
