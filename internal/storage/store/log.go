package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// Listener hears from the group commit.
type Listener interface {
	// Synced says that a log's SyncedEnd has risen. Every log's next sync waits
	// for it, so it must not wait for anyone who may be changing a log.
	Synced()
}

// Log is a log.Log whose changes are made durable.
type Log struct {
	store    *Store
	id       ReplicaID
	records  atomic.Pointer[log.Log] // nil until it is opened
	summary  log.Summary             // stands in for records until then
	onDisk   bool                    // it was there when the store opened
	synced   atomic.Int64
	removed  atomic.Bool
	marks    atomic.Uint32
	schedule [cleanupTasks]scheduled // each belongs to the goroutine of its task

	// mu makes the order of the log's changes that of their journal records.
	mu       sync.Mutex
	listener Listener
	damage   *log.Damage // found by opening
	// durableAfter is the checkpoint that covers the appends that skipped their sync, or 0 if there are none.
	durableAfter uint64

	// Its place in a round, guarded by the committer's lock.
	round uint64
	slot  int
}

func newLog(s *Store, id ReplicaID) *Log { return &Log{store: s, id: id} }

// open recovers the log unless that has been done. A nil listener leaves the present one.
func (l *Log) open(listener Listener, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if listener != nil {
		l.listener = listener
	}
	switch {
	case l.removed.Load():
		return log.ErrClosed
	case l.damage != nil:
		return l.damage
	case l.Records() != nil:
		return nil
	case !l.onDisk:
		l.records.Store(log.New(l.store.files, l.id.dir(), l.archive))
		return nil
	}
	err := l.recover(now)
	if isSyncError(err) {
		return l.store.fail(err)
	}
	l.damage, _ = errors.AsType[*log.Damage](err)
	return err
}

func (l *Log) recover(now kafka.Timestamp) error {
	s := l.store
	stored, replayed, err := s.catalogue.load(l.id)
	if err != nil {
		return fmt.Errorf("the entry of %s in %s: %w", l.id, s.fs.Path(catalogueFile), err)
	}
	records, durable, err := log.Open(s.files, l.id.dir(), l.archive, stored, now)
	if err != nil {
		return err
	}
	bounds, err := records.Bounds()
	if err != nil {
		return err
	}
	if durable < bounds.End && (s.sync || replayed) { // otherwise no sync of an append can have failed
		if err := records.Rewrite(durable); err != nil {
			return err
		}
	}
	if durable < bounds.End { // also without log.sync, since the topic may have flush settings
		if err := records.Sync(durable); err != nil {
			return &log.SyncError{Cause: err}
		}
	}
	l.synced.Store(int64(bounds.End))
	l.records.Store(records)
	if replayed || durable < bounds.End {
		l.mark(forAll)
	}
	return nil
}

// Records is for reading. Every change must go through the methods of l.
func (l *Log) Records() *log.Log { return l.records.Load() }

func (l *Log) currentSummary() log.Summary {
	if records := l.Records(); records != nil {
		return records.Summary()
	}
	return l.summary
}

// SyncedEnd returns the offset below which the log survives a power loss. An append that skips its sync counts at once.
func (l *Log) SyncedEnd() kafka.Offset { return kafka.Offset(l.synced.Load()) }

// Append writes a batch and schedules its sync, without waiting for that. The caller may then reuse the batch's bytes.
func (l *Log) Append(
	b *batch.Accepted, epoch kafka.Epoch, policy *log.Config, now kafka.Timestamp,
) (log.Appended, error) {
	return l.AppendGuarded(b, kafka.VerificationGuard{}, epoch, policy, now)
}

// AppendGuarded is Append for a batch that may begin a transaction.
func (l *Log) AppendGuarded(
	b *batch.Accepted, guard kafka.VerificationGuard, epoch kafka.Epoch, policy *log.Config, now kafka.Timestamp,
) (log.Appended, error) {
	return l.write(b.Data, policy, func(records *log.Log) (log.Appended, error) {
		return records.AppendGuarded(b, guard, epoch, policy, now)
	})
}

// AppendMarker is Append for the batch that batch.NewMarker made of m.
func (l *Log) AppendMarker(
	b *batch.Accepted, m kafka.Marker, epoch kafka.Epoch, policy *log.Config, now kafka.Timestamp,
) (log.Appended, error) {
	return l.write(b.Data, policy, func(records *log.Log) (log.Appended, error) {
		return records.AppendMarker(b, m, epoch, policy, now)
	})
}

// write has put add data to the log, and schedules the sync.
func (l *Log) write(data []byte, policy *log.Config, put func(*log.Log) (log.Appended, error)) (log.Appended, error) {
	s := l.store
	if err := s.Err(); err != nil {
		return log.Appended{}, err
	}
	if !s.Admits(policy) {
		return log.Appended{}, ErrFull
	}
	syncs := s.syncsEachWrite(policy)
	if syncs {
		if err := s.committer.awaitRoom(); err != nil {
			return log.Appended{}, err
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if syncs {
		if err := l.syncSkipped(); err != nil {
			return log.Appended{}, err
		}
	}
	running := s.writes.begin()
	at, err := put(l.Records())
	running.Add(-1)
	if err != nil && disk.IsFull(err) {
		s.reserve.Release()
		return at, ErrFull
	}
	if err != nil || at.Duplicate {
		return at, err
	}
	l.mark(forAll)
	if syncs {
		s.committer.addAppend(l, &at, data)
	} else {
		l.skipSync(&at)
	}
	return at, nil
}

// AdvanceHighWatermark is log.Log.AdvanceHighWatermark, but never past the synced end.
func (l *Log) AdvanceHighWatermark(to kafka.Offset, now kafka.Timestamp) (kafka.Offset, bool, error) {
	watermark, moved, err := l.Records().AdvanceHighWatermark(min(to, l.SyncedEnd()), now)
	if moved {
		l.mark(forAll)
		if l.Records().Crowded() {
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
	truncation, needed, err := l.Records().PlanTruncation(offset)
	if !needed {
		return err
	}
	return l.change(record{Kind: kindTruncate, TruncationEpoch: truncation.Epoch, Offset: truncation.End},
		func() error {
			l.synced.Store(int64(truncation.End))
			return l.Records().Truncate(truncation, now)
		})
}

// DeleteBefore durably moves the log's start up to an offset, and returns the start.
func (l *Log) DeleteBefore(offset kafka.Offset) (kafka.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deleteBefore(offset)
}

func (l *Log) deleteBefore(offset kafka.Offset) (kafka.Offset, error) {
	records := l.Records()
	bounds, err := records.Bounds()
	switch {
	case err != nil || offset <= bounds.Start:
		return bounds.Start, err
	case offset > bounds.HighWatermark:
		return bounds.Start, kafka.Errorf(kerr.OffsetOutOfRange, "offset %d is past the high watermark, %d",
			offset, bounds.HighWatermark)
	}
	return offset, l.change(record{Kind: kindStart, TruncationEpoch: records.TruncationEpoch(), Offset: offset},
		func() error {
			records.AdvanceStart(offset)
			return nil
		})
}

// change journals something that leaves garbage, and then applies it.
func (l *Log) change(r record, apply func() error) error {
	r.Replica = l.id
	return l.store.committer.change(func() error {
		err := apply()
		l.leftGarbage()
		return err
	}, r)
}

func (l *Log) leftGarbage() {
	l.mark(forAll)
	l.store.checkpointSoon.raise()
}
