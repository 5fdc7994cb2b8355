package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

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
	// A sync that cannot do without a descriptor waits this long for one, since its failure stops the node.
	descriptorPatience, descriptorRetry = 5 * time.Minute, 50 * time.Millisecond

	// statBlockBytes is the unit in which stat counts a file's space.
	statBlockBytes = 512
)

// OS is a data directory on the machine's file system.
type OS struct {
	root string
	// dir stays open because a volume sync reports the write errors that happened since its handle was opened.
	dir *os.File
	// canSyncVolume means that the system has such a sync, and that it reports write errors.
	canSyncVolume bool

	volumeMu  sync.Mutex // lets one volume sync run at a time, and guards volumeErr
	volumeErr error      // the system reports each error once, and it may concern another caller's files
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
	return &OS{root: root, dir: dir, canSyncVolume: volumeSyncReportsErrors()}, nil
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
	if len(names) >= volumeSyncNames && d.canSyncVolume {
		return d.syncVolume()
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
	if IsOutOfDescriptors(err) && d.canSyncVolume {
		return d.syncVolume()
	}
	for began := time.Now(); IsOutOfDescriptors(err) && time.Since(began) < descriptorPatience; {
		time.Sleep(descriptorRetry)
		f, err = os.Open(d.Path(name))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

func (d *OS) syncVolume() error {
	d.volumeMu.Lock()
	defer d.volumeMu.Unlock()
	if d.volumeErr == nil {
		d.volumeErr = syncfs(d.dir)
	}
	return d.volumeErr
}

// Space implements FS.
func (d *OS) Space() (totalBytes, freeBytes int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(d.root, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: d.root, Err: err}
	}
	totalBytes, freeBytes = spaceOf(&stat)
	return totalBytes, freeBytes, nil
}

func spaceOf(stat *unix.Statfs_t) (totalBytes, freeBytes int64) {
	unit := blockUnit(stat)
	return int64(stat.Blocks * unit), int64(stat.Bavail * unit)
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Allocated() (int64, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &stat); err != nil {
		return 0, &fs.PathError{Op: "fstat", Path: f.Name(), Err: err}
	}
	return min(stat.Size, stat.Blocks*statBlockBytes), nil
}

// allocateByWriting is Allocate for a file system that cannot reserve space. It writes what the file holds over itself.
func (f osFile) allocateByWriting(from, to int64) error {
	buffer := make([]byte, 1<<20)
	for at := from; at < to; at += int64(len(buffer)) {
		chunk := buffer[:min(int64(len(buffer)), to-at)]
		n, err := f.ReadAt(chunk, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		clear(chunk[n:])
		if _, err := f.WriteAt(chunk, at); err != nil {
			return err
		}
	}
	return nil
}
