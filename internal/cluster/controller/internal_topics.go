package controller

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// maxInternalBatchBytes lets one batch of the offsets topic hold a commit for 100,000 partitions.
const maxInternalBatchBytes = 16 << 20

const minInsyncName = "min.insync.replicas"

// internalShape is what the settings ask of an internal topic.
type internalShape struct {
	partitions   int32
	replicas     int16
	segmentBytes int64
}

func (d *decision) internalShape(name string) internalShape {
	if t := d.settings.Transactions; name == kafka.TransactionsTopic {
		return internalShape{t.TopicPartitions, t.TopicReplicas, t.TopicSegmentBytes}
	}
	g := d.settings.Group
	return internalShape{g.TopicPartitions, g.TopicReplicas, g.TopicSegmentBytes}
}

// EnsureInternalTopic returns the topic that holds a coordinator's state, and creates it on first use.
func (c *Controller) EnsureInternalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	if topic := c.options.Quorum.Image().Topic(name); topic != nil {
		return topic, nil
	}
	creations, err := c.CreateTopics(ctx,
		[]NewTopic{{Name: name, Partitions: useDefault, ReplicationFactor: useDefault}}, false)
	if err != nil {
		return nil, err
	}
	if topic := c.options.Quorum.Image().Topic(name); topic != nil { // by this call or a rival
		return topic, nil
	}
	return nil, creations[0].Err
}

// withInternalDefaults fills in what a request for an internal topic leaves open.
// An operator may create the topic ahead of its first use; with the defaults of
// other topics, retention would then delete a coordinator's state.
func (d *decision) withInternalDefaults(request NewTopic) NewTopic {
	shape := d.internalShape(request.Name)
	settings := map[string]*string{
		"cleanup.policy":    new("compact"),
		"compression.type":  new("producer"),
		"max.message.bytes": new(strconv.FormatInt(min(maxInternalBatchBytes, shape.segmentBytes), 10)),
		"segment.bytes":     new(strconv.FormatInt(shape.segmentBytes, 10)),
	}
	// A forgotten decision could commit one part of a transaction and abort the rest.
	if request.Name == kafka.TransactionsTopic {
		settings["unclean.leader.election.enable"] = new("false")
		if minISR := d.settings.Transactions.TopicMinISR; minISR > 0 {
			settings[minInsyncName] = new(strconv.Itoa(minISR))
		}
	}
	maps.Copy(settings, request.Settings)
	request.Settings = settings
	if len(request.Assignment) > 0 {
		return request
	}
	if request.Partitions == useDefault {
		request.Partitions = shape.partitions
	}
	if request.ReplicationFactor == useDefault {
		request.ReplicationFactor = min(shape.replicas, int16(len(d.image.Nodes())))
	}
	return request
}

// isStandardInternalTopic marks the topics that max.partitions does not hold
// back: a cluster that is at its limit must still serve groups and transactions.
func (d *decision) isStandardInternalTopic(request NewTopic) bool {
	return kafka.IsInternalTopic(request.Name) && request.Partitions == d.internalShape(request.Name).partitions
}

// raiseInternalTopics adds replicas to internal topics that were created when the cluster had too few nodes.
func (d *decision) raiseInternalTopics() {
	for _, name := range []string{kafka.OffsetsTopic, kafka.TransactionsTopic} {
		if topic := d.image.Topic(name); topic != nil {
			d.addInternalReplicas(topic, int(d.internalShape(name).replicas))
		}
	}
	d.giveTransactionsMinISR()
}

// giveTransactionsMinISR applies transaction.state.log.min.isr to a topic that was created without it.
func (d *decision) giveTransactionsMinISR() {
	topic, minISR := d.image.Topic(kafka.TransactionsTopic), d.settings.Transactions.TopicMinISR
	if topic == nil || minISR == 0 {
		return
	}
	if own := topic.Settings[minInsyncName]; own != "" {
		if own != strconv.Itoa(minISR) { // an operator may have lowered it during an outage
			d.note(slog.LevelWarn, "transaction.state.log.min.isr yields to the topic's own min.insync.replicas; "+
				"change that with `partita topic config`", slog.String("topic", topic.Name), slog.String("value", own))
		}
		return
	}
	// The topic exists and the edit never refuses, so there is no error.
	_ = d.alterSettings(TopicTarget(topic.Name), func(settings map[string]string) (map[string]string, error) {
		settings[minInsyncName] = strconv.Itoa(minISR)
		return settings, nil
	})
}

// addInternalReplicas also prefers each new replica for its share of the partitions, or the first node would
// coordinate everything for ever.
func (d *decision) addInternalReplicas(topic *metadata.Topic, replicas int) {
	ring := newRing(d.allNodes())
	add := func(p *partitionBuilder) {
		if len(p.Removing) > 0 { // an operator is moving it
			return
		}
		target := p.Replicas
		for _, id := range ring.extend(slices.Clip(target), int(p.number), replicas)[len(target):] {
			if !d.active(id) {
				break
			}
			target = with(target, id)
			if (int(p.number)+1)%len(target) == 0 {
				target = with([]kafka.NodeID{id}, target...)
			}
		}
		p.retarget(target)
	}
	for number := range topic.Partitions.Numbers() {
		d.edit(topic, number, add)
	}
}
