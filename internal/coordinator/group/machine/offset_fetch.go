package machine

import (
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// Committed is a group's position in a partition.
type Committed struct {
	Partition kafka.TopicPartition
	record.OffsetAndMetadata
	// Seeded means that the group has none, and must begin at the partition's start, which the caller looks up.
	Seeded bool
	// Unstable means that an open transaction may yet replace the position.
	Unstable bool
}

// Fetch returns the group's position in each partition. Where it has none, the offset is NoOffset.
func (m *Machine) Fetch(env Env, groupID string, partitions []kafka.TopicPartition) []Committed {
	m.begin(env)
	g := m.groups[groupID]
	if g == nil {
		g = newGroup(m, groupID) // and not kept
	}
	seed := g.seeds()
	found := make([]Committed, len(partitions))
	for i, tp := range partitions {
		position, ok := g.offsets.committed[tp]
		if !ok || !m.current(position) {
			position = record.OffsetAndMetadata{Offset: kafka.NoOffset, LeaderEpoch: kafka.NoEpoch}
		}
		found[i] = Committed{Partition: tp, OffsetAndMetadata: position, Unstable: g.offsets.hasPending(tp)}
		if position.Offset < 0 {
			found[i].Seeded = seed(tp)
		}
	}
	return found
}

// FetchAll returns every position of the group, by topic and partition.
func (m *Machine) FetchAll(env Env, groupID string) []Committed {
	m.begin(env)
	g := m.groups[groupID]
	if g == nil {
		return nil
	}
	return m.Fetch(env, groupID,
		g.offsets.partitionsWhere(func(_ string, position record.OffsetAndMetadata) bool {
			return m.current(position)
		}))
}

// current reports whether the position's topic still exists. Reads check this
// because removal lags a deletion, and the name may be in use again by then.
func (m *Machine) current(position record.OffsetAndMetadata) bool {
	return m.env.Topics.TopicByID(position.TopicID) != nil
}

// CheckReader reports whether a member that names itself may fetch its group's offsets.
func (m *Machine) CheckReader(groupID, memberID string, epoch record.Generation) error {
	g := m.groups[groupID]
	if g == nil {
		return nil
	}
	return g.membership.validateOffsetFetch(memberID, epoch)
}
