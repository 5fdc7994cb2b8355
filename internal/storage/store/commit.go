package store

import (
	"cmp"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

const (
	// A log that takes inPlaceBytes in one round is synced in its own file, so that bulk data is written once.
	inPlaceBytes = 512 << 10
	// maxRoundBytes is the size of a round at which appends wait for the next.
	maxRoundBytes = 8 << 20
)

// round is what one group commit makes durable. Rounds run one after another,
// and within one a log's journaled appends come before those synced in place.
// So whatever the journal holds of a log, all that precedes it is durable too.
type round struct {
	number  uint64
	buffer  []byte // room for a commit header, then records
	appends []roundAppend
	changes []change
}

// roundAppend is all that a round holds of one log.
type roundAppend struct {
	log             *Log
	listener        Listener
	truncationEpoch log.TruncationEpoch
	from, end       kafka.Offset
	bytes           int
	inPlace         bool
}

// change is applied once its record is durable, and before a checkpoint can pass that record.
type change struct {
	apply func() error
	done  chan error
}

func (r *round) hasRecords() bool { return len(r.buffer) > commitHeaderBytes }
func (r *round) isEmpty() bool    { return !r.hasRecords() && len(r.appends) == 0 }

// committer gathers writes into rounds while the round before is being synced.
type committer struct {
	store      *Store
	roundBytes int

	mu          sync.Mutex
	work, room  sync.Cond
	open, spare *round
	stopped     error // why no more rounds will run

	// journalMu is held from the write of a commit until its changes are applied.
	journalMu sync.Mutex
	released  sync.Cond // the older journal is no longer needed, or abandoned is set
	journal   *journal
	abandoned error
}

func newCommitter(s *Store, j *journal) *committer {
	c := &committer{store: s, journal: j, roundBytes: int(min(maxRoundBytes, j.capacity/4))}
	c.work.L = &c.mu
	c.room.L = &c.mu
	c.released.L = &c.journalMu
	c.open = &round{number: 1, buffer: make([]byte, commitHeaderBytes, blockBytes)}
	c.spare = &round{buffer: make([]byte, commitHeaderBytes, blockBytes)}
	return c
}

// awaitRoom holds back an append while the open round is full.
func (c *committer) awaitRoom() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.open.buffer) >= c.roundBytes && c.stopped == nil {
		c.room.Wait()
	}
	return c.stopped
}

// addAppend schedules the sync of bytes that are in their segment. The caller holds the log's write lock.
func (c *committer) addAppend(l *Log, at *log.Appended, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.open
	if l.round != r.number {
		l.round, l.slot = r.number, len(r.appends)
		r.appends = append(r.appends, roundAppend{
			log: l, listener: l.listener, truncationEpoch: at.Segment.TruncationEpoch, from: at.Base,
		})
	}
	a := &r.appends[l.slot]
	a.end, a.bytes = at.End, a.bytes+len(data)
	// Many appends can find room at the same moment. Those that would overfill the round bypass it.
	a.inPlace = a.inPlace || a.bytes >= inPlaceBytes || len(r.buffer)+len(data) > 2*c.roundBytes
	if !a.inPlace {
		entry := record{
			Kind: kindAppend, Replica: l.id, TruncationEpoch: a.truncationEpoch, Offset: at.End, Base: at.Segment.Base,
			Position: at.Position, Data: data,
		}
		r.buffer = entry.appendTo(r.buffer)
	}
	c.work.Signal()
}

// change makes records durable, then calls apply, and returns when both are done. An error of apply stops the store.
func (c *committer) change(apply func() error, records ...record) error {
	done := make(chan error, 1)
	c.mu.Lock()
	if c.stopped != nil {
		defer c.mu.Unlock()
		return c.stopped
	}
	for i := range records {
		c.open.buffer = records[i].appendTo(c.open.buffer)
	}
	c.open.changes = append(c.open.changes, change{apply, done})
	c.work.Signal()
	c.mu.Unlock()
	return <-done
}

// run commits rounds until stop has been called and none is left.
func (c *committer) run() {
	for r := c.take(); r != nil; r = c.take() {
		err := c.store.Err()
		if err == nil {
			running, timing := c.store.writes.begin(), c.store.syncs.Start()
			err = c.commit(r)
			timing.Stop()
			running.Add(-1)
		}
		if err != nil {
			err = c.store.fail(err)
		}
		for _, ch := range r.changes {
			ch.done <- err
		}
		clear(r.appends)
		clear(r.changes)
		r.buffer = r.buffer[:commitHeaderBytes]
		r.appends = r.appends[:0]
		r.changes = r.changes[:0]
	}
}

func (c *committer) take() *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.open.isEmpty() {
		if c.stopped != nil {
			return nil
		}
		c.work.Wait()
	}
	c.open, c.spare = c.spare, c.open
	c.open.number = c.spare.number + 1
	c.room.Broadcast()
	return c.spare
}

func (c *committer) commit(r *round) error {
	var inPlace errgroup.Group
	inPlace.SetLimit(disk.SyncDescriptors)
	for _, a := range r.appends {
		if a.inPlace {
			inPlace.Go(func() error { return c.failOn(a.log.Records().Sync(a.from)) })
		}
	}
	c.journalMu.Lock()
	defer c.journalMu.Unlock()
	if err := cmp.Or(c.failOn(c.write(r)), inPlace.Wait()); err != nil {
		return err
	}
	for _, a := range r.appends {
		a.log.raiseSynced(int64(a.end))
		a.listener.Synced()
	}
	for _, ch := range r.changes {
		if err := ch.apply(); err != nil {
			return err
		}
	}
	c.noteInPlace(r)
	return nil
}

// failOn stops the store without waiting for the rest of the round, so that no checkpoint vouches for
// what a failed sync lost.
func (c *committer) failOn(err error) error {
	if err == nil {
		return nil
	}
	return c.store.fail(&log.SyncError{Cause: err})
}

func (c *committer) write(r *round) error {
	if !r.hasRecords() {
		return nil
	}
	for !c.journal.fits(len(r.buffer)) {
		if c.abandoned != nil {
			return c.abandoned
		}
		if !c.journal.olderNeeded {
			c.journal.rotate()
			c.store.checkpointNow.raise()
			break
		}
		c.store.checkpointNow.raise()
		c.released.Wait()
	}
	return c.journal.commit(r.buffer)
}

// noteInPlace tells the journal what was synced in place, so that recovery knows its loss from a torn tail.
func (c *committer) noteInPlace(r *round) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range r.appends {
		if a.inPlace && !a.log.removed.Load() {
			note := record{Kind: kindDurable, Replica: a.log.id, TruncationEpoch: a.truncationEpoch, Offset: a.end}
			c.open.buffer = note.appendTo(c.open.buffer)
		}
	}
}

// beginCheckpoint returns a mark such that every record before it has been applied to its log.
func (c *committer) beginCheckpoint() journalMark {
	c.journalMu.Lock()
	defer c.journalMu.Unlock()
	if j := c.journal; !j.olderNeeded && j.position > 0 {
		j.rotate()
	}
	return c.journal.current
}

// endCheckpoint frees the journal before a mark that the catalogue now names.
func (c *committer) endCheckpoint(mark journalMark) {
	c.journalMu.Lock()
	defer c.journalMu.Unlock()
	if mark == c.journal.current {
		c.journal.olderNeeded = false
		c.released.Broadcast()
	}
}

// abandon fails a round that waits for a checkpoint, since none will come.
func (c *committer) abandon(cause error) {
	c.journalMu.Lock()
	defer c.journalMu.Unlock()
	c.abandoned = cause
	c.released.Broadcast()
}

// stop refuses further work.
func (c *committer) stop(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped == nil {
		c.stopped = cause
	}
	c.work.Signal()
	c.room.Broadcast()
}
