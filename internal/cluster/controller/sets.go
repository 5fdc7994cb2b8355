package controller

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// The lists of nodes in an image are shared, so these functions never write to one.

// filter returns the very list that it was given if it keeps all of it.
func filter(nodes []kafka.NodeID, keep func(kafka.NodeID) bool) []kafka.NodeID {
	drop := func(node kafka.NodeID) bool { return !keep(node) }
	if !slices.ContainsFunc(nodes, drop) {
		return nodes
	}
	return slices.DeleteFunc(slices.Clone(nodes), drop)
}

func without(nodes []kafka.NodeID, dropped ...kafka.NodeID) []kafka.NodeID {
	return filter(nodes, func(node kafka.NodeID) bool { return !slices.Contains(dropped, node) })
}

// among returns those of nodes that are also in others, in the order of nodes.
func among(nodes, others []kafka.NodeID) []kafka.NodeID {
	return filter(nodes, func(node kafka.NodeID) bool { return slices.Contains(others, node) })
}

// with appends those of added that nodes lacks.
func with(nodes []kafka.NodeID, added ...kafka.NodeID) []kafka.NodeID {
	return append(slices.Clip(nodes), without(added, nodes...)...)
}
