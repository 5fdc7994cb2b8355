package table

import (
	"errors"
	"slices"

	"github.com/partita-log/partita/internal/storage/disk"
)

// Draft is a durable table that readers do not see yet. It must be installed or discarded, by one goroutine at a time.
type Draft struct {
	set      *Set
	adds     []*table // one, or none if it has no rows
	replaces []*table // the run that a merge read; not pinned
	// mayBeListed means that a manifest may name the table, although the call that stored it failed.
	mayBeListed bool
	done        bool
}

// Install calls store with the list of tables as it will be. If that succeeds, the draft becomes visible, and the
// tables that it replaces are deleted once no reader uses them. If not, it may be installed again or discarded.
// Calls must not overlap each other or Close.
func (s *Set) Install(d *Draft, store func([]Info) error) error {
	before, err := s.pin(all)
	if err != nil {
		return err
	}
	defer s.unpin(before)
	after, err := d.appliedTo(before)
	if err != nil {
		return err
	}
	if err := store(infos(after)); err != nil {
		_, syncFailed := errors.AsType[*disk.SyncError](err)
		d.mayBeListed = d.mayBeListed || syncFailed || !disk.IsFull(err)
		return err
	}
	s.mu.Lock()
	s.tables = after
	s.mu.Unlock()
	d.done = true
	s.retire(d.replaces)
	d.replaces = nil
	return nil
}

func (d *Draft) appliedTo(tables []*table) ([]*table, error) {
	if d.done {
		return nil, errors.New("the draft of a table was already installed or discarded")
	}
	if len(d.replaces) == 0 {
		return slices.Concat(tables, d.adds), nil
	}
	from := slices.Index(tables, d.replaces[0])
	to := from + len(d.replaces)
	if from < 0 || to > len(tables) || !slices.Equal(tables[from:to], d.replaces) {
		return nil, errors.New("another merge has replaced the tables of this one; discard its draft")
	}
	return slices.Concat(tables[:from], d.adds, tables[to:]), nil
}

// Discard deletes a draft, and does nothing to one that is nil, installed or discarded. If storing its manifest
// failed for any reason but a full disk, that may yet have taken effect, so the file is left for Open to judge.
func (d *Draft) Discard() {
	if d == nil || d.done {
		return
	}
	d.done, d.replaces = true, nil
	if d.mayBeListed {
		d.set.unpin(d.adds)
	} else {
		d.set.retire(d.adds)
	}
}

// retire gives up the owner's pin of tables that no manifest names.
func (s *Set) retire(tables []*table) {
	for _, t := range tables {
		t.obsolete.Store(true)
	}
	s.unpin(tables)
}
