package metadata

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

// Bucket is what a cluster knows of its bucket. Its size follows the count of nodes, and not that of partitions or
// objects: the tables say what the bucket holds of each partition. The zero value is that of a cluster without one.
type Bucket struct {
	// Incarnation counts the clusters that have owned the bucket: its founder, and each restore since.
	Incarnation Incarnation
	// Disowned means that a later incarnation has been seen. Nothing is uploaded, deleted or trimmed after that.
	Disowned bool
	Tables   []Table // oldest first
	// Floor is a stamp. An object with a lower one that no table names now will never be named.
	Floor Index
	// Tidied is the last entry that removed or rewrote rows. The next must have been made from those.
	Tidied Index
	Rounds []Round // by node
	Doubts []Doubt
	// RestoresTo is the time that the newest root names: a restore has every record that was acknowledged before it.
	RestoresTo time.Time
	Restored   Restored
}

// Restored says how a cluster began that was founded from a root. It is zero for any other.
type Restored struct {
	Index Index     // of its first image
	To    time.Time // that the root named, if any
}

// Incarnation numbers a bucket's owners from 1.
type Incarnation uint32

// ObjectID names a pack or a table in the bucket. None is used twice, since a PUT that timed out may still land.
type ObjectID struct {
	Incarnation Incarnation
	Stamp       Index // of an image that the writer had before it began
	Random      uint64
}

// Table is one of the bucket's tables.
type Table struct {
	ID    ObjectID
	Bytes int64
}

// Round is a node's last upload.
type Round struct {
	Node  kafka.NodeID
	Index Index // of its entry, where 0 is the entry's own
	// Covers is zero, or a time. The bucket then has all that was acknowledged before it in every partition that the
	// node led as of the entry.
	Covers time.Time
}

// Doubt says that a node may lead partitions of which the bucket has more than it has. Until it has compared them, it
// serves none whose ISR is itself alone.
type Doubt struct {
	Node  kafka.NodeID
	Topic kafka.TopicID // zero for all
	Index Index         // of the entry that raised it, where 0 is the entry's own
}

// DeletedTopic is a topic whose records stay in the bucket for a while.
type DeletedTopic struct {
	ID   kafka.TopicID
	Name string
	At   time.Time
	// RestoresTo is the bucket's as of then.
	RestoresTo time.Time
	// Records rebuild the topic, as in a snapshot. None are left once it can no longer be restored.
	Records []byte
}

// SetBucket replaces all that is known of the bucket.
type SetBucket struct{ Bucket Bucket }

// SetTiered marks a topic for good, before any replica may drop a record that only the bucket then has.
type SetTiered struct{ Topic kafka.TopicID }

// SetDeletedTopic adds a deleted topic, or without records forgets it.
type SetDeletedTopic struct{ Topic DeletedTopic }

// Bucket returns what is known of the cluster's bucket.
func (m *Image) Bucket() Bucket { return m.bucket }

// DeletedTopics returns those that can be restored, oldest first.
func (m *Image) DeletedTopics() []DeletedTopic { return m.deleted }

// Round returns a node's last upload, whose Index is 0 if it has made none.
func (b Bucket) Round(node kafka.NodeID) Round {
	if i := slices.IndexFunc(b.Rounds, func(r Round) bool { return r.Node == node }); i >= 0 {
		return b.Rounds[i]
	}
	return Round{Node: node}
}

// Doubted reports whether a node must compare a topic with the bucket before it leads any of it alone.
func (b Bucket) Doubted(node kafka.NodeID, topic kafka.TopicID) bool {
	return slices.ContainsFunc(b.Doubts, func(d Doubt) bool {
		return d.Node == node && (d.Topic.IsZero() || d.Topic == topic)
	})
}

// Deleted returns what lets a topic be restored later.
func (t *Topic) Deleted(at, restoresTo time.Time) DeletedTopic {
	records := t.appendRecords(nil, SecondLevel)
	return DeletedTopic{ID: t.ID, Name: t.Name, At: at, RestoresTo: restoresTo, Records: records}
}

// AwaitsFounder reports whether a node is a founder of a restored cluster that has yet to start. It holds nothing, so
// it can lose nothing.
func (m *Image) AwaitsFounder(id kafka.NodeID) bool {
	node, restored := m.Node(id), m.bucket.Restored.Index
	return node != nil && restored != 0 && node.Epoch == restored
}

// Topic returns the topic as it was when it was deleted.
func (t DeletedTopic) Topic() (*Topic, error) {
	b := newBuilder(Empty(), 0)
	d := &decoder{}
	d.Src = t.Records
	if err := d.eachRecord(func(record Record) error { return record.applyTo(b) }); err != nil {
		return nil, err
	}
	topic, err := b.existing(t.ID)
	return &topic, err
}

func (r SetBucket) applyTo(b *builder) error {
	next := r.Bucket
	next.Rounds, next.Doubts = slices.Clone(next.Rounds), slices.Clone(next.Doubts)
	for i := range next.Rounds {
		if next.Rounds[i].Index == 0 {
			next.Rounds[i].Index = b.index
		}
	}
	for i := range next.Doubts {
		if next.Doubts[i].Index == 0 {
			next.Doubts[i].Index = b.index
		}
	}
	b.bucket = next
	return nil
}

func (r SetTiered) applyTo(b *builder) error {
	topic, err := b.existing(r.Topic)
	if err != nil {
		return err
	}
	topic.Tiered = true
	b.put(topic)
	return nil
}

func (r SetDeletedTopic) applyTo(b *builder) error {
	b.deleted = slices.DeleteFunc(slices.Clone(b.deleted), func(t DeletedTopic) bool { return t.ID == r.Topic.ID })
	if len(r.Topic.Records) > 0 {
		b.deleted = append(b.deleted, r.Topic)
	}
	return nil
}
