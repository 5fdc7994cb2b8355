package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	fileMode = 0o640
	dirMode  = 0o750

	// SyncDescriptors is how many files one call of Sync has open at most.
	SyncDescriptors = 16
	// From this many names on, one sync of the whole volume is cheaper than one for each.
	volumeSyncNames = 256
)

// OS is a data directory on the machine's file system.
type OS struct {
	root string
	// dir stays open because a volume sync reports the write errors that happened since its handle was opened.
	dir *os.File
}

// OpenOS opens an existing directory.
func OpenOS(path string) (*OS, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(root)
	if err != nil {
		return nil, err
	}
	return &OS{root: root, dir: dir}, nil
}

// Close releases the directory. Files that were opened through it stay open.
func (d *OS) Close() error { return d.dir.Close() }

// Path implements FS.
func (d *OS) Path(name string) string { return filepath.Join(d.root, name) }

// Open implements FS.
func (d *OS) Open(name string) (File, error) { return d.open(name, 0) }

// Create implements FS.
func (d *OS) Create(name string) (File, error) { return d.open(name, os.O_CREATE) }

func (d *OS) open(name string, flag int) (File, error) {
	f, err := os.OpenFile(d.Path(name), os.O_RDWR|flag, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// MkdirAll implements FS.
func (d *OS) MkdirAll(dir string) error { return os.MkdirAll(d.Path(dir), dirMode) }

// List implements FS.
func (d *OS) List(dir string) ([]string, error) {
	f, err := os.Open(d.Path(dir))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

// Rename implements FS.
func (d *OS) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }

// Remove implements FS.
func (d *OS) Remove(name string) error { return os.RemoveAll(d.Path(name)) }

// Sync implements FS.
func (d *OS) Sync(names ...string) error {
	if len(names) == 1 {
		return d.syncOne(names[0])
	}
	if len(names) >= volumeSyncNames && canSyncVolume {
		return syncVolume(d.dir)
	}
	var group errgroup.Group
	group.SetLimit(SyncDescriptors)
	for _, name := range names {
		group.Go(func() error { return d.syncOne(name) })
	}
	return group.Wait()
}

func (d *OS) syncOne(name string) error {
	f, err := os.Open(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// Space implements FS.
func (d *OS) Space() (totalBytes, freeBytes int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(d.root, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: d.root, Err: err}
	}
	block := uint64(stat.Bsize)
	return int64(stat.Blocks * block), int64(stat.Bavail * block), nil
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Descriptor returns the operating system's handle of f, for sendfile, if it has one.
func Descriptor(f File) (int, bool) {
	if file, ok := f.(osFile); ok {
		return int(file.Fd()), true
	}
	return 0, false
}

// writeZeros is Allocate for a file system that cannot reserve space.
func (f osFile) writeZeros(size int64) error {
	at, err := f.Size()
	zeros := make([]byte, 1<<20)
	for ; err == nil && at < size; at += int64(len(zeros)) {
		_, err = f.WriteAt(zeros[:min(int64(len(zeros)), size-at)], at)
	}
	return err
}
