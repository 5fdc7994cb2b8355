package controller

import (
	"cmp"
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

type partitionKey struct {
	topic  kafka.TopicID
	number kafka.Partition
}

// logEnd is how far a replica's log goes.
type logEnd struct {
	epoch kafka.Epoch // of its last batch
	end   kafka.Offset
}

func (a logEnd) compare(b logEnd) int {
	//rule:kip966-highest-epoch
	byEpoch := cmp.Compare(a.epoch, b.epoch)
	//rule:kip966-highest-end
	byEnd := cmp.Compare(a.end, b.end)
	return cmp.Or(byEpoch, byEnd)
}

// survey is what nodes said of their replicas of partitions that had no leader.
type survey struct {
	image   *metadata.Image // each node had applied it before it answered
	answers map[kafka.NodeID]answer
}

// report returns a node's word on a partition, unless either has moved on since.
func (d *decision) report(p *draft, id kafka.NodeID, logs survey) (logEnd, bool) {
	end, ok := logs.answers[id][partitionKey{p.topic.ID, p.number}]
	if !ok || !d.answered(id, logs) {
		return logEnd{}, false
	}
	then := logs.image.TopicByID(p.topic.ID).Partitions[p.number]
	return end, then.PartitionEpoch == p.PartitionEpoch
}

func (d *decision) answered(id kafka.NodeID, logs survey) bool {
	_, ok := logs.answers[id]
	return ok && d.active(id) && d.node(id).Epoch == logs.image.Node(id).Epoch
}

// longest returns the replica that reported the highest epoch, and within that the highest end, or kafka.NoNode.
func (d *decision) longest(p *draft, logs survey) kafka.NodeID {
	longest, most := kafka.NoNode, logEnd{}
	for _, id := range p.Replicas {
		if end, ok := d.report(p, id, logs); ok && (longest == kafka.NoNode || end.compare(most) > 0) {
			longest, most = id, end
		}
	}
	return longest
}

// stranded returns the partitions for which a survey may find a leader.
func (d *decision) stranded() (keys []partitionKey) {
	for topic := range d.image.Topics() {
		for number, p := range topic.Partitions {
			if p.Leader != kafka.NoNode || !slices.ContainsFunc(p.Replicas, d.active) {
				continue
			}
			flux := p.ReplicaSets()
			if d.draftOf(topic).policy.unclean ||
				len(flux.ELR) == 0 && len(filter(flux.LastKnownELR, d.active)) == len(flux.LastKnownELR) {
				keys = append(keys, partitionKey{topic.ID, kafka.Partition(number)})
			}
		}
	}
	return keys
}

// recoverStranded elects the longest log where no replica is sure to be complete
// (KIP-966). Any of the awaited replicas may be the one that kept everything, so
// it needs a report from each, unless the topic puts availability first. Other
// replicas count too: one that fell behind may still have more than a wiped disk.
func (d *decision) recoverStranded(logs survey) {
	for _, key := range d.stranded() {
		topic := d.image.TopicByID(key.topic)
		d.edit(topic, key.number, func(p *draft) {
			unheard := func(id kafka.NodeID) bool { return d.active(id) && !d.answered(id, logs) }
			unreported := func(id kafka.NodeID) bool { _, ok := d.report(p, id, logs); return !ok }
			switch leader := d.longest(p, logs); {
			case leader == kafka.NoNode, slices.ContainsFunc(p.Replicas, unheard):
			case len(p.ELR) == 0 && !slices.ContainsFunc(p.LastKnownELR, unreported):
				d.electDespiteLoss(p, leader,
					"every replica that was in sync may have lost data, and this one has the longest log")
			case d.draftOf(topic).policy.unclean:
				d.electDespiteLoss(p, leader, "unclean.leader.election.enable is set, and no complete replica is up")
			}
		})
	}
}
