package store

import (
	"errors"
	"io/fs"
)

// unsyncedFile exists while the logs may hold records that were acknowledged
// without a sync. A start that finds it cannot know whether they all survived.
const unsyncedFile = "unsynced"

// MayHaveLost reports whether an earlier run, without log.sync, did not close the store, or Doubt was called.
func (s *Store) MayHaveLost() bool { return s.mayHaveLost }

// Doubt makes MayHaveLost true, in this run and in later ones, until LossReported. It is for a data directory that
// may be an old copy of itself.
func (s *Store) Doubt() error {
	s.mayHaveLost = true
	return s.markUnsynced(true)
}

func (s *Store) findUnsynced() error {
	f, err := s.fs.Open(unsyncedFile)
	s.mayHaveLost = err == nil
	if s.mayHaveLost {
		return f.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// LossReported says that the cluster knows what MayHaveLost returned, so that the
// store need not tell the next run. It must precede the first append.
func (s *Store) LossReported() error {
	s.lossReported = true
	//rule:kip966-notice-unclean-shutdown
	acknowledgesUnsynced := !s.sync
	return s.markUnsynced(acknowledgesUnsynced)
}

func (s *Store) markUnsynced(unsynced bool) error {
	if !unsynced { // if a power loss undoes this, the next start is only too careful
		return s.fs.Remove(unsyncedFile)
	}
	err := s.withReserve(func() error {
		f, err := s.fs.Create(unsyncedFile)
		if err != nil {
			return err
		}
		return f.Close()
	})
	if err != nil {
		return err
	}
	return syncAll(s.fs, ".")
}
