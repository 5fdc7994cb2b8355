// Package store keeps all the logs of a node in files that they share, and makes them durable.
//
// A batch is written once, to the journal, and is read from there. A checkpoint finishes the journal files that are
// closed, writes the rows of the changed logs to a table, and names both in the manifest. Deletion only changes rows;
// the repacker later frees the space, by moving what is still live into packs.
//
// A log that nobody uses is asleep: it is a slot in an array, and its state is in the tables.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/table"
)

// ErrClosed means that the store has been closed.
var ErrClosed = errors.New("the broker is stopping")

// Options configure a Store.
type Options struct {
	FS        disk.FS
	Reserve   *Reserve
	Settings  func() *config.Broker
	OpenFiles int
	Logger    *slog.Logger
	// OnFatal is called once, and must not block, if a sync fails or the disk takes no writes.
	// The store acknowledges nothing after that; opening it again recovers what had been.
	OnFatal func(error)
}

// Store is safe for concurrent use.
//
// Its locks are taken in this order: the rewriter's turn, the checkpointer's turn, removals.mu, Log.mu, a slotGroup's,
// that of a log.Log, and then the journal's and the innermost ones.
type Store struct {
	fs       disk.FS
	reserve  *Reserve
	settings func() *config.Broker
	logger   *slog.Logger
	onFatal  func(error)
	sync     bool // log.sync
	sizes    sizes

	manifest *manifest
	tables   *table.Set
	reader   datafile.Reader
	journal  *journal.Journal

	slots        slots
	dirty        queue[*Log] // the logs that the next checkpoint must look at, each pinned
	removals     removals
	damaged      queue[ReplicaID] // the logs whose damage has yet to be attended to
	checkpointer checkpointer
	rewriter     rewriter
	backlog      backlog

	policies   Policies
	archives   Archives
	offloading sync.Mutex     // held by Offload
	guard      RetentionGuard // may be nil

	checkpointNow, checkpointSoon, mergeNow, repackNow, attendNow signal

	writes                    stallMeter
	watch                     diskWatch
	syncs                     meter.Histogram
	mayHaveLost, lossReported bool

	failure atomic.Pointer[error]

	// The maintainers stop first, because they may wait for a checkpoint.
	maintaining, checkpointing         context.Context
	stopMaintaining, stopCheckpointing context.CancelFunc
	maintainers, checkpoints           sync.WaitGroup
}

func now() kafka.Timestamp { return kafka.TimestampOf(time.Now()) }

// Open recovers a store, or creates one.
func Open(options Options) (*Store, error) {
	s := &Store{
		fs: options.FS, reserve: options.Reserve, settings: options.Settings, logger: options.Logger,
		archives: noArchives{}, onFatal: options.OnFatal, sync: options.Settings().Sync,
		reader:        datafile.Reader{Files: datafile.NewFiles(options.FS, options.OpenFiles)},
		checkpointer:  checkpointer{turn: newTurn()},
		rewriter:      rewriter{turn: newTurn(), stuck: map[datafile.ID]stuckFile{}},
		watch:         diskWatch{probeNow: newSignal()},
		checkpointNow: newSignal(), checkpointSoon: newSignal(), mergeNow: newSignal(), repackNow: newSignal(),
		attendNow: newSignal(),
	}
	s.backlog.room.L = &s.backlog.mu
	s.maintaining, s.stopMaintaining = context.WithCancel(context.Background())
	s.checkpointing, s.stopCheckpointing = context.WithCancel(context.Background())
	if err := s.recover(); err != nil {
		s.stopMaintaining()
		s.stopCheckpointing()
		return nil, errors.Join(withRemedy(err), s.closeFiles())
	}
	s.reviewBacklog()
	if !s.reserve.claim(s.reserveTarget()) {
		s.reserve.Release()
	}
	s.checkpoints.Go(s.runCheckpoints)
	s.maintainers.Go(s.runMerges)
	s.maintainers.Go(s.watchSpace)
	return s, nil
}

// Close makes everything durable, so that the next start has nothing to replay. No call may overlap it.
func (s *Store) Close() error {
	s.stopMaintaining()
	s.maintainers.Wait()
	s.stopCheckpointing()
	s.checkpoints.Wait()

	err := s.Err()
	if err == nil {
		s.journal.Rotate()
		err = s.checkpoint()
	}
	if err == nil && s.lossReported {
		err = s.markUnsynced(false)
	}
	s.failure.CompareAndSwap(nil, &ErrClosed)
	s.journal.Stop(ErrClosed, false)
	s.reviewBacklog()
	s.journal.Close()
	return errors.Join(err, s.closeFiles())
}

func (s *Store) closeFiles() (err error) {
	s.reader.Close()
	if s.tables != nil {
		err = s.tables.Close()
	}
	if s.manifest != nil {
		err = errors.Join(err, s.manifest.db.Close())
	}
	return err
}

// Err returns the fault that stopped the store, if any.
func (s *Store) Err() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// fail stops the store, and returns why.
func (s *Store) fail(err error) error {
	err = withRemedy(err)
	if s.failure.CompareAndSwap(nil, &err) {
		s.journal.Stop(err, true)
		s.stopMaintaining()
		s.stopCheckpointing()
		s.reviewBacklog()
		s.onFatal(err)
	}
	return err
}

// isFatal reports whether an error leaves the node unsure of what it holds.
func isFatal(err error) bool { return isSyncError(err) || needsRepair(err) }

func isSyncError(err error) bool { return errors.As(err, new(*disk.SyncError)) }

// badRows is a table or a manifest that has good checksums, and cannot be true.
type badRows struct{ error }

func (b badRows) Unwrap() error { return b.error }

func needsRepair(err error) bool {
	return errors.As(err, new(*table.Damage)) || errors.As(err, new(*journal.Damage)) || errors.As(err, new(badRows))
}

func withRemedy(err error) error {
	if !needsRepair(err) {
		return err
	}
	return fmt.Errorf("%w; restore the data directory from a backup, or salvage it with partita repair --data", err)
}

// Gathering is a run of appends that share a round of the journal.
type Gathering = journal.Gathering

// Gather precedes the appends of one request, and the result's Done follows them. That may call Listeners.
func (s *Store) Gather() Gathering { return s.journal.Gather() }

// Syncs returns how long the journal's syncs have taken.
func (s *Store) Syncs() meter.Spans { return s.syncs.Read() }

// Volume returns the data directory's path, and the size and free bytes of its volume.
func (s *Store) Volume() (path string, totalBytes, freeBytes int64, err error) {
	totalBytes, freeBytes, err = s.fs.Space()
	return s.fs.Path("."), totalBytes, freeBytes, err
}

// journalObserver implements journal.Observer.
type journalObserver struct{ store *Store }

func (o journalObserver) Working() *atomic.Int32 { return o.store.writes.begin() }

func (o journalObserver) OutOfSpace() { o.store.reserve.Release() }

func (o journalObserver) Failed(err error) { _ = o.store.fail(err) } // which reports it

func (o journalObserver) Grew(began bool) {
	s := o.store
	s.reserve.changed.raise()
	if began { // the checkpoint finishes the file before, and has the manifest vouch for this one
		s.reviewBacklog()
		s.checkpointSoon.raise()
	}
}
