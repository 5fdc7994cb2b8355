// Package store keeps all the logs of a node, and makes them durable.
//
// An append goes to its segment through the page cache. A group commit then
// copies the small appends of all logs into one journal and syncs that once;
// large ones are synced in place. From time to time a checkpoint syncs the
// changed segments, records their state in the catalogue, and frees the journal.
// Starting up replays the journal and reads the catalogue, and opens no log.
//
// A log that is idle costs a map entry: no goroutine, timer or open file.
package store

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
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
type Store struct {
	fs        disk.FS
	files     *disk.Cache
	reserve   *Reserve
	settings  func() *config.Broker
	logger    *slog.Logger
	onFatal   func(error)
	sync      bool // log.sync
	catalogue catalogue
	guard     RetentionGuard // may be nil

	committer                     *committer
	checkpointer                  checkpointer
	checkpointNow, checkpointSoon signal

	mu     sync.Mutex
	logs   map[ReplicaID]*Log
	marked [workers][]*Log

	writes                    stallMeter
	watch                     diskWatch
	syncs                     meter.Histogram
	mayHaveLost, lossReported bool

	failure   atomic.Pointer[error]
	unsettled atomic.Bool // some logs may not have been opened since a crash

	// The goroutines stop in this order, because each kind waits for the next.
	maintaining, checkpointing         context.Context
	stopMaintaining, stopCheckpointing context.CancelFunc
	maintainers, commits, checkpoints  sync.WaitGroup
}

// Open recovers a store, or creates one.
func Open(options Options) (*Store, error) {
	table, err := options.FS.OpenTable(catalogueFile)
	if err != nil {
		return nil, err
	}
	s := &Store{
		fs: options.FS, files: disk.NewCache(options.FS, options.OpenFiles), reserve: options.Reserve,
		settings: options.Settings, logger: options.Logger, onFatal: options.OnFatal,
		sync: options.Settings().Sync, catalogue: catalogue{table}, logs: map[ReplicaID]*Log{},
		checkpointNow: newSignal(), checkpointSoon: newSignal(), watch: diskWatch{probeNow: newSignal()},
	}
	s.files.OnWriteError(s.noteFailedWrite)
	j, err := s.recover()
	if err == nil {
		err = errors.Join(s.listLogs(), s.findUnsynced())
		if err != nil {
			j.close()
		}
	}
	if err != nil {
		s.files.Close()
		return nil, errors.Join(err, table.Close())
	}
	if !s.reserve.claim() {
		s.reserve.Release()
	}

	s.committer = newCommitter(s, j)
	s.maintaining, s.stopMaintaining = context.WithCancel(context.Background())
	s.checkpointing, s.stopCheckpointing = context.WithCancel(context.Background())
	s.commits.Go(s.committer.run)
	s.checkpoints.Go(s.runCheckpoints)
	s.maintainers.Go(s.watchSpace)
	return s, nil
}

// closeTimeout bounds the wait of a closing store for a journal that only a checkpoint on a full disk could free.
const closeTimeout = 30 * time.Second

// Close makes everything durable, so that the next start has nothing to replay. No call may overlap it.
func (s *Store) Close() error {
	giveUp := time.AfterFunc(closeTimeout, s.stopCheckpointing)
	defer giveUp.Stop()
	s.stopMaintaining()
	s.maintainers.Wait()
	s.committer.stop(ErrClosed)
	s.commits.Wait()
	s.stopCheckpointing()
	s.checkpoints.Wait()

	err := s.Err()
	if err == nil {
		err = s.checkpoint(false)
	}
	// Only now is the garbage gone, which a start that finds the store settled would not look for.
	if err == nil && !s.unsettled.Load() && !s.checkpointer.leftFiles {
		err = s.checkpoint(true)
	}
	if err == nil && !s.unsettled.Load() && s.lossReported {
		err = s.markUnsynced(false)
	}
	s.failure.CompareAndSwap(nil, &ErrClosed)
	s.committer.journal.close()
	s.files.Close()
	return errors.Join(err, s.catalogue.Close())
}

// Err returns the fault that stopped the store, if any.
func (s *Store) Err() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// fail stops the store, and returns its argument.
func (s *Store) fail(err error) error {
	if s.failure.CompareAndSwap(nil, &err) {
		s.committer.stop(err)
		s.stopMaintaining()
		s.stopCheckpointing()
		s.onFatal(err)
	}
	return err
}

func isSyncError(err error) bool { return errors.As(err, new(*log.SyncError)) }

// Log opens a replica's log, which is empty if it is new, and makes listener its listener.
// An id that has been removed must not be used again.
func (s *Store) Log(id ReplicaID, listener Listener, now kafka.Timestamp) (*Log, error) {
	s.mu.Lock()
	l := s.logs[id]
	if l == nil {
		l = newLog(s, id)
		s.logs[id] = l
	}
	s.mu.Unlock()
	if err := l.open(listener, now); err != nil {
		return nil, err
	}
	return l, nil
}

// Replicas lists the logs that exist or have been opened.
func (s *Store) Replicas() []ReplicaID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.logs))
}

func (s *Store) all() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.logs))
}

// find returns those of the logs that exist.
func (s *Store) find(ids ...ReplicaID) []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	var logs []*Log
	for _, id := range ids {
		if l := s.logs[id]; l != nil {
			logs = append(logs, l)
		}
	}
	return logs
}

// Size returns the bytes of a log's batches.
func (s *Store) Size(id ReplicaID) int64 { return s.Summary(id).Size }

// Summary describes a log exactly. One that is unknown is empty.
func (s *Store) Summary(id ReplicaID) log.Summary {
	s.mu.Lock()
	l := s.logs[id]
	s.mu.Unlock()
	if l == nil {
		return log.Summary{FirstEpoch: kafka.NoEpoch, LastEpoch: kafka.NoEpoch}
	}
	if l.Records() == nil && l.open(nil, kafka.TimestampOf(time.Now())) != nil {
		summary := l.summary
		summary.Damaged = true
		return summary
	}
	return l.Records().Summary()
}

// Gathering brackets appends that should share a round.
type Gathering struct{}

// Gather begins a Gathering.
func (s *Store) Gather() Gathering { return Gathering{} }

// Done ends it.
func (Gathering) Done() {}

// Release undoes one call of Store.Log. The handle must not be used after it.
func (l *Log) Release() {}

// Syncs returns how long the group commits have taken.
func (s *Store) Syncs() meter.Spans { return s.syncs.Read() }

// Volume returns the data directory's path, and the size and free bytes of its volume.
func (s *Store) Volume() (path string, totalBytes, freeBytes int64, err error) {
	totalBytes, freeBytes, err = s.fs.Space()
	return s.fs.Path("."), totalBytes, freeBytes, err
}

// removalsPerCommit keeps a commit far smaller than the smallest journal.
const removalsPerCommit = 4096

// Remove deletes logs for good. Their folders go soon after it returns. Calls must not overlap.
func (s *Store) Remove(ids ...ReplicaID) error {
	for logs := range slices.Chunk(s.find(ids...), removalsPerCommit) {
		if err := s.remove(logs); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) remove(logs []*Log) error {
	records := make([]record, len(logs))
	for i, l := range logs {
		l.mu.Lock()
		defer l.mu.Unlock()
		records[i] = record{Kind: kindRemove, Replica: l.id}
	}
	return s.committer.change(func() error {
		for _, l := range logs {
			l.removed.Store(true)
			if records := l.Records(); records != nil {
				records.Close()
			}
			s.mu.Lock()
			delete(s.logs, l.id)
			s.mu.Unlock()
			l.mark(forAll)
		}
		s.checkpointSoon.raise()
		return nil
	}, records...)
}
