package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	reserveFile = "reserve"
	// spaceCheckInterval is how often a full disk is checked for room.
	spaceCheckInterval = time.Second
)

// ErrFull refuses an append while the disk has no room.
var ErrFull = errors.New("the broker's disk is full; delete records or topics, shorten retention, or enlarge the disk")

// Reserve is space that is held back in a file. When the disk fills up, appends
// stop and the file goes, which leaves room for the metadata and the catalogue
// to record the deletions that will free more. It is safe for concurrent use.
type Reserve struct {
	fs    disk.FS
	bytes int64

	mu       sync.Mutex
	full     atomic.Bool
	released signal
}

// NewReserve touches no file. A store that is opened with it claims the space.
func NewReserve(fsys disk.FS, bytes int64) *Reserve {
	return &Reserve{fs: fsys, bytes: bytes, released: newSignal()}
}

// Release is for whoever finds the disk full. Appends are refused until the space has been claimed again.
func (r *Reserve) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.full.Store(true)
	_ = r.fs.Remove(reserveFile) // the write that needs the space reports its lack
	r.released.raise()
}

// claim sets the space aside, if half as much again is left for appends.
func (r *Reserve) claim() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	f, err := r.fs.Create(reserveFile)
	if err != nil {
		return false
	}
	defer f.Close()
	held, heldErr := f.Allocated()
	_, free, spaceErr := r.fs.Space()
	if heldErr != nil || spaceErr != nil || free-r.bytes/2 <= r.bytes-held {
		return false
	}
	// A user's quota does not show in the volume's free space. Only taking the room proves that it is there.
	if r.full.Load() && resize(f, r.bytes+r.bytes/2) != nil {
		return false
	}
	if resize(f, r.bytes) != nil {
		return false
	}
	r.full.Store(false)
	return true
}

// withReserve runs write, and once more with the reserve if the disk is full.
func (s *Store) withReserve(write func() error) error {
	err := write()
	if disk.IsFull(err) && !isSyncError(err) {
		s.reserve.Release()
		return write()
	}
	return err
}

// watchSpace lets appends resume when space returns.
func (s *Store) watchSpace() {
	for {
		select {
		case <-s.maintaining.Done():
			return
		case <-s.reserve.released:
		}
		if !s.Full() {
			continue
		}
		s.logger.Error("refusing writes", "directory", s.fs.Path("."), "error", ErrFull)
		s.checkpointSoon.raise() // for the garbage that waits for one
		for clock.Sleep(s.maintaining, spaceCheckInterval) {
			if s.reserve.claim() {
				s.logger.Info("the disk has room again; taking writes")
				break
			}
		}
	}
}
