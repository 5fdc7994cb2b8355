package controller

import (
	"context"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// ElectPreferred gives each partition to its first replica, if that one is in sync.
// It answers for each in turn; the last error is for the request as a whole.
func (c *Controller) ElectPreferred(
	ctx context.Context, partitions []kafka.TopicPartition,
) (outcomes []error, err error) {
	err = c.commit(ctx, false, func(d *decision) error {
		outcomes = d.editEach(partitions, func(_ int, p *draft) error { return d.electPreferred(p) })
		return nil
	})
	return outcomes, err
}

// ElectUnclean is ElectPreferred for partitions without a leader. It elects the
// longest log among the replicas that are up, whatever a missing one may hold.
func (c *Controller) ElectUnclean(
	ctx context.Context, partitions []kafka.TopicPartition,
) (outcomes []error, err error) {
	if err := c.options.Quorum.ReadIndex(ctx); err != nil {
		return nil, err
	}
	image := c.options.Quorum.Image()
	logs := c.survey(ctx, image, leaderless(image, partitions))
	err = c.commit(ctx, false, func(d *decision) error {
		outcomes = d.electUnclean(partitions, logs)
		return nil
	})
	return outcomes, err
}

// editEach is edit for the partitions that a client named.
func (d *decision) editEach(partitions []kafka.TopicPartition, change func(int, *draft) error) []error {
	outcomes := make([]error, len(partitions))
	for i, name := range partitions {
		switch topic := d.image.Topic(name.Topic); {
		case topic == nil:
			outcomes[i] = unknownTopic(name.Topic)
		case !hasPartition(topic, name.Partition):
			outcomes[i] = kafka.Errorf(kerr.UnknownTopicOrPartition, "topic %q has no partition %d",
				name.Topic, name.Partition)
		default:
			d.edit(topic, name.Partition, func(p *draft) { outcomes[i] = change(i, p) })
		}
	}
	return outcomes
}

var (
	errNotNeeded   = kafka.Errorf(kerr.ElectionNotNeeded, "the partition needs no such election")
	errNoPreferred = kafka.Errorf(kerr.PreferredLeaderNotAvailable,
		"the partition's first replica is down, out of sync or unable to write; try again once it has caught up")
	errNoReplica = kafka.Errorf(kerr.EligibleLeadersNotAvailable, "none of the partition's replicas is up; start one")
)

func (d *decision) electPreferred(p *draft) error {
	switch preferred := p.Replicas[0]; {
	case p.Leader == preferred:
		return errNotNeeded
	case !slices.Contains(p.ISR, preferred) || !d.active(preferred) || d.node(preferred).Impaired:
		return errNoPreferred
	default:
		p.Leader = preferred
		return nil
	}
}

func (d *decision) electUnclean(partitions []kafka.TopicPartition, logs survey) []error {
	return d.editEach(partitions, func(_ int, p *draft) error {
		if p.Leader != kafka.NoNode {
			return errNotNeeded
		}
		leader := d.longest(p, logs)
		if leader == kafka.NoNode {
			leader = d.best(p.Replicas)
		}
		if leader == kafka.NoNode {
			return errNoReplica
		}
		//rule:kip966-operator-overrides
		d.electDespiteLoss(p, leader, "an operator asked for an unclean election")
		return nil
	})
}

// electDespiteLoss makes one replica's log the truth. The others may now hold
// records that it lacks, so none of them is eligible or awaited any longer.
func (d *decision) electDespiteLoss(p *draft, leader kafka.NodeID, reason string) {
	p.Leader = leader
	p.ISR = []kafka.NodeID{leader}
	p.intact = nil
	p.LastKnownELR = nil
	d.countLoss(metadata.UncleanElection)
	//rule:kip966-log-possible-loss
	d.note(slog.LevelWarn, "elected a leader that may lack acknowledged records",
		slog.String("topic", p.topic.Name), slog.Int("partition", int(p.number)), slog.Int("leader", int(leader)),
		slog.String("reason", reason))
}

// review is the periodic decision. It returns partitions to their preferred
// leaders, and settles those that a node with other static settings left otherwise.
func (d *decision) review() {
	moved := 0
	d.editAll(func(p *draft) {
		if d.settings.AutoLeaderRebalance && d.electPreferred(p) == nil {
			moved++
		}
	})
	if moved > 0 {
		d.note(slog.LevelInfo, "returned partitions to their preferred leaders", slog.Int("partitions", moved))
	}
}

func leaderless(image *metadata.Image, partitions []kafka.TopicPartition) (keys []partitionKey) {
	for _, name := range partitions {
		if topic := image.Topic(name.Topic); hasPartition(topic, name.Partition) &&
			topic.Partitions[name.Partition].Leader == kafka.NoNode {
			keys = append(keys, partitionKey{topic.ID, name.Partition})
		}
	}
	return keys
}
