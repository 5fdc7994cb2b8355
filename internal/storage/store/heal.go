package store

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

// Offer answers another replica that needs some batches. A log that was never written has none.
func (s *Store) Offer(id ReplicaID, need log.Need) (offer log.Offer, err error) {
	if s.Summary(id).End == 0 {
		return log.Offer{Next: need.To, Epoch: kafka.NoEpoch}, nil
	}
	err = s.visit(id, func(l *Log) error {
		offer, err = l.records.Load().Offer(need)
		return err
	})
	return offer, err
}

// Verify reads a log from an offset on, and notes all damage, until more returns false. It returns where to go on,
// or NoOffset at the log's end.
func (s *Store) Verify(id ReplicaID, from kafka.Offset, more func() bool) (kafka.Offset, error) {
	next := kafka.NoOffset
	if s.Size(id) == 0 {
		return next, nil
	}
	err := s.visit(id, func(l *Log) error {
		records := l.records.Load()
		records.Files(s.reader.Reopen) // an open descriptor would hide that a name is gone
		return records.VerifyFrom(from, func(datafile.ID) bool { return true }, func(end kafka.Offset, _ int) bool {
			if !more() {
				next = end
			}
			return next == kafka.NoOffset
		})
	})
	return next, err
}

// Damage lists the ranges of a log that are known to be damaged.
func (s *Store) Damage(id ReplicaID) (ranges []log.Range, err error) {
	if !s.Summary(id).Damaged {
		return nil, nil
	}
	err = s.visit(id, func(l *Log) error {
		for _, d := range l.records.Load().Damage() {
			ranges = append(ranges, log.Range{From: d.From, To: d.To})
		}
		return nil
	})
	return ranges, err
}

// Healing is one attempt on a log's damage.
type Healing struct {
	Donors []log.Donor
	// GiveUp, unless nil, is asked about records that nobody had to give. If it agrees, they are dropped.
	GiveUp func() bool

	Healed, Dropped, Lost []log.Range // the outcome
}

// Heal replaces a log's damaged extents with what their files and the donors have, durably. The old bytes stay until
// then.
func (s *Store) Heal(id ReplicaID, h *Healing) error {
	if !s.Summary(id).Damaged {
		return nil
	}
	err := s.visit(id, func(l *Log) error {
		defer l.mark(changed) // gathering may split an extent that then stays damaged
		for above := kafka.Offset(0); s.maintaining.Err() == nil; {
			patch, err := l.records.Load().Gather(above, h.Donors)
			if patch == nil || err != nil {
				return err
			}
			if err := l.mend(patch, h); err != nil {
				return err
			}
			above = patch.To
		}
		return ErrClosed
	})
	if len(h.Healed)+len(h.Dropped) > 0 {
		err = errors.Join(err, s.checkpoint())
	}
	return err
}

func (l *Log) mend(patch *log.Patch, h *Healing) error {
	policy := l.store.policyOrKeep(l.id)
	lost := patch.Lost
	prepared, err := l.prepareFor(patch, h.Donors, policy)
	if err != nil {
		return err
	}
	if !prepared && len(lost) == 0 { // what there is cannot be trusted to have the tombstones that this log needs
		lost = []log.Range{patch.Range}
	}
	if len(lost) > 0 && (h.GiveUp == nil || !h.GiveUp()) {
		h.Lost = append(h.Lost, lost...)
		return nil
	}
	if err := l.apply(patch, policy); err != nil {
		return err
	}
	if len(lost) == 0 {
		h.Healed = append(h.Healed, patch.Range)
	}
	h.Dropped = append(h.Dropped, lost...)
	return nil
}

// prepareFor applies a patch's prerequisites, and reports whether the donors had them all.
func (l *Log) prepareFor(patch *log.Patch, donors []log.Donor, policy *log.Config) (bool, error) {
	for above := kafka.Offset(0); ; {
		earlier, err := patch.Prerequisite(above, donors, policy, now())
		if earlier == nil || err != nil || len(earlier.Lost) > 0 {
			return earlier == nil, err
		}
		if err := l.apply(earlier, policy); err != nil {
			return false, err
		}
		above = earlier.To
	}
}

func (l *Log) apply(patch *log.Patch, policy *log.Config) error {
	defer func() { // the high watermark may have waited for these batches
		l.mu.Lock() // as in a round of the journal, no truncation is under way
		defer l.mu.Unlock()
		l.tellListener()
	}()
	return l.store.rewrite(0, func(out *packer) error {
		if err := out.begin(l, policy); err != nil {
			return err
		}
		return patch.Write(out)
	})
}
