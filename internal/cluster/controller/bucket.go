package controller

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// maxDoubtsOfNode bounds the topics that a node's doubts name, beyond which it doubts all.
	maxDoubtsOfNode = 16
	// Beyond these, the oldest deleted topics can no longer be restored.
	maxDeletedTopics     = 10_000
	maxDeletedTopicBytes = 16 << 20
)

// BucketEdit decides a change to what is known of the bucket. It gets a copy that it may change, slices too, and
// returns any further records. It may be called more than once.
type BucketEdit func(image *metadata.Image, bucket *metadata.Bucket) ([]metadata.Record, error)

// EditBucket commits an edit. No other change comes between the image that it saw and its effect. After an error other
// than the edit's own it may yet take effect, but only on that image.
func (c *Controller) EditBucket(ctx context.Context, edit BucketEdit) error {
	return c.commitOwn(ctx, func(d *decision) error {
		records, err := edit(d.image, d.editBucket())
		d.records = append(d.records, records...)
		return err
	})
}

func (d *decision) editBucket() *metadata.Bucket {
	if d.bucket == nil {
		b := d.image.Bucket()
		b.Tables, b.Rounds, b.Doubts = slices.Clone(b.Tables), slices.Clone(b.Rounds), slices.Clone(b.Doubts)
		d.bucket = &b
	}
	return d.bucket
}

func (d *decision) bucketRecords() []metadata.Record {
	if d.bucket == nil {
		return nil
	}
	return []metadata.Record{metadata.SetBucket{Bucket: *d.bucket}}
}

// doubt has a node compare a topic with the bucket, or all topics if the id is zero, before it leads any alone.
// It goes with every decision after which a leader may lack committed records.
func (d *decision) doubt(node kafka.NodeID, topic kafka.TopicID) {
	if len(d.image.Bucket().Tables) == 0 {
		return
	}
	b := d.editBucket()
	own := 0
	for _, known := range b.Doubts {
		if known.Node == node {
			own++
		}
		if known.Node == node && known.Topic.IsZero() {
			own = maxDoubtsOfNode
		}
	}
	if own >= maxDoubtsOfNode {
		topic = kafka.TopicID{}
	}
	// It replaces those that it covers, so that a comparison which has begun cannot settle it.
	b.Doubts = slices.DeleteFunc(b.Doubts, func(known metadata.Doubt) bool {
		return known.Node == node && (topic.IsZero() || known.Topic == topic)
	})
	b.Doubts = append(b.Doubts, metadata.Doubt{Node: node, Topic: topic})
}

// dropFromBucket forgets a node that leaves the cluster.
func (d *decision) dropFromBucket(node kafka.NodeID) {
	if d.image.Bucket().Incarnation == 0 {
		return
	}
	b := d.editBucket()
	b.Rounds = slices.DeleteFunc(b.Rounds, func(r metadata.Round) bool { return r.Node == node })
	b.Doubts = slices.DeleteFunc(b.Doubts, func(doubt metadata.Doubt) bool { return doubt.Node == node })
}

// keepDeleted lets a topic that is being deleted be restored from the bucket.
func (d *decision) keepDeleted(topic *metadata.Topic) {
	if len(d.image.Bucket().Tables) > 0 && d.settings.Remote.DeletedTopicRetention > 0 {
		d.deleted = append(d.deleted, topic.Deleted(d.now, d.image.Bucket().RestoresTo))
	}
}

// deletedRecords adds the topics that the decision has deleted, and forgets the oldest that then have no room.
func (d *decision) deletedRecords() (records []metadata.Record) {
	if len(d.deleted) == 0 {
		return nil
	}
	all, known := slices.Concat(d.image.DeletedTopics(), d.deleted), len(d.image.DeletedTopics())
	bytes := 0
	for i, topic := range slices.Backward(all) {
		bytes += len(topic.Records)
		switch fits := len(all)-i <= maxDeletedTopics && bytes <= maxDeletedTopicBytes; {
		case fits && i >= known:
			records = append(records, metadata.SetDeletedTopic{Topic: topic})
		case !fits && i < known:
			records = append(records, metadata.SetDeletedTopic{Topic: metadata.DeletedTopic{ID: topic.ID}})
		}
	}
	slices.Reverse(records)
	return records
}

// checkTieredCompaction refuses to compact a topic whose older records may be in the bucket alone. Compaction would
// drop a tombstone, and leave the records that it deletes.
func (d *decision) checkTieredCompaction(topic *metadata.Topic, next config.Topic) error {
	if next.Compact && !d.settings.Topic(topic.Settings).Compact {
		return kafka.Errorf(kerr.InvalidConfig,
			"topic %q has been tiered, and records that only the bucket has cannot be compacted; "+
				"copy it into a compacted topic with `partita topic copy`", topic.Name)
	}
	return nil
}
