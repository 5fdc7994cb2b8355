package metadata

import "github.com/partita-log/partita/internal/kafka"

// Entry is one whole decision. Its records take effect together, in order.
type Entry struct {
	// Basis is the index of the image that the decision was made from. On any
	// other image the entry has no effect.
	Basis   Index
	Records []Record
}

// Record is one change to an image. It states a result, so that applying it
// involves no decision and gives the same image in every release.
type Record interface {
	kind() recordKind
	appendBody(dst []byte) []byte
	applyTo(b *builder) error
}

// RegisterBroker adds a node, or replaces all that is known of it. So it also stands for Kafka's records of fencing
// and controlled shutdown.
// A zero Epoch stands for the index of the entry, and so begins a new broker epoch.
type RegisterBroker struct{ Node Node }

// UnregisterBroker removes a node.
type UnregisterBroker struct{ Node kafka.NodeID }

// CreateTopic adds a topic whose name and id are both unused.
type CreateTopic struct{ Topic Topic }

// DeleteTopic removes a topic.
type DeleteTopic struct{ Topic kafka.TopicID }

// SetPartitions replaces partitions of a topic. A change numbered just past the
// topic's last partition adds one.
type SetPartitions struct {
	Topic   kafka.TopicID
	Changes []PartitionChange
}

// PartitionChange is the new state of one partition.
type PartitionChange struct {
	Number kafka.Partition
	State  Partition
}

// SetTopicSettings replaces all of a topic's settings.
type SetTopicSettings struct {
	Topic    kafka.TopicID
	Settings map[string]string
}

// SetNodeSettings replaces all of a node's dynamic settings, or with
// kafka.NoNode the cluster's.
type SetNodeSettings struct {
	Node     kafka.NodeID
	Settings map[string]string
}

// ReserveProducerIDs marks every producer id below End as given out.
type ReserveProducerIDs struct{ End kafka.ProducerID }
