// Package disk is the seam between the broker and its file system. OS is the
// real one; package disktest has one that forgets whatever was not synced.
//
// Names are slash-separated and relative to the data directory, which is ".".
package disk

import (
	"errors"
	"io"
	"syscall"
)

// FS is a data directory. Nothing written through it is durable until synced:
// a file's bytes by File.Sync, and a creation, rename or removal by a sync of
// the folder that holds the name. A sync is an fsync, or an fdatasync where that is enough.
type FS interface {
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// Create opens a file for reading and writing, and makes it empty if it does not exist.
	Create(name string) (File, error)
	// MkdirAll makes a folder and its missing parents.
	MkdirAll(dir string) error
	// List returns the names in a folder, in no order.
	List(dir string) ([]string, error)
	// Rename moves a file or a folder, replacing a file that has the new name. After a move to another folder, sync
	// that one first: until both are synced, a power loss may leave both names.
	Rename(from, to string) error
	// Remove deletes a file, or a folder with all that it holds. A missing name is no error.
	Remove(name string) error
	// Sync makes the named files and folders durable. It passes over names that no longer exist.
	Sync(names ...string) error
	// OpenTable opens a table, and creates it durably if it does not exist.
	// It returns a *RollbackError for one that has lost an update which it confirmed.
	OpenTable(name string) (Table, error)
	// Space returns the size of the volume, and how much of it is free.
	Space() (totalBytes, freeBytes int64, err error)
	// Path returns the name as an operator would type it.
	Path(name string) string
}

// File is an open file. All access names its position, so one handle serves many goroutines.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Allocate gives space to the bytes between two positions, so that writing them cannot run out of it. It grows the
	// file with zeros and fills its holes. Nobody may write those bytes meanwhile.
	Allocate(from, to int64) error
	// Allocated returns how many of the file's bytes have space. It is less than Size if the file has holes.
	Allocated() (int64, error)
	// Sync makes the file's bytes and size durable. After a failure their state
	// is unknown, and a second call may succeed without having written them.
	Sync() error
	// StartSync has the system begin to write a range to the disk, so that a later Sync finds less to do. StartRead has
	// it begin to read one. Both are hints: they promise nothing, and leave errors to Sync and ReadAt.
	StartSync(position, length int64)
	StartRead(position, length int64)
}

// Table is a sorted map of byte strings with atomic, durable updates.
type Table interface {
	View(read func(Reader) error) error
	// Update commits all of write's changes and syncs them, or commits none.
	// After an error for which IsFull holds, it is safe to try again.
	Update(write func(Writer) error) error
	io.Closer
}

// Reader sees one version of a table. The slices that it hands out last until its transaction ends.
type Reader interface {
	// Get returns nil for a missing key.
	Get(key []byte) []byte
	// Scan visits the keys that start with prefix, in order, until visit fails. Visit must not write.
	Scan(prefix []byte, visit func(key, value []byte) error) error
	// ScanFrom is Scan without the keys below from, which starts with prefix.
	ScanFrom(prefix, from []byte, visit func(key, value []byte) error) error
}

// Writer changes a table. It keeps the slices that it is given until its transaction ends.
type Writer interface {
	Reader
	Put(key, value []byte) error
	Delete(key []byte) error
	DeletePrefix(prefix []byte) error
}

// IsOutOfDescriptors reports whether err means that the process or the system may open no more files for now.
func IsOutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// IsFull reports whether err means that the volume or the user's quota has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
