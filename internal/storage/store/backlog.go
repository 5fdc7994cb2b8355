package store

import (
	"sync"
	"sync/atomic"

	"github.com/partita-log/partita/internal/storage/journal"
)

// Appends wait while this much awaits a checkpoint or a merge. That bounds what a start replays, the indexes and logs
// that must stay in memory, and the tables that a log wakes from. Repacking never holds them.
const (
	maxClosedFiles = 2
	// Without log.sync the checkpoint is what syncs, and the system's cache may absorb a burst meanwhile.
	maxUnsyncedFiles = 12
	maxClosedBatches = 2 << 20
	maxClosedLogs    = 2 << 16
	maxTables        = 24
	// maxDirtyLogs is well above what one journal file keeps listed.
	maxDirtyLogs = 5 << 15
)

// Descriptors is how many files a store has open at most, besides Options.OpenFiles: its unfinished journal files,
// its tables, and a few that it is writing.
const Descriptors = maxUnsyncedFiles + maxTables + 12

// backlog holds appends back while the background work is too far behind.
type backlog struct {
	mu   sync.Mutex
	room sync.Cond
	held atomic.Bool // written under mu
}

func isBehind(closed []journal.File, tables int, syncs bool) bool {
	var batches, logs int
	for i := range closed {
		batches += closed[i].Batches
		logs += closed[i].Logs
	}
	return syncs && len(closed) >= maxClosedFiles || len(closed) >= maxUnsyncedFiles ||
		batches >= maxClosedBatches || logs >= maxClosedLogs || tables >= maxTables
}

// reviewBacklog follows whatever may have changed the answer.
func (s *Store) reviewBacklog() {
	b := &s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	closed, _ := s.journal.Files()
	if len(closed) > 0 {
		s.checkpointNow.raise()
	}
	// On a full disk the work may not get done, and appends are refused rather than held.
	b.held.Store(s.Err() == nil && !s.Full() && isBehind(closed, len(s.tables.Tables()), s.sync))
	b.room.Broadcast()
}

// awaitRoom precedes an append. The caller holds no lock of the store's.
func (s *Store) awaitRoom() {
	if b := &s.backlog; b.held.Load() {
		b.mu.Lock()
		for b.held.Load() {
			b.room.Wait()
		}
		b.mu.Unlock()
	}
	s.journal.AwaitRoom()
}

// awaitCheckpoint precedes each step of a job that may change very many logs, all of which stay awake until one.
func (s *Store) awaitCheckpoint() {
	if s.dirty.len() >= maxDirtyLogs {
		_ = s.checkpoint() // a fatal error has been reported, and the job may be what frees the space for the next
	}
}
