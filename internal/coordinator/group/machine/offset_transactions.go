package machine

import (
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// stake is where a transaction has put an offset. A deletion may have removed that since.
type stake struct {
	group     string
	partition kafka.TopicPartition
}

// proposePending writes the group's record, if one is due, in a batch of its own: it must outlast an abort.
func (m *Machine) proposePending(groupID string, txn *record.Txn, commits []record.Commit) {
	entries := make([]record.Entry, len(commits))
	for i, commit := range commits {
		entries[i] = record.Pending{Commit: commit, Txn: txn}
	}
	next := m.membershipFor(groupID, commits)
	if next == nil {
		m.propose(entries, func(error) {}) // the caller reports a refusal
		return
	}
	m.propose([]record.Entry{record.Group{ID: groupID, Membership: next}}, func(err error) {
		if err == nil {
			m.groups[groupID].checkExpirySoon()
			m.propose(entries, func(error) {})
		}
	})
}

// EndTransaction writes a marker, which applies or drops the producer's unsettled offsets in every group.
func (m *Machine) EndTransaction(env Env, marker kafka.Marker) Effects {
	m.begin(env)
	stakes := m.stakes[marker.Producer]
	m.propose([]record.Entry{record.End(marker)}, func(err error) {
		if err != nil {
			return
		}
		for _, s := range stakes {
			if g := m.groups[s.group]; g != nil {
				g.settled(s.partition)
			}
		}
	})
	return m.end()
}

// settled schedules the upkeep that an unsettled offset has held off.
func (g *group) settled(tp kafka.TopicPartition) {
	switch position, ok := g.offsets.committed[tp]; {
	case !ok:
		g.checkExpirySoon()
	case g.m.current(position):
		g.scheduleExpiry(tp.Topic, position)
	default:
		g.m.armBy(&g.upkeep, 0)
	}
}

func (m *Machine) applyPending(entry record.Pending) *group {
	g, producer := m.ensureGroup(entry.Group), entry.Txn.Producer
	replaced := g.offsets.addPending(entry.Partition, producer, *entry.Position)
	if !replaced {
		m.stakes[producer] = append(m.stakes[producer], stake{g.id, entry.Partition})
	}
	return g
}

func (m *Machine) applyEnd(end record.End) {
	for _, s := range m.stakes[end.Producer] {
		g := m.groups[s.group]
		if g == nil {
			continue
		}
		g.offsets.completeTransaction(s.partition, end.Producer, end.Commit)
		m.dropIfGone(g)
	}
	delete(m.stakes, end.Producer)
}
