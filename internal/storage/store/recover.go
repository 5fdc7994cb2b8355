package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// recover brings the files and the catalogue up to the end of the journal, and
// starts a new journal. It opens no log: each finishes its own recovery on
// first use, from a log.Replay in the catalogue. It may be interrupted anywhere.
func (s *Store) recover() (*journal, error) {
	state, found, err := s.catalogue.journalState()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.fs.Path(catalogueFile), err)
	}
	if err := s.fs.MkdirAll(logsDir); err != nil {
		return nil, err
	}
	if folders, err := s.fs.List(logsDir); err != nil {
		return nil, err
	} else if !found && len(folders) > 0 {
		return nil, fmt.Errorf(
			"%s is missing or empty although partitions exist; restore the data directory from a backup",
			s.fs.Path(catalogueFile))
	}
	s.unsettled.Store(found && !state.Settled)
	if s.unsettled.Load() {
		s.logger.Info("the last run did not stop cleanly; replaying the journal")
		if err := s.withReserve(func() error { return s.replay(state.journalMark) }); err != nil {
			return nil, err
		}
		// From here on the old journal may be cut short, if its files are resized.
		if err := s.withReserve(func() error { return s.catalogue.setJournalState(newJournalState(state)) }); err !=
			nil {
			return nil, err
		}
	}

	state = newJournalState(state)
	j, err := openJournal(s.fs, state.journalMark, s.settings().JournalBytes)
	if err != nil {
		return nil, err
	}
	err = syncAll(s.fs, []string{"."})
	if err == nil {
		err = s.withReserve(func() error { return s.catalogue.setJournalState(state) })
	}
	if err != nil {
		j.close()
		return nil, err
	}
	s.checkpointer.stored = state
	return j, nil
}

func newJournalState(old journalState) journalState {
	return journalState{journalMark: journalMark{Salt: rand.Uint64(), Generation: old.Generation + 2, Sequence: 1}}
}

// replayer gathers what the journal says of each log.
type replayer struct {
	*Store
	logs    map[ReplicaID]*replayedLog
	written map[string]bool
}

type replayedLog struct {
	log.Replay
	dir             string
	truncationEpoch log.TruncationEpoch // of its snapshot, which covers every record of an earlier one
	removed         bool

	segment     log.SegmentID // the last that was written
	segmentFile string
	segmentSize int64
}

func (s *Store) replay(from journalMark) error {
	// A commit that a killed process wrote but never synced can be read now, and must still be there if this
	// replay has to be repeated.
	if err := syncAll(s.fs, []string{journalMark{}.file(), journalMark{Generation: 1}.file()}); err != nil {
		return err
	}
	r := replayer{Store: s, logs: map[ReplicaID]*replayedLog{}, written: map[string]bool{logsDir: true}}
	if err := readJournal(s.fs, from, r.apply); err != nil {
		return err
	}
	var updates []logUpdate
	var folders []string
	for _, id := range slices.SortedFunc(maps.Keys(r.logs), ReplicaID.compare) {
		if l := r.logs[id]; l.removed {
			updates, folders = append(updates, logUpdate{id: id}), append(folders, l.dir)
		} else {
			updates = append(updates, logUpdate{id: id, replay: &l.Replay})
		}
	}
	if err := s.files.Remove(folders...); err != nil {
		return err
	}
	if err := syncAll(s.fs, slices.Collect(maps.Keys(r.written))); err != nil {
		return err
	}
	_, err := s.catalogue.store(updates)
	return err
}

func (r *replayer) apply(rec *record) error {
	l, err := r.log(rec.Replica)
	if err != nil {
		return err
	}
	l.removed = l.removed || rec.Kind == kindRemove
	if l.removed || rec.TruncationEpoch < l.truncationEpoch {
		return nil
	}
	switch rec.Kind {
	case kindTruncate:
		if rec.TruncationEpoch > l.truncationEpoch {
			l.NoteTruncation(log.Truncation{Epoch: rec.TruncationEpoch, End: rec.Offset})
		}
	case kindStart:
		l.NoteStart(rec.TruncationEpoch, rec.Offset)
	default:
		l.NoteDurable(rec.TruncationEpoch, rec.Offset)
	}
	if rec.Kind != kindAppend {
		return nil
	}
	if segment := (log.SegmentID{Base: rec.Base, TruncationEpoch: rec.TruncationEpoch}); segment != l.segment ||
		l.segmentFile == "" {
		l.segment, l.segmentFile = segment, segment.File(l.dir)
		r.written[l.segmentFile], r.written[l.dir] = true, true
		l.segmentSize, err = r.files.Size(l.segmentFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// What should precede the record has been truncated or deleted since, or else the log will miss it.
	// A hole would hide that.
	if rec.Position > l.segmentSize {
		return nil
	}
	l.segmentSize = max(l.segmentSize, rec.Position+int64(len(rec.Data)))
	// Bytes that can be read are written all the same: after a failed sync they may be in the page cache alone.
	return r.files.WriteAt(l.segmentFile, rec.Data, rec.Position)
}

func (r *replayer) log(id ReplicaID) (*replayedLog, error) {
	if l := r.logs[id]; l != nil {
		return l, nil
	}
	stored, _, err := r.catalogue.load(id)
	l := &replayedLog{Replay: stored.Replay, dir: id.dir()}
	if err == nil && stored.Head != nil {
		l.truncationEpoch, _, err = log.Peek(stored.Head)
	}
	if err != nil {
		return nil, fmt.Errorf("the entry of %s in %s: %w; restore the data directory from a backup",
			id, r.fs.Path(catalogueFile), err)
	}
	r.logs[id] = l
	return l, nil
}

// listLogs learns which logs exist. A folder may be newer than the catalogue.
func (s *Store) listLogs() error {
	add := func(id ReplicaID, summary log.Summary) {
		if s.logs[id] == nil {
			l := newLog(s, id)
			l.onDisk, l.summary, s.logs[id] = true, summary, l
		}
	}
	if err := s.catalogue.eachLog(add); err != nil {
		return fmt.Errorf("%s: %w", s.fs.Path(catalogueFile), err)
	}
	folders, err := s.fs.List(logsDir)
	for _, name := range folders {
		if id, ok := parseFolder(name); ok {
			add(id, log.Summary{})
		}
	}
	return err
}

// settle opens every log after a crash, in the background. A log that nobody
// uses would otherwise keep stale files, and data that retention does not know of.
func (s *Store) settle(now func() kafka.Timestamp, attend func(ReplicaID)) {
	failed := false
	for _, l := range s.all() {
		if s.maintaining.Err() != nil {
			return
		}
		switch err := l.open(nil, now()); {
		case err == nil:
			if bounds, _ := l.Records().Bounds(); bounds.HighWatermark < bounds.End {
				attend(l.id)
			}
		case !errors.Is(err, log.ErrClosed):
			attend(l.id) // which reports it
			failed = true
		}
	}
	s.unsettled.Store(failed)
}
