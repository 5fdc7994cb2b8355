package store

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/storage/log"
)

// Full reports whether appends are refused for lack of space.
func (s *Store) Full() bool { return s.reserve.full.Load() }

// Admits reports whether there is room for an append.
// On a full disk, essential logs may use a quarter of the released reserve; the rest is for repacking.
func (s *Store) Admits(policy *log.Config) bool {
	if !s.Full() || !policy.Essential {
		return !s.Full()
	}
	_, free, err := s.fs.Space()
	return err == nil && free > s.reserve.held.Load()*3/4
}

// Stalled returns how long the oldest unfinished write has at least been
// running, as exactly as the calls are frequent. It never waits for the disk.
func (s *Store) Stalled() time.Duration {
	now := time.Now()
	age := s.writes.age(now)
	if began := s.watch.probeBegan.Load(); began != nil {
		return max(age, now.Sub(*began))
	}
	return age
}

// Unfit says why the disk cannot be relied on to take a write now, or returns nil. It never waits for the disk.
// A full disk does not count: its node must stay within reach of the deletions that make room.
func (s *Store) Unfit() error {
	if err := s.Failing(); err != nil {
		return fmt.Errorf("a write to this node's disk has failed: %w", err)
	}
	if stalled := s.Stalled(); stalled > s.settings().DiskStallLimit {
		return fmt.Errorf("a write to this node's disk has hung for %s", stalled.Round(time.Millisecond))
	}
	return nil
}

// stallMeter finds stuck writes without reading the clock for each. Writes count
// themselves in one of two buckets. The reader moves new ones to the other
// bucket whenever that is empty, so one that stays full holds a stuck write.
type stallMeter struct {
	current atomic.Uint32
	running [2]atomic.Int32

	mu       sync.Mutex
	switched time.Time
}

// begin returns the counter to take one from when the write has finished.
func (m *stallMeter) begin() *atomic.Int32 {
	counter := &m.running[m.current.Load()]
	counter.Add(1)
	return counter
}

func (m *stallMeter) age(now time.Time) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	older := 1 - m.current.Load()
	if m.running[older].Load() > 0 {
		return now.Sub(m.switched)
	}
	m.current.Store(older)
	m.switched = now
	return 0
}
