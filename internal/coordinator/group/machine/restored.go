package machine

import (
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/sharestate"
)

// Rewinds is for a machine that has replayed a restored log, whose partitions were copied at other moments. It returns
// the entries that take every position beyond a log's end back to that end, where the next record will be.
func (m *Machine) Rewinds(endOf func(kafka.TopicID, kafka.Partition) kafka.Offset) (entries []record.Entry) {
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		offsets := &m.groups[id].offsets
		for _, tp := range offsets.allPartitions() {
			committed := offsets.committed[tp]
			if end := endOf(committed.TopicID, tp.Partition); committed.Offset > end {
				committed.Offset, committed.LeaderEpoch = end, kafka.NoEpoch
				entries = append(entries, record.Commit{Group: id, Partition: tp, Value: &committed})
			}
		}
		if s := m.shareGroups[id]; s != nil {
			entries = append(entries, s.rewinds(endOf)...)
		}
	}
	return entries
}

func (s *shareGroup) rewinds(endOf func(kafka.TopicID, kafka.Partition) kafka.Offset) (entries []record.Entry) {
	for _, topic := range s.sortedTopics() {
		partitions := s.topics[topic].partitions
		for _, p := range slices.Sorted(maps.Keys(partitions)) {
			was, end := partitions[p], endOf(topic, p)
			next := *was
			next.State = sharestate.State{Start: min(was.Start, end)}
			for _, run := range was.Runs {
				if run.First < end {
					run.Last = min(run.Last, end-1)
					next.Runs = append(next.Runs, run)
				}
			}
			if next.Start != was.Start || !slices.Equal(next.Runs, was.Runs) {
				key := sharestate.Key{Topic: topic, Partition: p}
				entries = append(entries, record.SharePartition{Group: s.id, Key: key, Value: &next})
			}
		}
	}
	return entries
}
