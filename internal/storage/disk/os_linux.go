package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func volumeSyncReportsErrors() bool {
	var system unix.Utsname
	return unix.Uname(&system) == nil && syncfsReportsErrors(unix.ByteSliceToString(system.Release[:]))
}

// syncfsReportsErrors takes the kernel's release. Before 5.8, syncfs succeeds although a write has failed.
func syncfsReportsErrors(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major > 5 || major == 5 && minor >= 8)
}

func syncfs(dir *os.File) error { return call("syncfs", dir, unix.Syncfs) }

// blockUnit is what statfs counts in. Bsize is only the best size for a write, which NFS and FUSE make far larger.
func blockUnit(stat *unix.Statfs_t) uint64 { return uint64(cmp.Or(stat.Frsize, stat.Bsize)) }

// Sync leaves out the modification time, which would cost a journal commit of the file system's own.
func (f osFile) Sync() error { return call("fdatasync", f.File, unix.Fdatasync) }

func (f osFile) Allocate(from, to int64) error {
	err := call("fallocate", f.File, func(fd int) error { return unix.Fallocate(fd, 0, from, to-from) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.allocateByWriting(from, to)
	}
	return err
}

// StartSync does not wait, and so does not take a write error away from the Sync that follows.
func (f osFile) StartSync(position, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), position, length, unix.SYNC_FILE_RANGE_WRITE)
}

// StartRead asks in steps, since the system cuts one request down to the device's read-ahead.
func (f osFile) StartRead(position, length int64) {
	const stepBytes = 128 << 10
	for end := position + length; position < end; position += stepBytes {
		_ = unix.Fadvise(int(f.Fd()), position, min(stepBytes, end-position), unix.FADV_WILLNEED)
	}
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
