package machine

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// An unsettled offset waits for its transaction to end. Of two commits for a
// partition the later in the log wins, whichever transaction ends first, since
// that is the one which compaction keeps.
type unsettled struct {
	producer   kafka.ProducerID
	position   record.OffsetAndMetadata
	superseded bool
}

// stake is where a transaction has put an offset. A deletion may have removed that since.
type stake struct {
	group     string
	partition kafka.TopicPartition
}

// admitTxnCommit checks who is committing in a transaction. Its producer need not
// name a member, and may commit during a rebalance: RequireStable holds the next owner back.
func (m *Machine) admitTxnCommit(req CommitRequest) error {
	g := m.groups[req.Group]
	anonymous := req.MemberID == "" && req.InstanceID == nil
	if req.Generation < 0 && (anonymous || g.state == Empty) {
		return nil
	}
	err := m.checkCommitter(req.Claim, req.Offsets)
	if errors.Is(err, kerr.StaleMemberEpoch) && !req.KnowsMissing {
		return kerr.IllegalGeneration
	}
	return err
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
	switch position, ok := g.positions[tp]; {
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
	g.countPositions(entry.Position.TopicID, +1)
	if _, _, had := g.takeUnsettled(entry.Partition, producer); !had {
		m.stakes[producer] = append(m.stakes[producer], stake{g.id, entry.Partition})
	}
	if g.unsettled == nil {
		g.unsettled = make(map[kafka.TopicPartition][]unsettled)
	}
	g.unsettled[entry.Partition] = append(g.unsettled[entry.Partition], unsettled{
		producer: producer, position: *entry.Position,
	})
	return g
}

func (m *Machine) applyEnd(end record.End) {
	for _, s := range m.stakes[end.Producer] {
		g := m.groups[s.group]
		if g == nil {
			continue
		}
		if own, earlier, had := g.takeUnsettled(s.partition, end.Producer); had && end.Commit && !own.superseded {
			g.setPosition(s.partition, &own.position)
			supersede(earlier)
		}
		m.dropIfGone(g)
	}
	delete(m.stakes, end.Producer)
}

// takeUnsettled removes a producer's offset for a partition, and also returns those that precede it in the log.
func (g *group) takeUnsettled(
	tp kafka.TopicPartition, producer kafka.ProducerID,
) (own unsettled, earlier []unsettled, had bool) {
	all := g.unsettled[tp]
	i := slices.IndexFunc(all, func(u unsettled) bool { return u.producer == producer })
	if i < 0 {
		return own, nil, false
	}
	own = all[i]
	g.countPositions(own.position.TopicID, -1)
	g.unsettled[tp] = slices.Delete(all, i, i+1)
	if len(all) == 1 {
		delete(g.unsettled, tp)
	}
	return own, all[:i], true
}

func supersede(offsets []unsettled) {
	for i := range offsets {
		offsets[i].superseded = true
	}
}

// overrule applies a plain commit, or a deletion, to the unsettled offsets that precede it.
func (g *group) overrule(commit record.Commit) {
	if commit.Position != nil {
		supersede(g.unsettled[commit.Partition])
		return
	}
	for _, u := range g.unsettled[commit.Partition] {
		g.countPositions(u.position.TopicID, -1)
	}
	delete(g.unsettled, commit.Partition)
}

func (g *group) isUnsettled(tp kafka.TopicPartition) bool { return len(g.unsettled[tp]) > 0 }

// allPartitions lists, in order, those with a position or an unsettled offset.
func (g *group) allPartitions() []kafka.TopicPartition {
	partitions := g.partitionsWhere(func(string, record.OffsetAndMetadata) bool { return true })
	for tp := range g.unsettled {
		partitions = append(partitions, tp)
	}
	slices.SortFunc(partitions, comparePartitions)
	return slices.Compact(partitions)
}

func comparePartitions(a, b kafka.TopicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}
