// Package datadir opens a node's data directory: it creates the directory if
// need be, locks it against other processes, and reads or gives it its identity.
//
// A directory that is not Partita's is refused before anything is written to it.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	lockName = "partita.lock"

	dirMode  = 0o750
	fileMode = 0o640
)

// Dir is a data directory that this process has to itself.
type Dir struct {
	Identity
	FS disk.FS

	held []io.Closer // the file system and the lock
}

// Founder writes what a new data directory must hold before it counts as one.
// If a first start is cut short, the next calls it again with another Raft id.
type Founder func(files disk.FS, raftID uint64) error

// Open opens the data directory of a node. An empty or missing one is set up through found.
func Open(path string, node kafka.NodeID, found Founder) (*Dir, error) {
	dir, err := open(path, node, found)
	switch {
	case err == nil:
		return dir, nil
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		err = fmt.Errorf("%w; let this user write there, or choose another with --data", err)
	case errors.Is(err, syscall.ENOTDIR):
		err = errors.New("a file stands where a folder is needed; choose another with --data")
	case disk.IsFull(err):
		err = errors.New("its disk is full; free some space, or choose another with --data")
	}
	return nil, fmt.Errorf("cannot use the data directory %q: %w", path, err)
}

func open(path string, node kafka.NodeID, found Founder) (_ *Dir, err error) {
	if err := makeDurably(path); err != nil {
		return nil, err
	}
	files, err := disk.OpenOS(path)
	if err != nil {
		return nil, err
	}
	dir := &Dir{FS: files, held: []io.Closer{files}}
	defer func() {
		if err != nil {
			_ = dir.Close() // nothing is open for writing, and err says what matters
		}
	}()
	if _, err := inspect(files); err != nil { // before the lock file is made
		return nil, err
	}
	locked, err := lock(files.Path(lockName), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	dir.held = append(dir.held, locked)
	dir.Identity, err = identify(files, node, found)
	if err != nil {
		return nil, err
	}
	return dir, nil
}

// OpenFS is Open for a file system that the caller has to itself, such as a simulated one.
func OpenFS(files disk.FS, node kafka.NodeID, found Founder) (*Dir, error) {
	id, err := identify(files, node, found)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	return &Dir{Identity: id, FS: files}, nil
}

// MendTables undoes the damage that a mendable disk.RollbackError names, and returns the files that it has changed.
// It must come before any table is opened.
func (d *Dir) MendTables() ([]string, error) {
	files, isOS := d.FS.(*disk.OS)
	if !isOS {
		return nil, nil // only a real table has meta pages
	}
	return files.MendTables()
}

// Close releases the directory. Every file in it must be closed first.
func (d *Dir) Close() (err error) {
	for _, held := range d.held {
		err = errors.Join(err, held.Close())
	}
	return err
}

// makeDurably makes a folder and its missing parents, syncing each name that it adds.
func makeDurably(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return syscall.ENOTDIR
	}
	parentPath := filepath.Dir(filepath.Clean(path))
	if !errors.Is(err, fs.ErrNotExist) || parentPath == path {
		return err
	}
	if err := makeDurably(parentPath); err != nil {
		return err
	}
	if err := os.MkdirAll(path, dirMode); err != nil {
		return err
	}
	parent, err := os.Open(parentPath)
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// lock takes a lock that the system releases when the process ends, however it ends.
func lock(path string, access int) (*os.File, error) {
	file, err := os.OpenFile(path, access|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close() // never written
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.New(
			"it is locked by another running Partita; stop that one, or choose another directory with --data")
	}
	return nil, fmt.Errorf("lock %s: %w", lockName, err)
}
