package api

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// leaderHints tell a client that is behind who leads now, which saves it a Metadata request (KIP-951).
type leaderHints struct {
	nodes []*metadata.Node // those that the hints name
}

// find returns the partition's state if there is a leader to name. Topic may be nil.
func (h *leaderHints) find(image *metadata.Image, topic *metadata.Topic, index kafka.Partition) *metadata.Partition {
	if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
		return nil
	}
	p := &topic.Partitions[index]
	node := image.Node(p.Leader)
	if node == nil {
		return nil
	}
	if !slices.ContainsFunc(h.nodes, func(known *metadata.Node) bool { return known.ID == node.ID }) {
		h.nodes = append(h.nodes, node)
	}
	return p
}
