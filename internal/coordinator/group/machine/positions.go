package machine

import (
	"slices"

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
		g = &group{m: m}
	}
	seed := g.seeds()
	found := make([]Committed, len(partitions))
	for i, tp := range partitions {
		position, ok := g.positions[tp]
		if !ok || !m.current(position) {
			position = record.OffsetAndMetadata{Offset: kafka.NoOffset, LeaderEpoch: kafka.NoEpoch}
		}
		found[i] = (Committed{Partition: tp, OffsetAndMetadata: position, Unstable: g.isUnsettled(tp)})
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
		g.partitionsWhere(func(_ string, position record.OffsetAndMetadata) bool { return m.current(position) }))
}

// current reports whether the position's topic still exists. Reads check this
// because removal lags a deletion, and the name may be in use again by then.
func (m *Machine) current(position record.OffsetAndMetadata) bool {
	return m.env.Topics.TopicByID(position.TopicID) != nil
}

// partitionsWhere lists, in order, the partitions whose position matches.
func (g *group) partitionsWhere(
	match func(topic string, position record.OffsetAndMetadata) bool,
) []kafka.TopicPartition {
	var partitions []kafka.TopicPartition
	for tp, position := range g.positions {
		if match(tp.Topic, position) {
			partitions = append(partitions, tp)
		}
	}
	slices.SortFunc(partitions, comparePartitions)
	return partitions
}

// setPosition applies a commit record.
func (g *group) setPosition(tp kafka.TopicPartition, position *record.OffsetAndMetadata) {
	old, had := g.positions[tp]
	if position == nil {
		delete(g.positions, tp)
	} else {
		g.positions[tp] = *position
		g.countPositions(position.TopicID, +1)
	}
	if had {
		g.countPositions(old.TopicID, -1)
		g.positionMoved(tp.Partition, &old, position)
	} else if position != nil {
		g.positionMoved(tp.Partition, nil, position)
	}
}

func (g *group) countPositions(topic kafka.TopicID, change int) {
	counts := g.m.committers[topic]
	if counts == nil {
		counts = make(map[*group]int)
		g.m.committers[topic] = counts
	}
	counts[g] += change
	if counts[g] == 0 {
		delete(counts, g)
	}
	if len(counts) == 0 {
		delete(g.m.committers, topic)
	}
}

// removePositions writes tombstones in as many batches as it takes, stopping at the first that is refused.
func (g *group) removePositions(partitions []kafka.TopicPartition, then func(err error)) {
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
		g.removePositions(partitions[len(batch):], then)
	})
}
