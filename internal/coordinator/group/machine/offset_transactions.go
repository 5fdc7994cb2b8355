package machine

import (
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// pendingKey is where a transaction has put an offset. A deletion may have removed that since.
type pendingKey struct {
	group     string
	partition kafka.TopicPartition
}

// proposePending writes the group's record, if one is due, in a batch of its own: it must outlast an abort.
func (m *Machine) proposePending(groupID string, txn *record.Txn, commits []record.Commit) {
	entries := make([]record.Entry, len(commits))
	for i, commit := range commits {
		entries[i] = record.Pending{Commit: commit, Txn: txn}
	}
	next := m.groupMetadataFor(groupID, commits)
	if next == nil {
		m.propose(entries, func(error) {}) // the caller reports a refusal
		return
	}
	m.propose([]record.Entry{record.Group{ID: groupID, Value: next}}, func(err error) {
		if err == nil {
			m.groups[groupID].checkExpirySoon()
			m.propose(entries, func(error) {})
		}
	})
}

// CompleteTransaction writes a marker, which applies or drops the producer's pending offsets in every group.
func (m *Machine) CompleteTransaction(env Env, marker kafka.Marker) Effects {
	m.begin(env)
	keys := m.openTransactions[marker.Producer]
	m.propose([]record.Entry{record.Marker(marker)}, func(err error) {
		if err != nil {
			return
		}
		for _, key := range keys {
			if g := m.groups[key.group]; g != nil {
				g.pendingOffsetEnded(key.partition)
			}
		}
	})
	return m.end()
}

// pendingOffsetEnded schedules the upkeep that a pending offset has held off.
func (g *group) pendingOffsetEnded(tp kafka.TopicPartition) {
	switch committed, ok := g.offsets.committed[tp]; {
	case !ok:
		g.checkExpirySoon()
	case g.m.topicExists(committed):
		g.scheduleExpiry(tp.Topic, committed)
	default:
		g.m.armBy(&g.upkeep, 0)
	}
}

func (m *Machine) applyPending(entry record.Pending) *group {
	g, producer := m.ensureGroup(entry.Group), entry.Txn.Producer
	replaced := g.offsets.addPending(entry.Partition, producer, *entry.Value)
	if !replaced {
		m.openTransactions[producer] = append(m.openTransactions[producer], pendingKey{g.id, entry.Partition})
	}
	return g
}

func (m *Machine) applyMarker(marker record.Marker) {
	for _, key := range m.openTransactions[marker.Producer] {
		g := m.groups[key.group]
		if g == nil {
			continue
		}
		g.offsets.completeTransaction(key.partition, marker.Producer, marker.Commit)
		m.dropIfGone(g)
	}
	delete(m.openTransactions, marker.Producer)
}
