package controller

import (
	"context"
	"maps"
	"strconv"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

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
		"cleanup.policy":   new("compact"),
		"compression.type": new("producer"),
		"segment.bytes":    new(strconv.FormatInt(d.settings.Group.TopicSegmentBytes, 10)),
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
		request.ReplicationFactor = int16(d.usualReplicationFactor())
	}
	return request
}

// isStandardOffsetsTopic marks the one topic that max.partitions does not hold
// back: a cluster that is at its limit must still serve consumer groups.
func (d *decision) isStandardOffsetsTopic(request NewTopic) bool {
	return request.Name == kafka.OffsetsTopic && request.Partitions == d.settings.Group.TopicPartitions
}
