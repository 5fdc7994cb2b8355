package metadata

import (
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
)

// OnlyCopyOn reports whether a node's replica is the only one known to hold every committed record.
func (p Placement) OnlyCopyOn(node kafka.NodeID) bool {
	return len(p.ISR)+len(p.ELR) == 1 && (slices.Contains(p.ISR, node) || slices.Contains(p.ELR, node))
}

// OnlyCopiesOn lists the partitions whose committed records depend on one node's data directory.
func (m *Image) OnlyCopiesOn(node kafka.NodeID) (partitions []kafka.TopicPartition) {
	for topic, number := range m.Where(func(p *Placement) bool { return p.OnlyCopyOn(node) }) {
		partitions = append(partitions, kafka.TopicPartition{Topic: topic.Name, Partition: number})
	}
	return partitions
}

// CheckDirectory decides whether a node may run on a data directory. Another directory than the registered one may
// be a new disk, but as well the empty mount point of a good one. So it takes over only if that loses nothing.
func (m *Image) CheckDirectory(node kafka.NodeID, directory kafka.UUID) error {
	registered := m.Node(node)
	if registered == nil || registered.Directory == directory || m.AwaitsFounder(node) {
		return nil
	}
	partitions := m.OnlyCopiesOn(node)
	if len(partitions) == 0 {
		return nil
	}
	names := make([]string, len(partitions))
	for i, partition := range partitions {
		names[i] = partition.String()
	}
	return fmt.Errorf("this is not the data directory that the node last ran on, "+
		"and that one has the only complete copy of %s: %s; "+
		"mount its volume or correct --data, and start the node again; "+
		"if that directory is lost for good, first run `partita cluster accept-loss %d`",
		words.Count(len(names), "partition"), words.Some(names, 3), node)
}
