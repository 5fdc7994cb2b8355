package machine

import (
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// ledger counts the members that hold each partition. That is at most one,
// except part-way through the replay of a compacted log.
type ledger map[kafka.TopicID]*topicLedger

type topicLedger struct {
	holders []int32 // by partition
	total   int32
}

func (l ledger) has(topic kafka.TopicID, p kafka.Partition) bool {
	t := l[topic]
	return t != nil && int(p) < len(t.holders) && t.holders[p] > 0
}

func (l ledger) count(progress *record.CurrentAssignment, change int32) {
	if progress == nil {
		return
	}
	for _, held := range []record.AssignedPartitions{progress.Assigned, progress.Revoked} {
		for topic, grants := range held {
			t := l[topic]
			if t == nil {
				t = &topicLedger{}
				l[topic] = t
			}
			for _, grant := range grants {
				if missing := int(grant.Partition) + 1 - len(t.holders); missing > 0 {
					t.holders = append(t.holders, make([]int32, missing)...)
				}
				t.holders[grant.Partition] += change
				t.total += change
			}
			if t.total == 0 {
				delete(l, topic)
			}
		}
	}
}
