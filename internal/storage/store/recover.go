package store

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

// recover reads the manifest, fills the slots from the heads, and replays the journal files that have no directory.
// It wakes only the logs that those name. It may be interrupted anywhere, and needs no free space.
func (s *Store) recover() error {
	content, err := s.readManifest()
	if err != nil {
		return err
	}
	c := &s.checkpointer
	c.state, c.stored, c.files.byID = content.state, content.state, content.files
	s.publishFiles()
	if err := s.loadSlots(content); err != nil {
		return err
	}

	source := journal.Source{FS: s.fs, Salt: c.state.Salt, From: c.state.ReplayFrom, Known: c.state.Synced}
	past, err := s.replay(source)
	if err != nil {
		return err
	}
	//rule:storage-remember-damaged-commits
	if err := s.vouchFor(past.DamagedTo); err != nil {
		return err
	}
	if err := errors.Join(source.Settle(past), s.removeStrays(), s.findUnsynced()); err != nil {
		return err
	}
	totalBytes, _, err := s.fs.Space()
	if err != nil {
		return err
	}
	s.sizes = sizesFor(s.settings().JournalBytes, s.reserve.bytes, totalBytes)
	s.reader.Recent = datafile.NewRecent(s.sizes.recent, s.sizes.block)
	s.journal = journal.New(journal.Options{
		FS: s.fs, Recent: s.reader.Recent, Salt: c.state.Salt, FileBytes: s.sizes.file, Syncs: &s.syncs,
		Observer: journalObserver{s},
	}, past)
	return nil
}

// loadSlots opens the tables, and gives each log that they have its slot.
func (s *Store) loadSlots(content *manifestContent) (err error) {
	s.tables, err = table.Open(s.fs, content.tables)
	if err != nil {
		return err
	}
	return scanHeads(s.tables, func(id ReplicaID, summary log.Summary) {
		g := s.slots.lock(id, true)
		defer g.mu.Unlock()
		g.add(id.Partition, summary)
	})
}

// vouchFor has the manifest say that the journal was synced up to a position, unless it does.
func (s *Store) vouchFor(synced datafile.Position) error {
	c := &s.checkpointer
	if synced <= c.state.Synced {
		return nil
	}
	c.state.Synced = synced
	c.stored = c.state
	return s.withReserve(func() error { return s.manifest.update(manifestUpdate{state: &c.state}) })
}

// readManifest writes the first one if the store is new.
func (s *Store) readManifest() (content *manifestContent, err error) {
	if err := refuseHalfRepaired(s.fs); err != nil {
		return nil, err
	}
	s.manifest, err = openManifest(s.fs)
	if err != nil {
		return nil, err
	}
	if err := s.fs.MkdirAll(datafile.Folder); err != nil {
		return nil, err
	}
	// Files and tables that it does not name will be deleted, and after a kill it may be in the system's cache alone.
	//rule:storage-sync-manifest-at-start
	if err := syncAll(s.fs, manifestFile, "."); err != nil {
		return nil, err
	}
	content, err = s.manifest.read()
	if err != nil || content != nil {
		return content, err
	}

	names, err := s.fs.List(datafile.Folder)
	if err != nil {
		return nil, err
	}
	if len(names) > 0 {
		return nil, badRows{fmt.Errorf("%s is missing or empty although data files exist", s.manifest.path)}
	}
	content = &manifestContent{state: newManifestState(), files: map[datafile.ID]*fileInfo{}}
	return content, s.withReserve(func() error {
		return s.manifest.update(manifestUpdate{state: &content.state, tables: &content.tables})
	})
}

func newManifestState() manifestState {
	state := manifestState{ReplayFrom: datafile.FirstJournal, NextPack: datafile.FirstPack}
	_, _ = rand.Read(state.Salt[:]) // never fails
	return state
}

// replay applies the journal to the logs. Each that it names stays awake, and listed for the next checkpoint.
func (s *Store) replay(source journal.Source) (*journal.Past, error) {
	type replayed struct {
		log     *Log
		loading *log.Loading
	}
	logs, at := map[datafile.Owner]replayed{}, now()
	past, err := source.Read(func(r *journal.Record, end datafile.Position) (err error) {
		known, ok := logs[r.Owner]
		if !ok {
			known.log = s.pin(ReplicaOf(r.Owner), true)
		}
		if r.Kind == journal.Remove {
			known.log.forget()
			delete(logs, r.Owner)
			return nil
		}
		if !ok {
			known.loading, err = known.log.load()
			if err != nil {
				return err
			}
			logs[r.Owner] = known
		}
		return known.log.replayError(known.loading.Replay(r, end, at))
	})
	if err != nil {
		return nil, err
	}
	if len(logs) > 0 {
		s.logger.Info("the last run did not stop cleanly; replayed the journal", "partitions", len(logs))
	}
	for _, r := range logs {
		if err := r.log.replayError(r.log.finishLoading(r.loading, at)); err != nil {
			return nil, err
		}
		r.log.mark(changed)
		r.log.unpin()
	}
	return past, nil
}

// replayError tells records that do not fit their log from a failure to read a file.
func (l *Log) replayError(err error) error {
	if errors.Is(err, log.ErrInconsistent) {
		return l.badRows(err)
	}
	return err
}

// removeStrays deletes what a crash left of a repack: packs that the manifest has yet to name, and files that it no
// longer does.
func (s *Store) removeStrays() error {
	c := &s.checkpointer
	names, err := s.fs.List(datafile.Folder)
	var strays []datafile.ID
	for _, name := range names {
		id, ok := datafile.ParseName(name)
		if !ok || c.files.byID[id] != nil || !id.IsPack() && id >= c.state.ReplayFrom {
			continue
		}
		strays = append(strays, id)
		if id.IsPack() {
			c.state.NextPack = max(c.state.NextPack, id+1)
		}
	}
	if err != nil {
		return err
	}
	return s.reader.Remove(strays...)
}

func syncAll(fsys disk.FS, names ...string) error {
	if err := fsys.Sync(names...); err != nil {
		return &disk.SyncError{Cause: err}
	}
	return nil
}
