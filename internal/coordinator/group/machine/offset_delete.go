package machine

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// DeleteOffsets removes the offsets of topics that no member reads, and returns
// an outcome for each partition or an error for all.
func (m *Machine) DeleteOffsets(env Env, groupID string, partitions []kafka.TopicPartition) ([]error, Effects, error) {
	m.begin(env)
	g := m.groups[groupID]
	if g == nil {
		return nil, m.end(), kerr.GroupIDNotFound
	}
	if err := g.membership.validateOffsetDelete(); err != nil {
		return nil, m.end(), err
	}
	outcomes := make([]error, len(partitions))
	var doomed []kafka.TopicPartition
	seen := make(map[kafka.TopicPartition]bool)
	for i, tp := range partitions {
		_, committed := g.offsets.committed[tp]
		switch {
		case g.mayRead(tp.Topic):
			outcomes[i] = kerr.GroupSubscribedToTopic
		case !seen[tp] && (committed || g.offsets.hasPending(tp)):
			seen[tp] = true
			doomed = append(doomed, tp)
		}
	}
	g.checkExpirySoon()
	g.removeOffsets(doomed, func(error) {}) // the caller reports a refusal
	return outcomes, m.end(), nil
}

// removeOffsets writes tombstones in as many batches as it takes, stopping at the first that is refused.
func (g *group) removeOffsets(partitions []kafka.TopicPartition, then func(err error)) {
	if len(partitions) == 0 {
		then(nil)
		return
	}
	var batch []record.Entry
	for size := 0; size < removalBatchBytes && len(batch) < len(partitions); {
		tombstone := record.Commit{Group: g.id, Partition: partitions[len(batch)]}
		batch = append(batch, tombstone)
		size += tombstone.Size()
	}
	g.m.propose(batch, func(err error) {
		if err != nil {
			then(err)
			return
		}
		g.removeOffsets(partitions[len(batch):], then)
	})
}
