package store

import (
	"sync"
	"sync/atomic"

	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// Without log.sync, a log whose topic sets flush.messages or flush.ms still goes through
// the group commit. Settings change, so a log may pass from one way to the other and back.

// syncsEachWrite reports whether a log's appends count only once they are durable.
func (s *Store) syncsEachWrite(policy *log.Config) bool {
	return s.sync || policy.FlushByCount || policy.FlushByTime
}

// checkpointCount numbers the checkpoints of this run, from 1.
type checkpointCount struct {
	begun, finished atomic.Uint64
	demanding       sync.Mutex // lets one checkpoint serve all the logs that need it
}

// skipSync counts an append as done without a sync.
// The log must be marked already, so that the next checkpoint takes it.
func (l *Log) skipSync(at *log.Appended) {
	l.durableAfter = l.store.checkpointer.count.begun.Load() + 1
	l.synced.Store(int64(at.End))
}

// syncSkipped makes the appends that skipped their sync durable. It must precede
// any that is journaled: recovery cannot replay a record that follows a hole.
func (l *Log) syncSkipped() error {
	if l.durableAfter == 0 {
		return nil
	}
	count := &l.store.checkpointer.count
	count.demanding.Lock()
	defer count.demanding.Unlock()
	if count.finished.Load() < l.durableAfter {
		switch err := l.store.checkpoint(false); {
		case disk.IsFull(err):
			return ErrFull
		case err != nil:
			return err
		}
	}
	l.durableAfter = 0
	return nil
}

// raiseSynced ends a round for the log. A later append that skipped its sync may have gone further already.
func (l *Log) raiseSynced(end int64) {
	if old := l.synced.Load(); old < end {
		l.synced.CompareAndSwap(old, end) // fails only for such an append
	}
}
