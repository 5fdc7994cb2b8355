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

// Reserve is space that is held back in a file. When the disk fills up, appends stop and the file goes. That leaves
// room to record deletions, and to repack the files that they leave partly dead. It is safe for concurrent use.
type Reserve struct {
	fs    disk.FS
	bytes int64 // log.reserve.bytes

	mu      sync.Mutex
	held    atomic.Int64 // by the last claim
	full    atomic.Bool
	changed signal // it has been released, or the data has grown or shrunk
}

// NewReserve touches no file. A store that is opened with it claims the space, as its data grows.
func NewReserve(fsys disk.FS, bytes int64) *Reserve {
	return &Reserve{fs: fsys, bytes: bytes, changed: newSignal()}
}

// Release is for whoever finds the disk full. Appends are refused until the space has been claimed again.
func (r *Reserve) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.full.Store(true)
	_ = r.fs.Remove(reserveFile) // the write that needs the space reports its lack
	r.changed.raise()
}

// claim sets that much aside, if half as much again is left for appends.
func (r *Reserve) claim(bytes int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.allocate(bytes, bytes/2)
	if err == nil {
		r.held.Store(bytes)
		r.full.Store(false)
	}
	return err == nil
}

// adjust changes how much is set aside, unless it has been released. It reports false if there is no room for that.
func (r *Reserve) adjust(bytes int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.full.Load() || bytes == r.held.Load() {
		return true
	}
	err := r.allocate(bytes, 0)
	if err == nil {
		r.held.Store(bytes)
	}
	return !errors.Is(err, ErrFull) && !disk.IsFull(err)
}

func (r *Reserve) allocate(bytes, spare int64) error {
	f, err := r.fs.Create(reserveFile)
	if err != nil {
		return err
	}
	defer f.Close()
	held, heldErr := f.Allocated()
	_, free, spaceErr := r.fs.Space()
	if err := errors.Join(heldErr, spaceErr); err != nil {
		return err
	}
	if free-spare <= bytes-held {
		return ErrFull
	}
	// A user's quota does not show in the volume's free space. Only taking the room proves that it is there.
	if r.full.Load() {
		if err := resize(f, bytes+spare); err != nil {
			return err
		}
	}
	return resize(f, bytes)
}

// resize leaves a file with that size and no holes, or else no larger than it was. It need not be durable: a start
// claims it anew.
func resize(f disk.File, size int64) error {
	was, err := f.Size()
	if err != nil {
		return err
	}
	if was > size {
		if err := f.Truncate(size); err != nil {
			return err
		}
		was = size
	}
	held, err := f.Allocated()
	if err != nil || held == size {
		return err
	}
	var from int64
	if held == was {
		from = was
	}
	if err := f.Allocate(from, size); err != nil {
		return errors.Join(err, f.Truncate(was))
	}
	return nil
}

// reserveTarget returns how much should be held back now.
func (s *Store) reserveTarget() int64 {
	closed, current := s.journal.Files()
	data := s.Usage().Bytes + int64(current.End.Byte())
	for i := range closed {
		data += int64(closed[i].End.Byte())
	}
	return s.sizes.reserveFor(data)
}

// roomForPacks returns how much may be written to packs.
func (s *Store) roomForPacks() (int64, error) {
	_, free, err := s.fs.Space()
	return free - min(s.sizes.margin, s.reserve.held.Load()/4), err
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

// watchSpace keeps the reserve in step with the data, and lets appends resume when space returns.
func (s *Store) watchSpace() {
	for {
		select {
		case <-s.maintaining.Done():
			return
		case <-s.reserve.changed:
		}
		if !s.reserve.adjust(s.reserveTarget()) {
			s.reserve.Release()
		}
		if !s.Full() {
			continue
		}
		s.logger.Error("refusing writes", "directory", s.fs.Path("."), "error", ErrFull)
		s.reviewBacklog()
		s.checkpointSoon.raise() // for the deletions that wait for one
		s.repackNow.raise()
		for clock.Sleep(s.maintaining, spaceCheckInterval) {
			if s.reserve.claim(s.reserveTarget()) {
				s.logger.Info("the disk has room again; taking writes")
				s.reviewBacklog()
				break
			}
		}
	}
}
