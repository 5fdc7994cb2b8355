// Package metadata holds what a cluster knows about itself: its nodes, topics,
// partitions and dynamic settings.
//
// The knowledge is an Image, which never changes. The controller decides from
// an image and writes its decision as an Entry of records; the quorum commits
// the entry, and every node applies it to get the next image. Successive images
// share all that an entry did not touch, so applying one costs what it changes.
//
// Nothing that an image hands out may be modified, maps and slices included.
package metadata

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/benbjohnson/immutable"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/server/quota"
)

// Index is a position in the Raft log. The first entry has index 1.
type Index uint64

// Level counts the releases that added a kind or version of record. A record
// is written only once every node has reported a level that knows it.
type Level uint16

const (
	// firstLevel is known to every release.
	firstLevel Level = 1
	// SecondLevel came with the second release.
	SecondLevel Level = 2
	// CurrentLevel is the highest level that this release knows.
	CurrentLevel = SecondLevel
)

// Node is a broker's latest registration.
type Node struct {
	ID        kafka.NodeID
	Directory kafka.UUID // changes when the node returns with another disk
	Endpoints Endpoints
	Rack      string // empty if it has none
	Level     Level  // 0 for a founder that has yet to start
	Epoch     Index  // the broker epoch: the index of the entry that registered this run of the node

	Fenced               bool // its session has ended
	InControlledShutdown bool // it stays so until the next broker epoch
	Impaired             bool // its disk is full or stalled, so it leads only what no other node can

	// Unguarded means that this run enforces no ACLs although nobody has switched them off, as when its settings
	// were left out. Such a node and ACLs exclude each other.
	Unguarded bool
}

// Active reports whether the node may join an ISR or be elected (KIP-841). It is false for nil.
func (n *Node) Active() bool { return n != nil && !n.Fenced && !n.InControlledShutdown }

// Image is the cluster's metadata as of one entry. It is safe for concurrent use.
type Image struct {
	index  Index
	byName *immutable.SortedMap[string, *Topic]
	byID   *immutable.SortedMap[kafka.TopicID, *Topic]
	// dotted maps the MetricName of each topic with a '.' to its real name.
	dotted         *immutable.SortedMap[string, string]
	partitions     int
	placements     *immutable.SortedMap[string, placementUse] // by key
	quotas         quota.Table
	nodes          []Node                                          // by id
	settings       map[kafka.NodeID]map[string]string              // kafka.NoNode holds the cluster's
	groups         *immutable.SortedMap[string, map[string]string] // the settings of each that has any
	groupBytes     int
	nextProducerID kafka.ProducerID
	users          Users
	acls           *acl.Set
	losses         [LossCauses]Loss
	bucket         Bucket
	deleted        []DeletedTopic
}

type byText struct{}

func (byText) Compare(a, b string) int { return strings.Compare(a, b) }

type byBytes struct{}

func (byBytes) Compare(a, b kafka.TopicID) int { return bytes.Compare(a[:], b[:]) }

// Empty returns the image that precedes every entry.
func Empty() *Image {
	return &Image{
		byName:     immutable.NewSortedMap[string, *Topic](byText{}),
		byID:       immutable.NewSortedMap[kafka.TopicID, *Topic](byBytes{}),
		placements: immutable.NewSortedMap[string, placementUse](byText{}),
		dotted:     immutable.NewSortedMap[string, string](byText{}),
		groups:     immutable.NewSortedMap[string, map[string]string](byText{}),
	}
}

// Index returns the index of the last entry that took effect.
func (m *Image) Index() Index { return m.index }

// Topic returns the topic with a name, or nil.
func (m *Image) Topic(name string) *Topic {
	topic, _ := m.byName.Get(name)
	return topic
}

// TopicByID returns the topic with an id, or nil.
func (m *Image) TopicByID(id kafka.TopicID) *Topic {
	topic, _ := m.byID.Get(id)
	return topic
}

// Topics visits every topic in the order of their names.
func (m *Image) Topics() iter.Seq[*Topic] { return m.TopicsFrom("") }

// TopicsFrom is Topics without those whose names sort before first.
func (m *Image) TopicsFrom(first string) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		cursor := m.byName.Iterator()
		cursor.Seek(first)
		for !cursor.Done() {
			if _, topic, _ := cursor.Next(); !yield(topic) {
				return
			}
		}
	}
}

// MetricName is a topic's name as Kafka's metrics spell it, with '_' for '.'.
// No two topics may share one.
func MetricName(topic string) string { return strings.ReplaceAll(topic, ".", "_") }

// TopicByMetricName returns the topic whose MetricName is the given one, or nil.
func (m *Image) TopicByMetricName(metricName string) *Topic {
	if name, ok := m.dotted.Get(metricName); ok {
		return m.Topic(name)
	}
	return m.Topic(metricName)
}

// TopicCount returns the number of topics.
func (m *Image) TopicCount() int { return m.byID.Len() }

// PartitionCount returns the number of partitions in all topics.
func (m *Image) PartitionCount() int { return m.partitions }

// Node returns a registered node, or nil.
func (m *Image) Node(id kafka.NodeID) *Node {
	if at, found := m.findNode(id); found {
		return &m.nodes[at]
	}
	return nil
}

// Nodes returns the registered nodes in the order of their ids.
func (m *Image) Nodes() []Node { return m.nodes }

// ToLiveNodes addresses one question to each node that may lead a partition or coordinate a group.
func ToLiveNodes[Question any](image *Image, q Question) map[kafka.NodeID]Question {
	questions := map[kafka.NodeID]Question{}
	for _, node := range image.nodes {
		if !node.Fenced {
			questions[node.ID] = q
		}
	}
	return questions
}

// Level returns the lowest level that a node has reported: the highest that an entry may need.
func (m *Image) Level() Level { return LevelOf(m.nodes) }

// LevelOf returns the highest level that all the nodes know.
func LevelOf(nodes []Node) Level {
	if len(nodes) == 0 {
		return firstLevel
	}
	return max(firstLevel, slices.MinFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Level, b.Level) }).Level)
}

// ClusterSettings returns the dynamic settings that hold for every node.
func (m *Image) ClusterSettings() map[string]string { return m.settings[kafka.NoNode] }

// NodeSettings returns the dynamic settings that hold for one node.
func (m *Image) NodeSettings(id kafka.NodeID) map[string]string { return m.settings[id] }

// NextProducerID returns the lowest producer id that no block has included.
func (m *Image) NextProducerID() kafka.ProducerID { return m.nextProducerID }
