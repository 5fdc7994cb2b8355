package controller

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// NewPartitions asks for a topic to have more partitions.
type NewPartitions struct {
	Topic      string
	Total      int32
	Assignment [][]kafka.NodeID // the replicas of each added partition; nil leaves them to the broker
}

// Addition is the answer for one NewPartitions.
type Addition struct {
	NewPartitions
	Err error
}

// CreatePartitions grows those topics that it can, and answers once for each
// name. An error is for the request as a whole.
func (c *Controller) CreatePartitions(
	ctx context.Context, requests []NewPartitions, validateOnly bool,
) ([]Addition, error) {
	var additions []Addition
	err := c.commit(ctx, validateOnly, func(d *decision) error {
		additions = d.growTopics(requests)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, addition := range additions {
		if addition.Err == nil && !validateOnly {
			c.options.Logger.Info("added partitions", "topic", addition.Topic, "partitions", addition.Total)
		}
	}
	return additions, nil
}

func (d *decision) growTopics(requests []NewPartitions) []Addition {
	var additions []Addition
	single, repeated := distinct(requests, func(r NewPartitions) string { return r.Topic })
	for _, request := range repeated {
		additions = append(additions, Addition{request, errRepeatedTopic})
	}
	for _, request := range single {
		additions = append(additions, Addition{request, d.growTopic(request)})
	}
	return additions
}

func (d *decision) growTopic(request NewPartitions) error {
	topic := d.image.Topic(request.Topic)
	switch {
	case topic == nil:
		return unknownTopic(request.Topic)
	case int(request.Total) <= topic.Partitions.Len():
		return kafka.Errorf(kerr.InvalidPartitions,
			"topic %q already has a partition count of %d, which can only grow; ask for a higher total than that",
			topic.Name, topic.Partitions.Len())
	case kafka.IsInternalTopic(topic.Name):
		return kafka.Errorf(kerr.InvalidRequest,
			"topic %q cannot grow, because the broker finds its own state there by the partition count", topic.Name)
	}
	added, err := d.morePartitions(topic, request)
	if err != nil {
		return err
	}
	changes := make([]metadata.PartitionChange, added.Len())
	for i, p := range added.All() {
		changes[i] = metadata.PartitionChange{Number: kafka.Partition(topic.Partitions.Len()) + i, State: p}
	}
	d.write(metadata.SetPartitions{Topic: topic.ID, Changes: changes})
	d.recordGrowth(topic, int(request.Total))
	d.addedPartitions += added.Len()
	return nil
}

func (d *decision) morePartitions(topic *metadata.Topic, request NewPartitions) (none metadata.Partitions, _ error) {
	first, policy := newPartitionBuilder(topic, 0), d.policyOf(topic.Settings)
	count, replicationFactor := int(request.Total)-topic.Partitions.Len(), len(first.target())
	if request.Assignment != nil && len(request.Assignment) != count {
		return none, kafka.Errorf(kerr.InvalidReplicaAssignment,
			"the assignment must cover just the added partitions, which number %d, and it covers %d",
			count, len(request.Assignment))
	}
	if err := d.checkRoom(count); err != nil {
		return none, err
	}
	if request.Assignment == nil {
		return d.place(count, replicationFactor, policy)
	}
	added := make([]metadata.Partition, count)
	for i, replicas := range request.Assignment {
		var err error
		added[i], err = d.placeOn(replicas, replicationFactor, policy)
		if err != nil {
			return none, err
		}
	}
	return metadata.PartitionsOf(added...), nil
}
