package controller

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// What a cluster gave out after its last root lives on in clients, so a restore jumps past all of it.
const (
	// restoreIndexes is more than a recovery of the quorum skips, and so is restoreEpochs.
	restoreIndexes = 1 << 34
	restoreEpochs  = 1 << 21
	// restoreProducerIDs leaves room for a thousand restores among the ids that can be forwarded after a fold.
	restoreProducerIDs = 1 << 30
	// maxRestoreJumps keeps many failed attempts from using up the epochs.
	maxRestoreJumps = 8
)

// Restoration is what a cluster is founded from, beside a root's image.
type Restoration struct {
	Incarnation metadata.Incarnation // that it has claimed
	To          time.Time            // that the root names
	Founders    []metadata.Node      // their ids and racks
	Settings    *config.Broker       // with the root's dynamic ones
}

// RestoredImage returns the first image of a restored cluster. Its founders are fenced and doubted. No partition has a
// leader, and only its first replica is eligible: that one is elected as it registers, and takes the bucket's copy.
func RestoredImage(root *metadata.Image, r Restoration) (*metadata.Image, error) {
	// An earlier restore from the same root has made the same jump.
	jumps := int(min(r.Incarnation-root.Bucket().Incarnation, maxRestoreJumps))
	index := root.Index() + metadata.Index(jumps)*restoreIndexes
	d := &decision{image: root, settings: r.Settings}
	bucket := metadata.Bucket{
		Incarnation: r.Incarnation, Tables: root.Bucket().Tables, Tidied: root.Bucket().Tidied, Floor: index,
		RestoresTo: r.To, Restored: metadata.Restored{Index: index, To: r.To},
	}
	for _, node := range root.Nodes() {
		d.write(metadata.UnregisterBroker{Node: node.ID})
		if !slices.ContainsFunc(r.Founders, func(founder metadata.Node) bool { return founder.ID == node.ID }) {
			d.write(metadata.SetNodeSettings{Node: node.ID})
		}
	}
	for _, node := range r.Founders {
		node.Fenced, node.Level = true, metadata.SecondLevel
		d.write(metadata.RegisterBroker{Node: node})
		bucket.Doubts = append(bucket.Doubts, metadata.Doubt{Node: node.ID})
	}
	alike := slices.EqualFunc(root.Nodes(), r.Founders, func(a, b metadata.Node) bool {
		return a.ID == b.ID && a.Rack == b.Rack
	})
	ring, serial := newRing(r.Founders), 0
	for topic := range root.Topics() {
		changes, policy := make([]metadata.PartitionChange, topic.Partitions.Len()), d.policyOf(topic.Settings)
		for number, was := range topic.Partitions.All() {
			replicas := targetReplicas(was)
			if !alike {
				replicas = ring.deal(serial, len(replicas))
			}
			serial++
			p := restoredPartition(was, replicas, policy, jumps*restoreEpochs)
			changes[number] = metadata.PartitionChange{
				Number: number, State: p.WithReplicaSets(metadata.ReplicaSets{ELR: replicas[:1]}),
			}
		}
		d.write(metadata.SetPartitions{Topic: topic.ID, Changes: changes})
	}
	d.write(metadata.ReserveProducerIDs{End: root.NextProducerID() + kafka.ProducerID(jumps)*restoreProducerIDs})
	d.write(metadata.SetBucket{Bucket: bucket})
	delta, err := root.Apply(index, metadata.Entry{Basis: root.Index(), Records: d.records})
	return delta.After, err
}

// targetReplicas returns those that a partition has once any reassignment is over.
func targetReplicas(p metadata.Partition) []kafka.NodeID {
	return without(p.Replicas, p.ReplicaSets().Removing...)
}

// restoredPartition has new replicas, no leader and raised epochs.
func restoredPartition(was metadata.Partition, replicas []kafka.NodeID, policy policy, epochs int) metadata.Partition {
	return metadata.Partition{
		Leader: kafka.NoNode, Replicas: replicas,
		LeaderEpoch:    was.LeaderEpoch + kafka.Epoch(epochs),
		PartitionEpoch: was.PartitionEpoch + metadata.PartitionEpoch(epochs),
		MinISR:         policy.nextMinISR(metadata.DefaultMinISR(len(replicas)), len(replicas), 1),
	}
}

// TopicRestoration brings back a deleted topic.
type TopicRestoration struct {
	Deleted metadata.DeletedTopic
	// Topic is as it was, but with the name that it is to have, and steps that fit the bucket's copy.
	Topic metadata.Topic
	// Table amends that copy, in the leader epoch after the topic's last. It is nil if there is nothing to amend.
	Table *metadata.Table
}

// ErrRestoreOvertaken means that a restoration has to be prepared again.
var ErrRestoreOvertaken = kafka.Errorf(kerr.RequestTimedOut, "the bucket changed during the restore; try again")

// RestoreTopic creates the topic with its old id. Each leader is alone in its ISR and doubted, so it takes the bucket's
// copy before it serves anybody.
func (c *Controller) RestoreTopic(ctx context.Context, r TopicRestoration, validateOnly bool) error {
	err := c.commit(ctx, validateOnly, func(d *decision) error { return d.restoreTopic(r) })
	if err == nil && !validateOnly {
		c.options.Logger.Info("restored topic", "topic", r.Topic.Name, "id", r.Topic.ID.String(),
			"up_to", r.Deleted.RestoresTo)
	}
	return err
}

func (d *decision) restoreTopic(r TopicRestoration) error {
	topic, bucket := r.Topic, d.image.Bucket()
	kept := slices.ContainsFunc(d.image.DeletedTopics(), func(t metadata.DeletedTopic) bool {
		return t.ID == topic.ID && t.At.Equal(r.Deleted.At)
	})
	switch {
	case bucket.Disowned:
		return kafka.Errorf(kerr.PolicyViolation, "this cluster no longer owns its bucket, and cannot restore")
	case !kept, r.Table != nil && (r.Table.ID.Stamp < bucket.Floor || r.Table.ID.Incarnation != bucket.Incarnation):
		return ErrRestoreOvertaken
	case kafka.IsInternalTopic(topic.Name):
		return kafka.Errorf(kerr.InvalidRequest, "the name %q is reserved for the broker; choose another", topic.Name)
	}
	if err := d.checkNewName(topic.Name, ""); err != nil {
		return err
	}
	if err := d.checkRoom(topic.Partitions.Len()); err != nil {
		return err
	}
	if err := d.mutations.take(topic.Width()); err != nil {
		return err
	}
	var err error
	topic.Partitions, err = d.placeRestored(&r.Topic)
	if err != nil {
		return err
	}
	d.write(metadata.CreateTopic{Topic: metadata.Topic{
		ID: topic.ID, Name: topic.Name, Settings: topic.Settings, Partitions: topic.Partitions,
	}})
	if len(topic.Steps) > 0 {
		d.write(metadata.SetSteps{Topic: topic.ID, Steps: topic.Steps})
	}
	if topic.Resize != nil {
		counts := *topic.Resize
		counts.Goal = nil // the topics that were to change with it have gone on without it
		d.write(metadata.SetResize{Topic: topic.ID, Resize: counts})
	}
	if topic.Tiered {
		d.write(metadata.SetTiered{Topic: topic.ID})
	}
	d.write(metadata.SetDeletedTopic{Topic: metadata.DeletedTopic{ID: topic.ID}})
	if r.Table != nil {
		b := d.editBucket()
		b.Tables = append(b.Tables, *r.Table)
	}
	for _, node := range d.image.Nodes() {
		for _, placement := range topic.Partitions.Placements() {
			if placement.Leader == node.ID {
				d.doubt(node.ID, topic.ID)
				break
			}
		}
	}
	return nil
}

// placeRestored leaves a partition on its nodes if all of them are up, and otherwise deals it anew.
func (d *decision) placeRestored(topic *metadata.Topic) (none metadata.Partitions, _ error) {
	policy, count := d.policyOf(topic.Settings), topic.Partitions.Len()
	dealt, err := d.place(count, min(len(targetReplicas(topic.Partitions.At(0))), len(d.image.Nodes())), policy)
	if err != nil {
		return none, err
	}
	return metadata.MakePartitions(count, func(number kafka.Partition) metadata.Partition {
		was := topic.Partitions.At(number)
		replicas := targetReplicas(was)
		if len(filter(replicas, d.active)) < len(replicas) {
			replicas = dealt.At(number).Replicas
		}
		p := restoredPartition(was, replicas, policy, 2) // the amendment has the epoch in between
		p.Leader = d.bestCandidate(replicas)
		p.ISR = []kafka.NodeID{p.Leader}
		return p
	}), nil
}
