package store

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// dueToExpire lists the logs that have records which retention no longer keeps, in order. It wakes none.
func (s *Store) dueToExpire(now kafka.Timestamp) (due []ReplicaID) {
	s.slots.eachGroup(func(g *slotGroup, topic ReplicaID) {
		if policy := s.policies(topic); policy != nil && policy.Delete {
			due = g.choose(due, func(summary *log.Summary) bool {
				return summary.Offloaded || summary.RetentionDue(policy) <= now
			})
		}
	})
	slices.SortFunc(due, ReplicaID.compare)
	return slices.DeleteFunc(due, func(id ReplicaID) bool { // which reads tables, and so holds no lock
		summary, policy := s.Summary(id), s.policies(id)
		return summary.Offloaded && policy != nil && !summary.MayExpireArchived(s.archives.Of(id), policy, now)
	})
}

// dueToCompact lists the logs that the log cleaner has work in, in order. It wakes none.
func (s *Store) dueToCompact(now kafka.Timestamp) (due []ReplicaID) {
	s.slots.eachGroup(func(g *slotGroup, topic ReplicaID) {
		if policy := s.policies(topic); policy != nil && policy.Compact && s.settings().CleanerEnable {
			due = append(due, s.dueToCompactIn(g, policy, now)...)
		}
	})
	slices.SortFunc(due, ReplicaID.compare)
	return due
}

// dueToCompactIn reads a sleeping log's head once, and leaves in its slot when to come back.
func (s *Store) dueToCompactIn(g *slotGroup, policy *log.Config, now kafka.Timestamp) (due []ReplicaID) {
	g.mu.Lock()
	otherPolicy := g.cleaning == nil || *g.cleaning != *policy
	g.cleaning = new(*policy)
	g.mu.Unlock()

	var unknown []ReplicaID
	awake := g.eachAsleep(func(slot *slot) {
		switch {
		case slot.size == 0:
		case otherPolicy || slot.cleanAt < 0:
			slot.cleanAt = cleaningAsked
			unknown = append(unknown, g.id(slot))
		case slot.cleanAt <= now:
			due = append(due, g.id(slot))
		}
	})
	for _, l := range awake {
		if summary := l.records.Load().Summary(); summary.CleaningDue(policy) <= now {
			due = append(due, l.id)
		}
	}
	for _, id := range unknown {
		at, err := s.readCleaningDue(id, policy)
		if err != nil {
			s.report("compaction", err)
			continue
		}
		g.noteCleaningDue(id.Partition, at)
		if at <= now {
			due = append(due, id)
		}
	}
	return due
}

func (s *Store) readCleaningDue(id ReplicaID, policy *log.Config) (kafka.Timestamp, error) {
	key := appendHeadKey(nil, headRow, id)
	head, err := s.tables.Get(key)
	if head == nil { // it has just been removed
		return log.Never, err
	}
	summary, err := log.PeekSummary(head)
	if err != nil {
		return 0, malformedRow(key, err)
	}
	return max(summary.CleaningDue(policy), 0), nil
}

// noteCleaningDue has no effect on a log that has fallen asleep again since it was asked about.
func (g *slotGroup) noteCleaningDue(partition kafka.Partition, at kafka.Timestamp) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slot := g.find(partition); slot != nil && slot.cleanAt == cleaningAsked {
		slot.cleanAt = at
	}
}
