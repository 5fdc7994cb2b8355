package store

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// garbageDelay is how soon a checkpoint follows something that frees space.
// It lets one checkpoint serve a burst of them.
const garbageDelay = time.Second

// checkpointer moves what the journal protects into segments and the catalogue, so that the journal can be reused.
type checkpointer struct {
	mu     sync.Mutex
	stored journalState // as the catalogue has it
	// What a full disk kept an earlier attempt from finishing.
	// A log's snapshots build on each other, so none may be dropped.
	updates []logUpdate
	garbage []string
	// leftFiles means that some garbage could not be deleted.
	leftFiles bool
	count     checkpointCount
}

func (s *Store) runCheckpoints() {
	defer s.committer.abandon(ErrClosed)
	timer := time.NewTimer(s.settings().CheckpointInterval)
	defer timer.Stop()
	for soon := false; ; {
		select {
		case <-s.checkpointing.Done():
			return
		case <-s.checkpointSoon:
			if !soon {
				soon = true
				timer.Reset(min(garbageDelay, s.settings().CheckpointInterval))
			}
			continue
		case <-s.checkpointNow:
		case <-timer.C:
		}
		soon = false
		timer.Reset(s.settings().CheckpointInterval)
		if err := s.checkpoint(false); disk.IsFull(err) && s.Err() == nil {
			s.checkpointSoon.raise()
		}
	}
}

// checkpoint may be tried again after a full disk. Any other error stops the store.
func (s *Store) checkpoint(settled bool) error {
	c := &s.checkpointer
	c.mu.Lock()
	defer c.mu.Unlock()
	number := c.count.begun.Add(1)
	state := journalState{s.committer.beginCheckpoint(), settled}
	err := s.syncChanges()
	if err == nil {
		// A sync that failed elsewhere may have lost pages that ours then had no need to write.
		err = s.Err()
	}
	if err != nil {
		return s.fail(err)
	}
	err = s.withReserve(func() (err error) {
		c.updates, err = s.catalogue.store(c.updates)
		if err != nil || state == c.stored {
			return err
		}
		return s.catalogue.setJournalState(state)
	})
	if err != nil {
		err = fmt.Errorf("update %s: %w", s.fs.Path(catalogueFile), err)
		if disk.IsFull(err) {
			return err
		}
		return s.fail(err)
	}
	c.stored = state
	c.count.finished.Store(number)
	s.committer.endCheckpoint(state.journalMark)
	if err := s.files.Remove(c.garbage...); err != nil {
		s.logger.Warn("cannot delete old segments; the next start will try again", "error", err)
		c.leftFiles = true
	}
	c.garbage = nil
	return nil
}

// syncChanges takes a snapshot of each changed log, deletes the folders of removed ones, and syncs all that.
func (s *Store) syncChanges() error {
	c := &s.checkpointer
	var names, folders []string
	for _, l := range s.takeMarked(forCheckpoint) {
		if l.removed.Load() {
			c.updates, folders = append(c.updates, logUpdate{id: l.id}), append(folders, l.id.dir())
			continue
		}
		snapshot, err := l.Records().Snapshot()
		if errors.Is(err, log.ErrClosed) { // removed just now, and so marked again
			continue
		}
		if err != nil {
			return err
		}
		names, c.garbage = append(names, snapshot.Sync...), append(c.garbage, snapshot.Garbage...)
		snapshot.Sync, snapshot.Garbage = nil, nil
		c.updates = append(c.updates, logUpdate{id: l.id, snapshot: &snapshot})
	}
	slices.SortStableFunc(c.updates, func(a, b logUpdate) int { return a.id.compare(b.id) })
	if len(folders) > 0 {
		if err := s.files.Remove(folders...); err != nil {
			s.logger.Warn("cannot delete a removed partition's folder; the next start will try again", "error", err)
		}
		names = append(names, logsDir)
	}
	return syncAll(s.fs, names)
}

func syncAll(fsys disk.FS, names []string) error {
	slices.Sort(names)
	if err := fsys.Sync(slices.Compact(names)...); err != nil {
		return &log.SyncError{Cause: err}
	}
	return nil
}

// signal wakes a goroutine. Raising it again before that has looked has no effect.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
