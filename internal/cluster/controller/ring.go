package controller

import (
	"cmp"
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// ring is the order in which nodes are dealt partitions: one node of each rack, then the next of each.
type ring []metadata.Node

func newRing(nodes []metadata.Node) ring {
	rank, seen := map[kafka.NodeID]int{}, map[string]int{}
	for _, node := range nodes {
		rank[node.ID] = seen[node.Rack]
		seen[node.Rack]++
	}
	return slices.SortedFunc(slices.Values(nodes), func(a, b metadata.Node) int {
		return cmp.Or(cmp.Compare(rank[a.ID], rank[b.ID]), cmp.Compare(a.Rack, b.Rack))
	})
}

// deal returns the replicas of the partition with a serial number. In each round
// every node leads once and all choose their followers alike, so replicas come
// out even. The choice moves on with each round, so the partitions of a node
// that fails go to all the others.
func (r ring) deal(serial, count int) []kafka.NodeID {
	replicas := append(make([]kafka.NodeID, 0, count), r[serial%len(r)].ID)
	return r.extend(replicas, serial, count)
}

// extend adds nodes until there are count of them or none is left.
func (r ring) extend(replicas []kafka.NodeID, serial, count int) []kafka.NodeID {
	for len(replicas) < count {
		choices := r.choices(replicas, serial)
		if len(choices) == 0 {
			break
		}
		replicas = append(replicas, choices[serial/len(r)%len(choices)])
	}
	return replicas
}

// choices returns the best nodes for one more replica: active ones, and of those the ones whose rack has the fewest.
func (r ring) choices(replicas []kafka.NodeID, serial int) (choices []kafka.NodeID) {
	racks := map[string]int{}
	for _, node := range r {
		if slices.Contains(replicas, node.ID) {
			racks[node.Rack]++
		}
	}
	least := 2 * len(r)
	for i := range r {
		node := &r[(serial+i)%len(r)]
		cost := racks[node.Rack]
		if !node.Active() {
			cost += len(r)
		}
		switch {
		case slices.Contains(replicas, node.ID):
		case cost < least:
			least = cost
			choices = append(choices[:0], node.ID)
		case cost == least:
			choices = append(choices, node.ID)
		}
	}
	return choices
}
