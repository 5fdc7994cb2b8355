// Package reassign reads where a cluster's replicas are, and carries out the plans
// of package balance. It keeps no state of its own: a run that was cut short
// leaves only reassignments, which the next run finds and waits for.
package reassign

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/balance"
	"github.com/partita-log/partita/internal/tools/cli/client"
)

// Cluster is where the replicas are, at about one moment.
type Cluster struct {
	ClusterID  string
	Nodes      []Node      // by id
	Partitions []Partition // by topic and number
	Weighed    bool        // the partitions have their sizes
}

// Node is a broker. Apache Kafka before 4.0 names neither the rack nor the address of one that is down.
type Node struct {
	balance.Node
	Address string
}

// Partition is a partition whose Replicas are those that it will have once any reassignment is done.
type Partition struct {
	balance.Partition
	Leader           int32 // negative for none
	ISR              []int32
	Adding, Removing []int32
}

// Moving reports whether a reassignment is under way.
func (p Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Holders lists the nodes that have a replica now, whole or not.
func (p Partition) Holders() []int32 { return slices.Concat(p.Replicas, p.Removing) }

// Settled lists the replicas apart from those being added, which are not expected to be in sync.
func (p Partition) Settled() []int32 { return without(p.Holders(), p.Adding) }

func without(nodes, dropped []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(nodes), func(node int32) bool { return slices.Contains(dropped, node) })
}

type key struct {
	topic  string
	number int32
}

func keyOf(p balance.Partition) key { return key{p.Topic, p.Number} }

// Look reads the cluster, within the timeout.
func Look(ctx context.Context, conn *client.Conn) (*Cluster, error) {
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	// Metadata mixes a moving partition's old and new replicas. Listing the
	// reassignments on both sides of it catches those that start or end meanwhile.
	moving, err := reassignments(ctx, conn)
	if err != nil {
		return nil, err
	}
	metadata, err := conn.Metadata(ctx)
	if err != nil {
		return nil, conn.Explain("list the topics", err)
	}
	later, err := reassignments(ctx, conn)
	if err != nil {
		return nil, err
	}
	maps.Copy(moving, later)
	clusterID, nodes, err := admin.Nodes(ctx, conn)
	if err != nil {
		return nil, conn.Explain("list the nodes", err)
	}
	cluster := &Cluster{ClusterID: clusterID, Partitions: partitionsIn(metadata, moving)}
	for _, n := range nodes {
		cluster.Nodes = append(cluster.Nodes, Node{balance.Node{ID: n.ID, Rack: n.Rack, Down: n.Down}, n.Address})
	}
	cluster.addUnlistedNodes()
	return cluster, nil
}

func partitionsIn(metadata *admin.Snapshot, moving map[key]Partition) []Partition {
	var partitions []Partition
	for _, topic := range metadata.Topics {
		for _, listed := range topic.Partitions {
			p, isMoving := moving[key{topic.Name, listed.Number}]
			if !isMoving {
				p.Partition = balance.Partition{Topic: topic.Name, Number: listed.Number, Replicas: listed.Replicas}
			}
			p.Leader, p.ISR = listed.Leader, listed.ISR
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// reassignments returns the partitions that are moving, without their leaders and in-sync sets.
func reassignments(ctx context.Context, conn *client.Conn) (map[key]Partition, error) {
	listed, err := admin.ListReassignments(ctx, conn)
	if err != nil {
		return nil, conn.Explain("list the reassignments", err)
	}
	moving := map[key]Partition{}
	for _, r := range listed {
		target := balance.Partition{Topic: r.Topic, Number: r.Partition, Replicas: without(r.Replicas, r.Removing)}
		moving[keyOf(target)] = Partition{Partition: target, Adding: r.Adding, Removing: r.Removing}
	}
	return moving, nil
}

// addUnlistedNodes counts a node that only partitions name as down.
func (c *Cluster) addUnlistedNodes() {
	known := map[int32]bool{}
	for _, node := range c.Nodes {
		known[node.ID] = true
	}
	for _, p := range c.Partitions {
		for _, id := range p.Holders() {
			if !known[id] {
				known[id] = true
				c.Nodes = append(c.Nodes, Node{Node: balance.Node{ID: id, Down: true}})
			}
		}
	}
	slices.SortFunc(c.Nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
}

// Layout returns what the planner starts from: the cluster once the reassignments under way are done.
func (c *Cluster) Layout() (nodes []balance.Node, partitions []balance.Partition) {
	for _, node := range c.Nodes {
		nodes = append(nodes, node.Node)
	}
	for _, p := range c.Partitions {
		partitions = append(partitions, p.Partition)
	}
	return nodes, partitions
}

func (c *Cluster) isUp(id int32) bool {
	return slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.ID == id && !n.Down })
}

// Holds reports whether a node has any replica.
func (c *Cluster) Holds(node int32) bool {
	return slices.ContainsFunc(c.Partitions, func(p Partition) bool { return slices.Contains(p.Holders(), node) })
}

func text(optional *string) string {
	if optional == nil {
		return ""
	}
	return *optional
}
