package log

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Snapshot is what has changed in a log since the one before. Its owner syncs the journal, and then stores the rows.
type Snapshot struct {
	Head    []byte
	Dropped []kafka.Offset // the bases of extents whose rows are to be deleted, unless Extents has them again
	Extents []ExtentRow
	Uses    []Use
	Aborts  *AbortUpdate // nil if the stored aborts are right
	// Hides is a file in which the log still has deleted records, in one batch with others; or 0.
	Hides datafile.ID
	// Unindexed means that some extents' files have no directory yet, so the log must be asked again.
	Unindexed bool

	archived func()
}

// Stored tells the log that the snapshot has been stored.
func (s *Snapshot) Stored() {
	if s.archived != nil {
		s.archived()
	}
}

// ExtentRow is the stored form of one extent. Its base is its key.
type ExtentRow struct {
	Base kafka.Offset
	Row  []byte
}

// Use is some bytes of a file that a log has come to use, or has let go of if they are negative.
type Use struct {
	File  datafile.ID
	Bytes int64
}

// WriteIndexes adds the indexes of the log's extents in a closed journal file to that file. The log goes on using those
// in memory until a Snapshot is told that the file is finished.
func (l *Log) WriteIndexes(w *datafile.Writer) (wrote bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	file := w.End().File()
	for i := range l.extents {
		if e := &l.extents[i]; e.file() == file {
			e.ref = w.AddIndex(l.host.Owner(), datafile.Index{Base: e.base, Entries: e.entries})
			e.first = 0
			e.changed, wrote = true, true
		}
	}
	return wrote
}

// Snapshot captures the log. The journal files below unfinished have had WriteIndexes. The caller must store every
// snapshot that it takes, in order.
func (l *Log) Snapshot(unfinished datafile.ID) (Snapshot, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		return Snapshot{}, l.failure
	}
	var s Snapshot
	l.snapshotAborts(&s)
	s.Head = encodeHead(l.summary(), &l.head)
	for i := range l.dropped {
		e := &l.dropped[i]
		s.Dropped = append(s.Dropped, e.base)
		s.Uses = append(s.Uses, Use{e.file(), -int64(e.counted)})
	}
	l.dropped = nil
	for i := range l.extents {
		e := &l.extents[i]
		if e.entries != nil && e.file() >= unfinished {
			s.Unindexed = true
		} else {
			e.entries = nil
		}
		if e.changed {
			s.Extents = append(s.Extents, ExtentRow{e.base, e.encode()})
			s.Uses = append(s.Uses, Use{e.file(), int64(e.bytes) - int64(e.counted)})
			e.counted, e.changed = e.bytes, false
		}
	}
	if len(l.extents) > 0 && l.extents[0].base < l.Start {
		s.Hides = l.extents[0].file()
	}
	if l.HighWatermark == l.End && !s.Unindexed { // a log that has gone idle need not keep the room
		l.pending = pending{}
	}
	return s, nil
}
