// Package balance plans where replicas and leaders should be. It is pure and deterministic.
//
// The aims, each yielding to those before it:
//
//  1. A partition's replicas are spread over the racks as evenly as their sizes allow.
//  2. The nodes' replica counts are as even as that allows.
//  3. No node has much more than the mean of the bytes.
//  4. The fewest replicas are copied.
//  5. Each topic is spread evenly.
//
// The first two are met exactly, and so is the fourth unless the third calls for more. The others are met by
// exchanges between two nodes at a time. Preferred leaders are then chosen by aims 2 to 5 among each partition's
// replicas, with traffic in place of bytes, which copies nothing. The work grows with replicas times nodes.
package balance

import (
	"fmt"
	"slices"
)

// Node is a broker.
type Node struct {
	ID   int32
	Rack string // nodes without one count as one rack
	Down bool   // it takes no new replica or leadership
}

// Partition is a partition with its distinct replicas, the preferred leader first.
type Partition struct {
	Topic    string
	Number   int32
	Replicas []int32
	// Bytes is the size of one replica, and Traffic the bytes written in the last hour. Unknown counts as 0.
	Bytes, Traffic int64
}

// Move gives a partition other replicas, or the same ones in another order.
type Move struct {
	Partition
	Target []int32
}

// Copies counts the replicas that the move creates.
func (m Move) Copies() int {
	copies := 0
	for _, node := range m.Target {
		if !slices.Contains(m.Replicas, node) {
			copies++
		}
	}
	return copies
}

// TooFewNodes is the error for a topic whose replicas cannot each have a node.
type TooFewNodes struct {
	Topic           string
	Replicas, Nodes int
}

func (e *TooFewNodes) Error() string {
	return fmt.Sprintf("topic %q needs %d nodes for its replicas, and would have %d", e.Topic, e.Replicas, e.Nodes)
}

// Even returns the moves that spread the partitions evenly over the nodes that
// are up. A partition with fewer than minReplicas replicas is raised to that.
func Even(nodes []Node, partitions []Partition, minReplicas int) ([]Move, error) {
	c := newCluster(slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Down }), partitions)
	return c.plan(minReplicas, false)
}

// Drain returns the moves that take every replica off one node. They go where
// they even the cluster out most, and no other replica moves.
func Drain(nodes []Node, partitions []Partition, leaving int32) ([]Move, error) {
	c := newCluster(slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.ID == leaving }), partitions)
	return c.plan(0, true)
}

// cluster numbers the nodes, racks and topics from 0. Replicas on other nodes than its own must move.
type cluster struct {
	nodes      []Node
	index      map[int32]int
	racks      racks
	partitions []Partition
	topics     map[string]int
}

func newCluster(nodes []Node, partitions []Partition) *cluster {
	c := &cluster{
		nodes: nodes, index: map[int32]int{}, racks: newRacks(nodes), partitions: partitions, topics: map[string]int{},
	}
	for i, node := range nodes {
		c.index[node.ID] = i
	}
	for _, p := range partitions {
		if _, seen := c.topics[p.Topic]; !seen {
			c.topics[p.Topic] = len(c.topics)
		}
	}
	return c
}

func (c *cluster) indexes(ids []int32) []int {
	found := make([]int, 0, len(ids))
	for _, id := range ids {
		if i, ok := c.index[id]; ok {
			found = append(found, i)
		}
	}
	return found
}

// plan places replicas and then leaders. If pinned, whatever can stay where it is does.
func (c *cluster) plan(minReplicas int, pinned bool) ([]Move, error) {
	replicas, err := c.placeReplicas(minReplicas, pinned)
	if err != nil {
		return nil, err
	}
	leaders := c.placeLeaders(replicas, pinned)
	var moves []Move
	for i, p := range c.partitions {
		if target := c.order(replicas[i], leaders[i].on[0]); !slices.Equal(target, p.Replicas) {
			moves = append(moves, Move{p, target})
		}
	}
	return moves, nil
}

func (c *cluster) placeReplicas(minReplicas int, pinned bool) ([]item, error) {
	items := make([]item, len(c.partitions))
	s := newSpread(items, len(c.nodes), len(c.topics), pinned, func(i, from, to int) bool {
		return c.racks.allowSwap(items[i].on, from, to)
	})
	factor := func(p Partition) int { return max(len(p.Replicas), minReplicas, 1) }
	for i, p := range c.partitions {
		items[i] = item{topic: c.topics[p.Topic], was: c.indexes(p.Replicas), on: make([]int, 0, factor(p))}
		for _, node := range items[i].was {
			if pinned || c.racks.distinct(items[i].was) {
				s.put(i, node)
			}
		}
	}
	for i, p := range c.partitions {
		for it := &items[i]; len(it.on) < factor(p); {
			node, ok := s.cheapest(i, func(node int) bool { return c.racks.allow(it.on, noNode, node) })
			if !ok {
				return nil, &TooFewNodes{p.Topic, factor(p), len(it.on)}
			}
			s.put(i, node)
		}
	}
	s.even()
	if !pinned {
		s.weigh(func(i int) int64 { return c.partitions[i].Bytes })
	}
	return items, nil
}

func (c *cluster) placeLeaders(replicas []item, pinned bool) []item {
	canLead := func(i, node int) bool { return !c.nodes[node].Down && slices.Contains(replicas[i].on, node) }
	items := make([]item, len(c.partitions))
	s := newSpread(items, len(c.nodes), len(c.topics), pinned, func(i, _, to int) bool { return canLead(i, to) })
	for i, p := range c.partitions {
		items[i] = item{topic: replicas[i].topic, was: c.indexes(p.Replicas[:min(1, len(p.Replicas))])}
		if was := items[i].was; len(was) == 1 && slices.Contains(replicas[i].on, was[0]) {
			s.put(i, was[0])
		}
	}
	for i := range items {
		if len(items[i].on) > 0 {
			continue
		}
		node, ok := s.cheapest(i, func(node int) bool { return canLead(i, node) })
		if !ok {
			node = replicas[i].on[0]
		}
		s.put(i, node)
	}
	s.even()
	if !pinned {
		s.weigh(func(i int) int64 { return c.partitions[i].Traffic })
	}
	return items
}

// order lists the leader, then the replicas that stay in their old order, then the new ones.
func (c *cluster) order(replicas item, leader int) []int32 {
	ids := make([]int32, 0, len(replicas.on))
	for _, node := range slices.Concat([]int{leader}, replicas.was, replicas.on) {
		if id := c.nodes[node].ID; slices.Contains(replicas.on, node) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}
