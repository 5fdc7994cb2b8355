package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const canSyncVolume = true

func syncVolume(dir *os.File) error { return call("syncfs", dir, unix.Syncfs) }

// Sync leaves out the modification time, which would cost a journal commit of the file system's own.
func (f osFile) Sync() error { return call("fdatasync", f.File, unix.Fdatasync) }

func (f osFile) Allocate(size int64) error {
	err := call("fallocate", f.File, func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.writeZeros(size)
	}
	return err
}

func call(op string, f *os.File, syscall func(fd int) error) error {
	for {
		switch err := syscall(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}
