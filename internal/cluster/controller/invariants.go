package controller

import (
	"cmp"
	"slices"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// checkPartitions checks every partition state in the records of a decision that was made from image.
func checkPartitions(image *metadata.Image, records []metadata.Record) {
	for _, record := range records {
		switch record := record.(type) {
		case metadata.CreateTopic:
			for number, p := range record.Topic.Partitions.All() {
				checkPartition(&metadata.Topic{Name: record.Topic.Name}, number, p)
			}
		case metadata.ReplacePlacements:
			for _, each := range record.Replacements {
				checkReplacement(each)
			}
		case metadata.SetPartitions:
			topic := image.TopicByID(record.Topic)
			for _, change := range record.Changes {
				checkPartition(topic, change.Number, change.State)
			}
		}
	}
}

// checkPartition takes the topic as it was before, when it may have lacked the partition.
func checkPartition(topic *metadata.Topic, number kafka.Partition, next metadata.Partition) {
	fault := stateFault(next.Placement())
	if fault == "" && hasPartition(topic, number) {
		fault = epochFault(topic.Partitions.At(number), next)
	}
	if fault != "" {
		invariant.Violated("in partition %d of %q %s: %+v %+v", number, topic.Name, fault, next, next.ReplicaSets())
	}
}

func checkReplacement(r metadata.Replacement) {
	next := metadata.Partition{Leader: r.To.Leader, PartitionEpoch: 1}
	if r.NewLeaderEpoch {
		next.LeaderEpoch++
	}
	if fault := cmp.Or(stateFault(r.To), epochFault(metadata.Partition{Leader: r.From.Leader}, next)); fault != "" {
		invariant.Violated("in the partitions that are placed alike %s: %+v", fault, r)
	}
}

// stateFault says what is impossible about a state, if anything is.
func stateFault(p metadata.Placement) string {
	within := func(nodes, others []kafka.NodeID) bool { return len(among(nodes, others)) == len(nodes) }
	overlap := func(nodes, others []kafka.NodeID) bool { return len(without(nodes, others...)) < len(nodes) }
	switch {
	case p.Leader != kafka.NoNode && !slices.Contains(p.ISR, p.Leader):
		return "the leader is not in the ISR"
	case p.Leader == kafka.NoNode && len(p.ISR) > 0:
		return "there is an ISR but no leader"
	case !within(p.ISR, p.Replicas):
		return "a member of the ISR is no replica"
	case !within(p.ELR, p.Replicas) || !within(p.LastKnownELR, p.Replicas):
		return "a member of the ELR or the last known ELR is no replica"
	case overlap(p.ELR, p.ISR) || overlap(p.LastKnownELR, p.ISR):
		return "a member of the ISR is also in the ELR or the last known ELR"
	case len(p.ELR) > 0 && len(p.ISR) >= p.MinISR:
		return "there is an ELR although the high watermark may move"
	default:
		return ""
	}
}

// epochFault is stateFault for the step from one state to the next.
func epochFault(before, next metadata.Partition) string {
	switch {
	case next.PartitionEpoch <= before.PartitionEpoch:
		return "the partition epoch does not rise"
	case next.LeaderEpoch < before.LeaderEpoch:
		return "the leader epoch falls"
	case next.Leader != before.Leader && next.LeaderEpoch == before.LeaderEpoch:
		return "one leader epoch has two leaders"
	default:
		return ""
	}
}
