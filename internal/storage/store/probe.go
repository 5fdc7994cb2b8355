package store

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/storage/disk"
)

// A failed write to the journal, a table or the manifest stops the store. A failure to allocate space or to write a
// pack does no harm, but the node must not go on leading as if nothing had happened. So it counts as failing for a
// while, and probes its disk:
// if that takes no write at all, the store stops. The probe also runs on a timer, for a node that is idle.
const (
	probeFile     = "probe"
	probeInterval = 5 * time.Second
	// probeGap keeps a stream of errors from becoming a stream of syncs.
	probeGap = time.Second
	// failingSpan is how long after a failed write the disk counts as failing.
	failingSpan = 30 * time.Second
)

// diskWatch is what the store knows of failed writes.
type diskWatch struct {
	failures   atomic.Uint64
	last       atomic.Pointer[failedWrite]
	probeNow   signal
	probeBegan atomic.Pointer[time.Time] // nil between probes
}

type failedWrite struct {
	cause error
	at    time.Time
}

// Failing returns the error of a write that has failed lately, for another reason than lack of space.
func (s *Store) Failing() error {
	if last := s.watch.last.Load(); last != nil && time.Since(last.at) < failingSpan {
		return last.cause
	}
	return nil
}

// FailedWrites counts the writes that have made the disk count as failing.
func (s *Store) FailedWrites() uint64 { return s.watch.failures.Load() }

func (s *Store) noteFailedWrite(err error) {
	if disk.IsFull(err) { // the reserve deals with that
		return
	}
	if s.Failing() == nil {
		s.logger.Error("a write to the disk failed; other replicas take over until writes succeed", "error", err)
	}
	s.watch.failures.Add(1)
	s.watch.last.Store(&failedWrite{cause: err, at: time.Now()})
	s.watch.probeNow.raise()
}

func (s *Store) runProbes() {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for clock.Sleep(s.maintaining, probeGap) {
		select {
		case <-s.maintaining.Done():
			return
		case <-s.watch.probeNow:
		case <-ticker.C:
		}
		// The meter ages a write only from the first reading after its start, and a lone node takes no others.
		s.Stalled()

		s.watch.probeBegan.Store(new(time.Now()))
		err := s.probe()
		s.watch.probeBegan.Store(nil)
		switch {
		case err == nil:
		case disk.IsFull(err), disk.IsOutOfDescriptors(err): // these pass, and may hit every node at once
			s.noteFailedWrite(err)
		default:
			_ = s.fail(fmt.Errorf("its disk takes no writes: %w", err)) // which reports it
		}
	}
}

// probe overwrites a block in place, which costs the file system least.
func (s *Store) probe() error {
	f, err := s.fs.Create(probeFile)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteAt([]byte{0}, 0); err != nil {
		return err
	}
	return f.Sync()
}
