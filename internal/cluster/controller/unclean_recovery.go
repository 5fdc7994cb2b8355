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

// logEndReports is what brokers said of their replicas of partitions that had no leader.
type logEndReports struct {
	image   *metadata.Image // each node had applied it before it answered
	answers map[kafka.NodeID]logEndsResponse
}

// reportedEnd returns a broker's word on a partition, unless the broker epoch or the partition epoch has moved since.
func (d *decision) reportedEnd(p *partitionBuilder, id kafka.NodeID, logs logEndReports) (logEnd, bool) {
	end, ok := logs.answers[id][partitionKey{p.topic.ID, p.number}]
	if !ok || !d.answered(id, logs) {
		return logEnd{}, false
	}
	then := logs.image.TopicByID(p.topic.ID).Partitions.At(p.number)
	return end, then.PartitionEpoch == p.PartitionEpoch
}

func (d *decision) answered(id kafka.NodeID, logs logEndReports) bool {
	_, ok := logs.answers[id]
	return ok && d.active(id) && d.node(id).Epoch == logs.image.Node(id).Epoch
}

// longestLog returns the replica that reported the highest leader epoch, and within that the highest log end offset.
// It returns kafka.NoNode if none has reported.
func (d *decision) longestLog(p *partitionBuilder, logs logEndReports) kafka.NodeID {
	longest, most := kafka.NoNode, logEnd{}
	for _, id := range p.Replicas {
		if end, ok := d.reportedEnd(p, id, logs); ok && (longest == kafka.NoNode || end.compare(most) > 0) {
			longest, most = id, end
		}
	}
	return longest
}

// awaitingUncleanRecovery returns the leaderless partitions for which the replicas' log ends may yield a leader.
func (d *decision) awaitingUncleanRecovery() (keys []partitionKey) {
	stranded := func(p *metadata.Placement) bool {
		return p.Leader == kafka.NoNode && slices.ContainsFunc(p.Replicas, d.active)
	}
	for topic, number := range d.image.Where(stranded) {
		p := topic.Partitions.PlacementAt(number)
		lastKnownAreUp := len(filter(p.LastKnownELR, d.active)) == len(p.LastKnownELR)
		if d.builderOf(topic).policy.unclean || len(p.ELR) == 0 && lastKnownAreUp {
			keys = append(keys, partitionKey{topic.ID, number})
		}
	}
	return keys
}

// recoverUnclean is KIP-966's unclean recovery: it elects the longest log where no replica is sure to be complete.
// Any member of the last known ELR may be the one that kept everything, so it needs a report from each, unless the
// topic puts availability first. Other replicas count too: one that fell behind may still have more than a wiped disk.
func (d *decision) recoverUnclean(logs logEndReports) {
	for _, key := range d.awaitingUncleanRecovery() {
		topic := d.image.TopicByID(key.topic)
		d.edit(topic, key.number, func(p *partitionBuilder) {
			unheard := func(id kafka.NodeID) bool { return d.active(id) && !d.answered(id, logs) }
			unreported := func(id kafka.NodeID) bool {
				_, reported := d.reportedEnd(p, id, logs)
				return !reported
			}
			switch leader := d.longestLog(p, logs); {
			case leader == kafka.NoNode, slices.ContainsFunc(p.Replicas, unheard):
			case len(p.ELR) == 0 && !slices.ContainsFunc(p.LastKnownELR, unreported):
				d.setUncleanLeader(p, leader,
					"every replica that was in sync may have lost data, and this one has the longest log")
			case d.builderOf(topic).policy.unclean:
				d.setUncleanLeader(p, leader, "unclean.leader.election.enable is set, and no complete replica is up")
			}
		})
	}
}
