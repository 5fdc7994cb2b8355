package store

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
)

// garbageDelay is how soon a checkpoint follows something that frees space.
// It lets one checkpoint serve a burst of them.
const garbageDelay = time.Second

// checkpointer moves what only the journal says into a table, so that a start has little to replay.
type checkpointer struct {
	turn   turn // guards all but the atomic fields
	state  manifestState
	stored manifestState // as the manifest has it
	files  fileSet
	// unstored is what a full disk kept the last checkpoint from storing.
	// A log's snapshots build on each other, so none may be dropped.
	unstored *checkpoint
	// undeleted are files that the manifest has ceased to name, and whose deletion failed.
	undeleted []datafile.ID

	finished atomic.Pointer[[]fileInfo] // as of the last checkpoint
	usage    atomic.Pointer[Usage]
}

// checkpoint is all that one checkpoint stores.
type checkpoint struct {
	rows     newRows
	update   manifestUpdate
	logs     []*Log // each pinned until it is stored
	archived []log.Snapshot
}

func (s *Store) runCheckpoints() {
	timer := time.NewTimer(s.journalLifetime())
	defer timer.Stop()
	for soon := false; ; {
		select {
		case <-s.checkpointing.Done():
			return
		case <-s.checkpointSoon:
			if !soon {
				soon = true
				timer.Reset(min(garbageDelay, s.journalLifetime()))
			}
			continue
		case <-s.checkpointNow:
		case <-timer.C:
		}
		soon = false
		if _, current := s.journal.Files(); time.Since(current.Began) >= s.journalLifetime() {
			s.journal.Rotate()
		}
		if err := s.checkpoint(); isPassing(err) {
			s.noteFailedWrite(err)
			s.checkpointSoon.raise()
		}
		wait := s.journalLifetime()
		if _, current := s.journal.Files(); current.End.Byte() > 0 {
			wait -= time.Since(current.Began)
		}
		timer.Reset(wait)
	}
}

// journalLifetime is how long a journal file takes records. Only a closed one can be repacked, and so erased.
func (s *Store) journalLifetime() time.Duration {
	settings := s.settings()
	return max(min(settings.CheckpointInterval, settings.EraseMax/4), time.Millisecond)
}

// checkpoint stores every change so far. It may be tried again after an error that has not stopped the store.
func (s *Store) checkpoint() error {
	c := &s.checkpointer
	c.turn.take()
	defer c.turn.release()
	err := s.Err()
	if err == nil && c.unstored != nil {
		err = s.storeCheckpoint()
	}
	if err == nil {
		err = s.takeCheckpoint()
	}
	if err == nil {
		err = s.storeCheckpoint()
	}
	if err == nil || isPassing(err) {
		return err
	}
	return s.fail(err)
}

// isPassing reports whether a write failed for a lack that may end, and did no harm.
func isPassing(err error) bool {
	return !isFatal(err) && (disk.IsFull(err) || disk.IsOutOfDescriptors(err))
}

// takeCheckpoint finishes the closed journal files, and leaves the snapshots of the changed logs in unstored.
func (s *Store) takeCheckpoint() error {
	c := &s.checkpointer
	// In this order: whatever has a record in a closed file is listed by now.
	closed, current := s.journal.Files()
	logs := s.dirty.takeAll()
	slices.SortFunc(logs, func(a, b *Log) int { return a.id.compare(b.id) })
	if err := s.finishJournalFiles(closed, logs); err != nil {
		for _, l := range logs {
			s.dirty.add(l)
		}
		return err
	}

	next := &checkpoint{logs: logs}
	if err := s.snapshot(next); err != nil {
		return s.fail(err)
	}
	//rule:storage-rows-follow-sync
	synced, err := s.journal.Sync()
	if err != nil {
		return s.fail(err)
	}
	c.state.Synced = synced
	next.update.put, next.update.deleted = c.files.takeChanges(now())
	c.state.FileSum = fileSum(c.files.byID)
	next.update.state = new(c.state)
	c.unstored = next
	s.rotateIfDead(&current)
	return nil
}

// finishJournalFiles gives closed files their indexes and directories, durably. Until the manifest says so, recovery
// takes those for a torn write, and so it may be repeated.
func (s *Store) finishJournalFiles(closed []journal.File, logs []*Log) error {
	if len(closed) == 0 {
		return nil
	}
	if _, err := s.journal.Sync(); err != nil {
		return s.fail(err)
	}
	finished := make([]fileInfo, len(closed))
	for i := range closed {
		err := s.withReserve(func() (err error) {
			finished[i], err = s.finishJournalFile(&closed[i], logs)
			return err
		})
		if err != nil {
			return err
		}
	}
	c := &s.checkpointer
	for _, f := range finished {
		info := c.files.edit(f.ID)
		f.Live, f.DeadSince = info.Live, info.DeadSince
		*info = f
		c.state.ReplayFrom = f.ID + 1
	}
	return nil
}

func (s *Store) finishJournalFile(f *journal.File, logs []*Log) (fileInfo, error) {
	info := fileInfo{ID: f.ID(), Finished: true, Payload: f.Payload, Batches: uint32(f.Batches)}
	file, err := s.fs.Open(f.ID().Name())
	if err != nil {
		return info, err
	}
	defer file.Close()
	w := datafile.NewWriter(file, f.End)
	for _, l := range logs {
		if records := l.records.Load(); records != nil && records.WriteIndexes(w) {
			l.mark(changed)
			info.Owners++
		}
	}
	if err := w.Finish(); err != nil {
		return info, err
	}
	info.Size = int64(w.End().Byte())
	//rule:storage-sync-directory
	if err := file.Sync(); err != nil {
		return info, &disk.SyncError{Cause: err}
	}
	return info, nil
}

// snapshot adds the rows of the removed logs and the changed ones, and counts what they use of the files.
func (s *Store) snapshot(next *checkpoint) error {
	c := &s.checkpointer
	removed := s.removals.takeAll()
	at := now()
	for _, l := range next.logs {
		snapshot, err := l.snapshot(c.state.ReplayFrom)
		if err != nil {
			return err
		}
		if snapshot.Head == nil {
			// One that was removed just now must lose its rows in this checkpoint already: they may name batches in a
			// file that it finishes, without their index.
			//rule:storage-removal-meets-checkpoint
			if l.removed.Load() {
				removed = append(removed, l.id)
			}
			continue
		}
		for _, u := range snapshot.Uses {
			c.files.use(u)
		}
		//rule:storage-erase-within-batch
		c.files.noteDead(snapshot.Hides, at)
		if snapshot.Aborts != nil {
			next.archived = append(next.archived, snapshot)
		}
		if err := next.rows.addSnapshot(s.tables, l.id, &snapshot); err != nil {
			return err
		}
	}
	slices.SortFunc(removed, ReplicaID.compare)
	for _, id := range slices.Compact(removed) {
		if err := next.rows.addRemoval(s.tables, id, c.files.release); err != nil {
			return err
		}
	}
	return nil
}

// snapshot takes a log off the dirty queue. It returns the zero snapshot if its rows need no change.
func (l *Log) snapshot(unfinished datafile.ID) (log.Snapshot, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	marks, records := l.marks.Swap(0), l.records.Load()
	if l.removed.Load() || records == nil {
		return log.Snapshot{}, nil
	}
	if marks&changed == 0 { // it still waits for its file to be finished
		l.mark(listed)
		return log.Snapshot{}, nil
	}
	snapshot, err := records.Snapshot(unfinished)
	if snapshot.Unindexed {
		l.mark(listed)
	}
	return snapshot, err
}

// storeCheckpoint makes unstored count, and then deletes the files that it no longer names.
func (s *Store) storeCheckpoint() error {
	c := &s.checkpointer
	next := c.unstored
	if err := s.withReserve(func() error { return s.writeCheckpoint(next) }); err != nil {
		return err
	}
	c.unstored, c.stored = nil, *next.update.state
	s.journal.Forget(c.stored.ReplayFrom)
	for i := range next.archived {
		next.archived[i].Stored()
	}
	for _, l := range next.logs {
		l.unpin()
	}
	s.deleteFiles(next.update.deleted)
	if len(next.update.put)+len(next.update.deleted) > 0 {
		s.publishFiles()
	}
	s.reviewBacklog()
	s.mergeNow.raise()
	return nil
}

// deleteFiles also tries those again that could not be deleted before, since their records must be erased.
func (s *Store) deleteFiles(ids []datafile.ID) {
	c := &s.checkpointer
	c.undeleted = slices.DeleteFunc(append(c.undeleted, ids...), func(id datafile.ID) bool {
		err := s.reader.Remove(id)
		if err != nil {
			s.noteFailedWrite(err)
		}
		return err == nil
	})
}

func (s *Store) writeCheckpoint(next *checkpoint) error {
	u := next.update
	if len(next.rows.rows) == 0 {
		if len(u.put)+len(u.deleted) == 0 && *u.state == s.checkpointer.stored {
			return nil
		}
		return s.manifest.update(u)
	}
	draft, err := s.tables.Write(next.rows.sorted)
	if err != nil {
		return err
	}
	defer draft.Discard()
	// A sync that failed elsewhere may have lost pages that ours then had no need to write.
	if err := s.Err(); err != nil {
		return err
	}
	return s.manifest.install(s.tables, draft, u)
}

// publishFiles shows the files to those who choose among them. The caller has the checkpointer's turn.
func (s *Store) publishFiles() {
	c := &s.checkpointer
	finished := c.files.finished()
	c.finished.Store(&finished)
	c.usage.Store(usageOf(finished))
	s.reserve.changed.raise()
	s.repackNow.raise()
}

// rotateIfDead closes the current journal file early if that lets its space be freed. It is given the file as it was
// before the snapshots, which have counted at least those of its batches that are live.
func (s *Store) rotateIfDead(before *journal.File) {
	dead := before.Payload
	if info := s.checkpointer.files.byID[before.ID()]; info != nil {
		dead -= info.Live
	}
	if dead > 0 && (2*dead >= before.Payload || s.Full()) {
		s.journal.Rotate()
		s.checkpointNow.raise()
	}
}
