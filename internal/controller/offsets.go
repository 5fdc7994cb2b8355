package controller

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// maxCommitBytes lets one batch of the offsets topic hold a commit for 100,000 partitions.
const maxCommitBytes = 16 << 20

// EnsureOffsetsTopic returns the topic that holds groups and their offsets, and creates it on first use.
func (c *Controller) EnsureOffsetsTopic(ctx context.Context) (*metadata.Topic, error) {
	if topic := c.options.Quorum.Image().Topic(kafka.OffsetsTopic); topic != nil {
		return topic, nil
	}
	creations, err := c.CreateTopics(ctx, []NewTopic{{Name: kafka.OffsetsTopic, Partitions: useDefault, ReplicationFactor: useDefault}}, false)
	if err != nil {
		return nil, err
	}
	if topic := c.options.Quorum.Image().Topic(kafka.OffsetsTopic); topic != nil { // by this call or a rival
		return topic, nil
	}
	return nil, creations[0].Err
}

// withOffsetsDefaults fills in what a request for the offsets topic leaves open.
// An operator may create the topic ahead of its first use; with the defaults of
// other topics, retention would then delete committed offsets.
func (d *decision) withOffsetsDefaults(request NewTopic) NewTopic {
	settings := map[string]*string{
		"cleanup.policy":    new("compact"),
		"compression.type":  new("producer"),
		"max.message.bytes": new(strconv.FormatInt(min(maxCommitBytes, d.settings.Group.TopicSegmentBytes), 10)),
		"segment.bytes":     new(strconv.FormatInt(d.settings.Group.TopicSegmentBytes, 10)),
	}
	maps.Copy(settings, request.Settings)
	request.Settings = settings
	if len(request.Assignment) > 0 {
		return request
	}
	if request.Partitions == useDefault {
		request.Partitions = d.settings.Group.TopicPartitions
	}
	if request.ReplicationFactor == useDefault {
		request.ReplicationFactor = min(d.settings.Group.TopicReplicas, int16(len(d.image.Nodes())))
	}
	return request
}

// isStandardOffsetsTopic marks the one topic that max.partitions does not hold
// back: a cluster that is at its limit must still serve consumer groups.
func (d *decision) isStandardOffsetsTopic(request NewTopic) bool {
	return request.Name == kafka.OffsetsTopic && request.Partitions == d.settings.Group.TopicPartitions
}

// raiseInternalTopics adds replicas to internal topics that were created when
// the cluster had too few nodes. Each new replica is also preferred for its share
// of the partitions, or the first node would coordinate every group for ever.
func (d *decision) raiseInternalTopics() {
	topic, ring := d.image.Topic(kafka.OffsetsTopic), newRing(d.allNodes())
	if topic == nil {
		return
	}
	d.editTopic(topic, func(p *draft) {
		if len(p.Removing) > 0 { // an operator is moving it
			return
		}
		target := p.Replicas
		for _, id := range ring.extend(slices.Clip(target), int(p.number), int(d.settings.Group.TopicReplicas))[len(target):] {
			if !d.active(id) {
				break
			}
			if target = with(target, id); (int(p.number)+1)%len(target) == 0 {
				target = with([]kafka.NodeID{id}, target...)
			}
		}
		p.retarget(target)
	})
}
