package store

import (
	"context"
	"errors"

	"github.com/partita-log/partita/internal/base/clock"
)

// runMerges keeps the tables few, since waking a log reads them all.
func (s *Store) runMerges() {
	for {
		select {
		case <-s.maintaining.Done():
			return
		case <-s.mergeNow:
		}
		switch err := s.mergeTables(); {
		case err == nil || errors.Is(err, context.Canceled):
		case isPassing(err):
			clock.Sleep(s.maintaining, spaceCheckInterval)
			s.mergeNow.raise()
		default:
			_ = s.fail(err) // which reports it
		}
	}
}

func (s *Store) mergeTables() error {
	for {
		draft, err := s.tables.Merge(s.maintaining)
		if draft == nil {
			return err
		}
		err = s.manifest.install(s.tables, draft, manifestUpdate{})
		draft.Discard()
		if err != nil {
			return err
		}
		s.reviewBacklog()
	}
}
