// Package table keeps a sorted map in immutable files of checksummed blocks. Of the rows with one key the newest
// wins, a tombstone hides the older ones, and tables merge by size. Which tables are live is for the caller's
// manifest to say. The package starts no goroutine.
package table

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"sync"

	"github.com/partita-log/partita/internal/storage/disk"
)

const folder = "tables"

// ID names a table's file. It says nothing of the age of its rows.
type ID uint32

func (id ID) file() string { return fmt.Sprintf("%s/%010d.table", folder, id) }

// Row is a key and its value. A nil Value is a tombstone, and no other is empty.
type Row struct{ Key, Value []byte }

// Info is what a manifest stores of a table.
type Info struct {
	ID    ID
	Bytes int64
}

// Set is the live tables of a data directory. It is safe for concurrent use.
type Set struct {
	fs disk.FS

	// mu guards the fields below. It is never held across I/O or a call to the caller's code.
	mu     sync.Mutex
	tables []*table // oldest first; replaced, never changed
	lastID ID
	closed bool
}

// Open opens the listed tables, oldest first, and deletes any other file in their folder, which it makes if need be.
// It deletes nothing unless all of them open.
func Open(fsys disk.FS, live []Info) (*Set, error) {
	s := &Set{fs: fsys}
	for _, info := range live {
		t, err := openTable(fsys, info.ID.file(), info)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.tables = append(s.tables, t)
		s.lastID = max(s.lastID, info.ID)
	}
	if err := prepareFolder(fsys, live); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func prepareFolder(fsys disk.FS, live []Info) error {
	names, err := fsys.List(folder)
	if errors.Is(err, fs.ErrNotExist) {
		err = fsys.MkdirAll(folder)
	}
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, info := range live {
		listed[info.ID.file()] = true
	}
	for _, name := range names {
		if file := path.Join(folder, name); !listed[file] {
			if err := fsys.Remove(file); err != nil {
				return err
			}
		}
	}
	// A folder that exists may have been made by a process that was killed before this sync.
	return asSyncError(fsys.Sync("."))
}

func asSyncError(err error) error {
	if err != nil {
		return &disk.SyncError{Cause: err}
	}
	return nil
}

// Tables returns the installed tables, oldest first.
func (s *Set) Tables() []Info { return infos(s.installed()) }

func infos(tables []*table) []Info {
	list := make([]Info, len(tables))
	for i, t := range tables {
		list[i] = t.Info
	}
	return list
}

// installed pins nothing, so its tables may be closed at any time.
func (s *Set) installed() []*table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables
}

// Close ends the use of s. A table that is being read closes when that call returns.
func (s *Set) Close() error {
	s.mu.Lock()
	tables := s.tables
	s.tables, s.closed = nil, true
	s.mu.Unlock()
	s.unpin(tables)
	return nil
}

var errClosed = fmt.Errorf("use the tables: %w", fs.ErrClosed)

// pin returns those of the installed tables that choose returns, and keeps them open until unpin.
func (s *Set) pin(choose func(installed []*table) []*table) ([]*table, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	chosen := choose(s.tables)
	for _, t := range chosen {
		t.pins.Add(1)
	}
	return chosen, nil
}

func all(tables []*table) []*table { return tables }

func (s *Set) unpin(tables []*table) {
	for _, t := range tables {
		if t.pins.Add(-1) > 0 {
			continue
		}
		_ = t.file.Close() // it has been synced
		if t.obsolete.Load() {
			s.remove(t.ID)
		}
	}
}

// remove deletes a file that no manifest names. What it leaves, the next Open deletes.
func (s *Set) remove(id ID) {
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if !closed { // or else another Set may have given the name to a new table
		_ = s.fs.Remove(id.file())
	}
}

func (s *Set) newID() (ID, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return 0, errClosed
	case s.lastID == math.MaxUint32:
		return 0, fmt.Errorf("%s has run out of file numbers; replace this data directory", s.fs.Path(folder))
	}
	s.lastID++
	return s.lastID, nil
}
