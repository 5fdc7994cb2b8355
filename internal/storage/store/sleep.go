package store

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// A log is awake for as long as it is pinned: by a caller of Store.Log, by a background job, or by a change that no
// checkpoint has stored yet. So one that falls asleep has all of its state in the tables, and at most one Log stands
// for it at a time.

// Log wakes a replica's log, which is empty if it is new, and makes listener its listener unless that is nil. The log
// stays awake until Release. An id that has been removed must not be used again.
func (s *Store) Log(id ReplicaID, listener Listener, now kafka.Timestamp) (*Log, error) {
	l := s.pin(id, true)
	if err := l.wake(now); err != nil {
		l.unpin()
		return nil, err
	}
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	l.listeners++
	if listener != nil {
		l.listener.Store(&listener)
	}
	return l, nil
}

// Release undoes one call of Store.Log, whose caller must not use l again.
func (l *Log) Release() {
	l.group.mu.Lock()
	l.listeners--
	if l.listeners == 0 {
		l.listener.Store(nil)
	}
	l.group.mu.Unlock()
	l.unpin()
}

// visit calls do with a log that it keeps awake meanwhile. It returns log.ErrClosed if there is no such log.
func (s *Store) visit(id ReplicaID, do func(*Log) error) error {
	l := s.pin(id, false)
	if l == nil {
		return log.ErrClosed
	}
	defer l.unpin()
	if err := l.wake(now()); err != nil {
		return err
	}
	return do(l)
}

// pin returns the Log that stands for a log, which may have yet to wake. Unless create is set, that is nil if the log
// has no slot.
func (s *Store) pin(id ReplicaID, create bool) *Log {
	g := s.slots.lock(id, create)
	if g == nil {
		return nil
	}
	defer g.mu.Unlock()
	slot := g.find(id.Partition)
	stored := slot != nil
	if !stored && !create {
		return nil
	}
	if !stored {
		slot = g.add(id.Partition, log.Empty)
	}
	if slot.awake == nil {
		slot.awake = newLog(s, id, g, stored)
	}
	slot.awake.pins.Add(1)
	return slot.awake
}

// pinAgain adds a pin without a lock. It reports false if l has none, and so may no longer stand for its log.
func (l *Log) pinAgain() bool {
	for pins := l.pins.Load(); pins > 0; pins = l.pins.Load() {
		if l.pins.CompareAndSwap(pins, pins+1) {
			return true
		}
	}
	return false
}

func (l *Log) unpin() {
	if l.pins.Add(-1) > 0 {
		return
	}
	g := l.group
	g.mu.Lock()
	defer g.mu.Unlock()
	slot := g.find(l.id.Partition)
	if l.pins.Load() > 0 || slot == nil || slot.awake != l { // pinned again just now, or removed
		return
	}
	slot.awake = nil
	if records := l.records.Load(); records != nil {
		slot.set(new(records.Outline()))
		records.Close() // its extents go stale from here on
	}
	if !l.stored.Load() {
		l.store.slots.delete(g, l.id.Partition)
	}
}

// wake reads the log's rows, unless that has been done.
func (l *Log) wake(now kafka.Timestamp) error {
	if l.records.Load() != nil && !l.removed.Load() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.removed.Load():
		return log.ErrClosed
	case l.records.Load() != nil:
		return nil
	}
	loading, err := l.load()
	if err == nil {
		err = l.finishLoading(loading, now)
	}
	if isFatal(err) {
		return l.store.fail(err)
	}
	return err
}

func (l *Log) load() (*log.Loading, error) {
	if !l.stored.Load() {
		return log.Load(host{l}, nil, nil)
	}
	head, extents, err := readRows(l.store.tables, l.id)
	if err != nil {
		return nil, err
	}
	if head == nil {
		return nil, l.badRows(errors.New("it has no head"))
	}
	loading, err := log.Load(host{l}, head, extents)
	if err != nil {
		return nil, l.badRows(err)
	}
	return loading, nil
}

func (l *Log) finishLoading(loading *log.Loading, now kafka.Timestamp) error {
	records, err := loading.Finish(now)
	if err != nil {
		return err
	}
	bounds, err := records.Bounds()
	l.synced.Store(int64(bounds.End)) // no table describes unsynced bytes, and recovery syncs the journal
	l.records.Store(records)
	return err
}

func (l *Log) badRows(cause error) error {
	return badRows{fmt.Errorf("the stored state of replica %s in %s: %w", l.id, l.store.fs.Path("."), cause)}
}
