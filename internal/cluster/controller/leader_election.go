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
		outcomes = d.editEach(partitions, func(_ int, p *partitionBuilder) error { return d.electPreferred(p) })
		return nil
	})
	return outcomes, err
}

// ElectUnclean is ElectPreferred for partitions without a leader. It elects the
// longestLog log among the replicas that are up, whatever a missing one may hold.
func (c *Controller) ElectUnclean(
	ctx context.Context, partitions []kafka.TopicPartition,
) (outcomes []error, err error) {
	if err := c.options.Quorum.ReadIndex(ctx); err != nil {
		return nil, err
	}
	image := c.options.Quorum.Image()
	logs := c.collectLogEnds(ctx, image, leaderless(image, partitions))
	err = c.commit(ctx, false, func(d *decision) error {
		outcomes = d.electUnclean(partitions, logs)
		return nil
	})
	return outcomes, err
}

var (
	errNotNeeded   = kafka.Errorf(kerr.ElectionNotNeeded, "the partition needs no such election")
	errNoPreferred = kafka.Errorf(kerr.PreferredLeaderNotAvailable,
		"the partition's first replica is down, out of sync or unable to write; try again once it has caught up")
	errNoReplica = kafka.Errorf(kerr.EligibleLeadersNotAvailable, "none of the partition's replicas is up; start one")
)

func (d *decision) electPreferred(p *partitionBuilder) error {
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

func (d *decision) electUnclean(partitions []kafka.TopicPartition, logs logEndReports) []error {
	return d.editEach(partitions, func(_ int, p *partitionBuilder) error {
		if p.Leader != kafka.NoNode {
			return errNotNeeded
		}
		leader := d.longestLog(p, logs)
		if leader == kafka.NoNode {
			leader = d.bestCandidate(p.Replicas)
		}
		if leader == kafka.NoNode {
			return errNoReplica
		}
		//rule:kip966-operator-overrides
		d.setUncleanLeader(p, leader, "an operator asked for an unclean election")
		return nil
	})
}

// setUncleanLeader makes one replica's log the truth. The others may now hold
// records that it lacks, so the ELR and the last known ELR are emptied.
func (d *decision) setUncleanLeader(p *partitionBuilder, leader kafka.NodeID, reason string) {
	p.Leader = leader
	p.ISR = []kafka.NodeID{leader}
	p.intact = nil
	p.LastKnownELR = nil
	d.countLoss(metadata.UncleanElection)
	d.doubt(leader, p.topic.ID)
	//rule:kip966-log-possible-loss
	d.note(slog.LevelWarn, "elected a leader that may lack acknowledged records",
		slog.String("topic", p.topic.Name), slog.Int("partition", int(p.number)), slog.Int("leader", int(leader)),
		slog.String("reason", reason))
}

// rebalanceLeaders is the periodic decision. It returns partitions to their preferred leaders, and enforces the rules
// on those that a node with other static settings left otherwise.
func (d *decision) rebalanceLeaders(topics topicSet) {
	moved := 0
	d.editAlike(topics.in(d.image), func(p *partitionBuilder) {
		if !d.settings.AutoLeaderRebalance {
			return
		}
		if err := d.electPreferred(p); err == nil {
			moved += p.count
		}
	})
	if moved > 0 {
		d.note(slog.LevelInfo, "returned partitions to their preferred leaders", slog.Int("partitions", moved))
	}
}

func leaderless(image *metadata.Image, partitions []kafka.TopicPartition) (keys []partitionKey) {
	for _, name := range partitions {
		if topic := image.Topic(name.Topic); hasPartition(topic, name.Partition) &&
			topic.Partitions.At(name.Partition).Leader == kafka.NoNode {
			keys = append(keys, partitionKey{topic.ID, name.Partition})
		}
	}
	return keys
}

// electLeader is the clean election. It finds a leader for a partition that has none, and replaces one that is in
// controlled shutdown or impaired. An impaired leader gives way only to a sound one.
func (d *decision) electLeader(p *partitionBuilder) {
	if p.Leader == kafka.NoNode {
		d.electFromISROrELR(p)
		return
	}
	leader := d.node(p.Leader)
	if !leader.InControlledShutdown && !leader.Impaired {
		return
	}
	switch next := d.bestCandidate(among(p.Replicas, p.ISR)); {
	case next == kafka.NoNode:
	case leader.InControlledShutdown:
		p.removeFromISR(leader.ID)
		p.Leader = next
	case !d.node(next).Impaired:
		p.Leader = next
	}
}

// electFromISROrELR prefers the ISR. A leader from the ELR begins with an ISR of itself alone (KIP-966).
func (d *decision) electFromISROrELR(p *partitionBuilder) {
	p.Leader = d.bestCandidate(among(p.Replicas, p.ISR))
	if p.Leader != kafka.NoNode {
		return
	}
	candidates := p.completeReplicas()
	if len(p.Replicas) == 1 {
		candidates = p.Replicas // whatever it has lost, nobody has more
	}
	p.Leader = d.bestCandidate(candidates)
	if p.Leader != kafka.NoNode {
		p.ISR = []kafka.NodeID{p.Leader}
	}
}

// bestCandidate returns the first active candidate, passing over impaired ones if it can, or kafka.NoNode.
func (d *decision) bestCandidate(candidates []kafka.NodeID) kafka.NodeID {
	best := kafka.NoNode
	for _, id := range candidates {
		switch node := d.node(id); {
		case node == nil:
		//rule:kip841-inactive-not-elected
		case !node.Active():
		case !node.Impaired:
			return id
		case best == kafka.NoNode:
			best = id
		}
	}
	return best
}
