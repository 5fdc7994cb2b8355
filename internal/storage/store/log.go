package store

import (
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
)

// Listener hears from the journal.
type Listener interface {
	// Synced says that a log's SyncedEnd has risen. Every later round of the journal waits
	// for it, so it must not wait for anyone who may be changing a log.
	Synced()
}

// Log is an awake log.Log, whose changes are made durable.
type Log struct {
	store   *Store
	id      ReplicaID
	group   *slotGroup
	records atomic.Pointer[log.Log] // nil until it has woken
	synced  atomic.Int64
	marks   atomic.Uint32
	pins    atomic.Int32
	stored  atomic.Bool // it has a head in the tables, or will have by the time it sleeps
	removed atomic.Bool

	listeners int32 // the unreleased calls of Store.Log; guarded by the group's lock
	listener  atomic.Pointer[Listener]

	// mu makes the order of the log's changes that of their journal records. A checkpoint takes it too, so that it
	// never passes a record which has yet to be applied.
	mu     sync.Mutex
	member journal.Member
}

func newLog(s *Store, id ReplicaID, group *slotGroup, stored bool) *Log {
	l := &Log{store: s, id: id, group: group}
	l.stored.Store(stored)
	l.member.Waiter = host{l}
	return l
}

// Records returns the log for reading.
func (l *Log) Records() log.Reader { return l.records.Load() }

// SyncedEnd returns the offset below which the log survives a power loss.
// An append that skips its sync counts once it has been written, and so survives the end of the process.
func (l *Log) SyncedEnd() kafka.Offset { return kafka.Offset(l.synced.Load()) }

// Append journals a batch, without waiting for its sync. The caller may then reuse the batch's bytes.
func (l *Log) Append(
	b *batch.Accepted, epoch kafka.Epoch, policy *log.Config, now kafka.Timestamp,
) (log.Appended, error) {
	return l.AppendGuarded(b, kafka.VerificationGuard{}, epoch, policy, now)
}

// AppendGuarded is Append for a batch that may begin a transaction.
func (l *Log) AppendGuarded(
	b *batch.Accepted, guard kafka.VerificationGuard, epoch kafka.Epoch, policy *log.Config, now kafka.Timestamp,
) (at log.Appended, err error) {
	err = l.write(policy, func(records *log.Log) error {
		at, err = records.Append(b, guard, epoch, policy, now)
		return err
	})
	return at, err
}

// AppendMarker is Append for the batch that batch.NewMarker made of m.
func (l *Log) AppendMarker(
	b *batch.Accepted, m kafka.Marker, epoch kafka.Epoch, policy *log.Config, now kafka.Timestamp,
) (at log.Appended, err error) {
	err = l.write(policy, func(records *log.Log) error {
		at, err = records.AppendMarker(b, m, epoch, policy, now)
		return err
	})
	return at, err
}

// AppendCopy is Append for batches from the leader's log.
func (l *Log) AppendCopy(data []byte, keyed bool, policy *log.Config, now kafka.Timestamp) error {
	return l.write(policy, func(records *log.Log) error { return records.AppendCopy(data, keyed, policy, now) })
}

// write has put append to the log, once there is room.
func (l *Log) write(policy *log.Config, put func(*log.Log) error) error {
	s := l.store
	s.awaitRoom()
	if err := s.Err(); err != nil {
		return err
	}
	if !s.Admits(policy) {
		return ErrFull
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return put(l.records.Load())
}

// AdvanceHighWatermark is log.Log.AdvanceHighWatermark, but never past the synced end.
func (l *Log) AdvanceHighWatermark(to kafka.Offset, now kafka.Timestamp) (kafka.Offset, bool, error) {
	records := l.records.Load()
	watermark, moved, err := records.AdvanceHighWatermark(min(to, l.SyncedEnd()), now)
	if moved {
		l.mark(changed)
		if records.Crowded() {
			l.store.checkpointSoon.raise()
		}
	}
	return watermark, moved, err
}

// Truncate durably drops the batch that holds an offset, and all later ones.
func (l *Log) Truncate(offset kafka.Offset, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.truncate(offset, now)
}

func (l *Log) truncate(offset kafka.Offset, now kafka.Timestamp) error {
	end, needed, err := l.records.Load().PlanTruncation(offset)
	if !needed {
		return err
	}
	return l.change(journal.Truncate, end, now)
}

// TruncateFullyAndStartAt durably empties the log, and makes it start at an offset.
// A crash may leave it empty at offset 0.
func (l *Log) TruncateFullyAndStartAt(start kafka.Offset, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.truncate(0, now); err != nil || start == 0 {
		return err
	}
	return l.change(journal.Start, start, now)
}

// DeleteBefore durably moves the log's start up to an offset, and returns the start.
func (l *Log) DeleteBefore(offset kafka.Offset) (kafka.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deleteBefore(offset)
}

func (l *Log) deleteBefore(offset kafka.Offset) (kafka.Offset, error) {
	bounds, err := l.records.Load().Bounds()
	switch {
	case err != nil || offset <= bounds.Start:
		return bounds.Start, err
	case offset > bounds.HighWatermark:
		return bounds.Start, kafka.Errorf(kerr.OffsetOutOfRange, "offset %d is past the high watermark, %d",
			offset, bounds.HighWatermark)
	}
	return offset, l.change(journal.Start, offset, now())
}

// change journals a truncation or a new start, and applies it once that is durable. The caller holds l.mu.
func (l *Log) change(kind journal.Kind, offset kafka.Offset, now kafka.Timestamp) error {
	s, records := l.store, l.records.Load()
	l.mark(changed)
	//rule:storage-journal-deletions
	at, err := s.commit(journal.Record{Kind: kind, Owner: l.id.Owner(), Offset: offset})
	if err != nil {
		return err
	}
	// The record's sync has covered every append before it.
	if kind == journal.Truncate {
		l.synced.Store(int64(offset))
		err = records.Truncate(offset, at, now)
	} else {
		l.synced.Store(int64(max(offset, l.SyncedEnd())))
		err = records.AdvanceStart(offset, at, now)
	}
	if err != nil {
		return s.fail(err) // the journal has it, so the next start applies it
	}
	s.checkpointSoon.raise()
	return nil
}

// What a log's marks say.
const (
	listed  uint32 = 1 << iota // it is in the store's dirty queue, or in the hands of a checkpoint
	changed                    // its rows are out of date
)

// mark has the next checkpoint look at the log, and keeps it awake until then. For a busy log it is one atomic load.
func (l *Log) mark(marks uint32) {
	marks |= listed
	if l.marks.Load()&marks == marks {
		return
	}
	// Whoever sees the mark relies on the next checkpoint finding the log, so the queue is locked before it shows.
	dirty := &l.store.dirty
	dirty.mu.Lock()
	defer dirty.mu.Unlock()
	if l.marks.Or(marks)&listed != 0 {
		return
	}
	//rule:storage-changes-pin
	if l.pinAgain() {
		l.stored.Store(true)
		dirty.items = append(dirty.items, l)
	}
}
