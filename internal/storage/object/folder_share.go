package object

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync/atomic"
	"time"
)

const (
	draftsFolder = ".drafts"
	// A draft that nobody has written to for this long is a crash's. Were its writer alive, its Put would only fail.
	draftLife = 10 * time.Minute

	// maxCalls bounds the threads that a share which hangs can hold.
	maxCalls = 128
)

// share is a folder that may be on another machine, and so may hang or be unmounted.
type share struct {
	root  string
	stall time.Duration
	calls chan struct{}

	// An unmounted share may leave an empty folder. That is told by its lack of the drafts' folder, once it had one.
	hadDrafts atomic.Bool
	sweptAt   atomic.Int64 // in Unix seconds
}

// do runs a short job on the folder. After an error the job may still be running.
func (s *share) do(ctx context.Context, job func(*os.Root) error) error {
	return s.within(ctx, s.stall, job)
}

func (s *share) within(ctx context.Context, patience time.Duration, job func(*os.Root) error) error {
	return s.wait(ctx, patience, func() error {
		root, err := os.OpenRoot(s.root)
		if err != nil {
			if info, statErr := os.Stat(s.root); isAbsent(statErr) || statErr == nil && !info.IsDir() {
				return refusef("the folder %s of remote.storage.url does not exist; mount or create it", s.root)
			}
			return err
		}
		defer root.Close()
		if err := s.checkMounted(root); err != nil {
			return err
		}
		return job(root)
	})
}

func (s *share) checkMounted(root *os.Root) error {
	had := s.hadDrafts.Load() // before the look, since a Put may make the folder meanwhile
	_, err := root.Stat(draftsFolder)
	switch {
	case err == nil:
		s.hadDrafts.Store(true)
	case !isAbsent(err):
		return err
	case had:
		return refusef("the folder %s of remote.storage.url has lost what it held; mount it again", s.root)
	}
	return nil
}

// wait runs calls that nothing can interrupt, and leaves them behind if they take too long.
func (s *share) wait(ctx context.Context, patience time.Duration, calls func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	limit := time.NewTimer(patience)
	defer limit.Stop()
	seat, done := s.calls, make(chan error, 1)
	for {
		select {
		case seat <- struct{}{}:
			seat = nil
			go func() {
				defer func() { <-s.calls }()
				done <- calls()
			}()
		case err := <-done:
			return err
		case <-limit.C:
			return fmt.Errorf("the file system has not answered in %v", patience)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// discard closes a file that was only read. If the share has no room for that call, the garbage collector makes it.
func (s *share) discard(file *os.File) {
	select {
	case s.calls <- struct{}{}:
		go func() {
			file.Close()
			<-s.calls
		}()
	default:
	}
}

func (s *share) prepareDrafts(root *os.Root) error {
	if err := root.Mkdir(draftsFolder, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	s.hadDrafts.Store(true)
	s.sweepDrafts(root)
	return nil
}

// sweepDrafts removes, now and then, the drafts that crashes have left. What it cannot remove waits for the next time.
func (s *share) sweepDrafts(root *os.Root) {
	last, now := s.sweptAt.Load(), time.Now()
	if now.Sub(time.Unix(last, 0)) < draftLife || !s.sweptAt.CompareAndSwap(last, now.Unix()) {
		return
	}
	drafts, _ := fs.ReadDir(root.FS(), draftsFolder)
	for _, draft := range drafts {
		if info, err := draft.Info(); err == nil && now.Sub(info.ModTime()) > draftLife {
			_ = root.Remove(path.Join(draftsFolder, draft.Name()))
		}
	}
}

// sharedFile reads a file of a share.
type sharedFile struct {
	ctx      context.Context
	share    *share
	file     *os.File
	position int64
}

// Read goes through a chunk of its own, which a read that is left behind may fill at any time.
func (f *sharedFile) Read(p []byte) (int, error) {
	chunk := chunks.Get().(*[chunkBytes]byte)
	into, position := chunk[:min(len(p), chunkBytes)], f.position
	var n int
	var readErr error
	err := f.share.wait(f.ctx, f.share.stall, func() error {
		n, readErr = f.file.ReadAt(into, position)
		return nil
	})
	if err != nil {
		return 0, err
	}
	defer chunks.Put(chunk)
	f.position += int64(n)
	return copy(p, into[:n]), readErr
}

func (f *sharedFile) Close() error {
	f.share.discard(f.file)
	return nil
}
