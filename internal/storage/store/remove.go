package store

import (
	"slices"
	"sync"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
)

// removalsPerCommit keeps a commit far smaller than the smallest journal file.
const removalsPerCommit = 4096

// removals are the logs whose rows the next checkpoint deletes.
type removals struct {
	// mu is held from the record of a removal until it is listed, so that no checkpoint passes one without the other.
	mu  sync.Mutex
	ids []ReplicaID
}

func (r *removals) takeAll() []ReplicaID {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids := r.ids
	r.ids = nil
	return ids
}

// Remove deletes logs for good, and wakes none. Their space is freed soon after it returns.
func (s *Store) Remove(ids ...ReplicaID) error {
	ids = slices.Compact(slices.SortedFunc(slices.Values(ids), ReplicaID.compare)) // each is locked once
	for chunk := range slices.Chunk(ids, removalsPerCommit) {
		if err := s.remove(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) remove(ids []ReplicaID) error {
	s.removals.mu.Lock()
	defer s.removals.mu.Unlock()
	var logs []*Log
	var records []journal.Record
	for _, id := range ids {
		if l := s.pin(id, false); l != nil {
			defer l.unpin()
			l.mu.Lock() // no record of the log may follow its removal
			defer l.mu.Unlock()
			logs = append(logs, l)
			records = append(records, journal.Record{Kind: journal.Remove, Owner: id.Owner()})
		}
	}
	if len(logs) == 0 {
		return nil
	}
	if _, err := s.commit(records...); err != nil {
		return err
	}
	for _, l := range logs {
		l.forget()
	}
	s.checkpointSoon.raise()
	return nil
}

// forget applies a log's removal. The caller holds removals.mu and l.mu, unless the store has yet to open.
func (l *Log) forget() {
	s := l.store
	l.removed.Store(true)
	if records := l.records.Load(); records != nil {
		records.Close()
	}
	s.removals.ids = append(s.removals.ids, l.id)
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	s.slots.delete(l.group, l.id.Partition)
}

// commit makes records of deletions durable, with the reserve if the disk is full, and returns their end.
func (s *Store) commit(records ...journal.Record) (end datafile.Position, err error) {
	err = s.withReserve(func() error {
		end, err = s.journal.Commit(records...)
		return err
	})
	switch {
	case err == nil || s.Err() != nil:
	case disk.IsFull(err):
		return 0, ErrFull
	default:
		s.noteFailedWrite(err)
	}
	return end, err
}
