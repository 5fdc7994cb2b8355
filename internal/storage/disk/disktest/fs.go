// Package disktest is an in-memory disk.FS that behaves as badly as a real one
// may: it runs out of space, fails a sync, stops at any operation, and after a
// power loss keeps only a random part of what was not synced.
package disktest

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/partita-log/partita/internal/storage/disk"
)

// ErrStopped is what every operation returns once the process that uses the file system has "died".
var ErrStopped = errors.New("the machine has stopped")

// FS implements disk.FS. It is safe for concurrent use.
type FS struct {
	mu        sync.Mutex
	root      *node
	capacity  int64
	stopped   bool
	countdown int // changes left before the stop; 0 is never
	failSync  bool
	openFiles int
	intercept func(op, name string) error // may be nil
}

// node is a file, a folder or a table.
type node struct {
	entries, syncedEntries map[string]*node // a folder's
	movedOut               []string         // to other folders since its sync; a power loss never takes both names

	data       []byte // a file's
	syncedSize int64
	undo       map[int64][]byte // the synced content of each sector that has changed since
	// Likewise for those that a failed sync gave up on; no sync writes them until they change again.
	dropped map[int64][]byte

	rows map[string][]byte // a table's; replaced, never changed
}

func newFolder() *node { return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}} }

// New returns an empty file system of unlimited size.
func New() *FS { return &FS{root: newFolder(), capacity: math.MaxInt64} }

// StopAfter makes the nth change from now, and every operation after it, fail with ErrStopped.
func (m *FS) StopAfter(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countdown = n
}

// Stopped reports whether operations fail with ErrStopped.
func (m *FS) Stopped() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stopped
}

// FailNextSync makes one sync fail with EIO. As on Linux, the bytes that it
// should have written stay readable, and a later sync succeeds without them.
func (m *FS) FailNextSync() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failSync = true
}

// Intercept has before called ahead of each change, which it may delay or fail. Nil ends that.
// The ops are create, mkdir, write, truncate, allocate, rename, remove and sync, and a table's open and update.
func (m *FS) Intercept(before func(op, name string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intercept = before
}

// SetFree resizes the volume so that this many bytes are free. A negative number lifts the limit.
func (m *FS) SetFree(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = m.root.usedBytes() + bytes
	if bytes < 0 {
		m.capacity = math.MaxInt64
	}
}

// OpenFiles returns the number of handles that have not been closed.
func (m *FS) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.openFiles
}

func (n *node) usedBytes() int64 {
	used := int64(len(n.data)) + rowBytes(n.rows)
	for _, child := range n.entries {
		used += child.usedBytes()
	}
	return used
}

func (m *FS) freeBytes() int64 {
	if m.capacity == math.MaxInt64 {
		return m.capacity
	}
	return max(m.capacity-m.root.usedBytes(), 0)
}

// read runs an operation that changes nothing.
func (m *FS) read(op, name string, do func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := ErrStopped
	if !m.stopped {
		err = do()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// change runs an operation that counts towards StopAfter.
func (m *FS) change(op, name string, do func() error) error {
	m.mu.Lock()
	before := m.intercept
	m.mu.Unlock()
	if before != nil {
		if err := before(op, name); err != nil {
			return &fs.PathError{Op: op, Path: name, Err: err}
		}
	}
	return m.read(op, name, func() error {
		m.countdown--
		if m.countdown == 0 {
			m.stopped = true
			return ErrStopped
		}
		return do()
	})
}

func (m *FS) find(name string) *node {
	n := m.root
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if n != nil && part != "." {
			n = n.entries[part]
		}
	}
	return n
}

func (m *FS) folder(name string) (*node, error) {
	if n := m.find(name); n != nil && n.entries != nil {
		return n, nil
	}
	return nil, fs.ErrNotExist
}

// findOrAdd returns the node of that name, which is fresh if there was none.
func (m *FS) findOrAdd(name string, fresh *node) (*node, error) {
	if n := m.find(name); n != nil {
		return n, nil
	}
	parent, err := m.folder(path.Dir(name))
	if err != nil {
		return nil, err
	}
	parent.entries[path.Base(name)] = fresh
	return fresh, nil
}

// Open implements disk.FS.
func (m *FS) Open(name string) (f disk.File, err error) {
	err = m.read("open", name, func() error {
		n := m.find(name)
		if n == nil {
			return fs.ErrNotExist
		}
		f = m.handle(name, n)
		return nil
	})
	return f, err
}

// Create implements disk.FS.
func (m *FS) Create(name string) (f disk.File, err error) {
	err = m.change("create", name, func() error {
		n, err := m.findOrAdd(name, &node{})
		if err == nil {
			f = m.handle(name, n)
		}
		return err
	})
	return f, err
}

// MkdirAll implements disk.FS.
func (m *FS) MkdirAll(dir string) error {
	if parent := path.Dir(dir); parent != "." {
		if err := m.MkdirAll(parent); err != nil {
			return err
		}
	}
	return m.change("mkdir", dir, func() error {
		_, err := m.findOrAdd(dir, newFolder())
		return err
	})
}

// List implements disk.FS.
func (m *FS) List(dir string) (names []string, err error) {
	err = m.read("list", dir, func() error {
		n, err := m.folder(dir)
		if err == nil {
			names = slices.Sorted(maps.Keys(n.entries))
		}
		return err
	})
	return names, err
}

// Rename implements disk.FS.
func (m *FS) Rename(from, to string) error {
	return m.change("rename", from, func() error {
		n := m.find(from)
		if n == nil {
			return fs.ErrNotExist
		}
		source := m.find(path.Dir(from))
		target, err := m.folder(path.Dir(to))
		if err != nil {
			return err
		}
		if source != target {
			source.movedOut = append(source.movedOut, path.Base(from))
		}
		delete(source.entries, path.Base(from))
		target.entries[path.Base(to)] = n
		return nil
	})
}

// Remove implements disk.FS.
func (m *FS) Remove(name string) error {
	return m.change("remove", name, func() error {
		if parent := m.find(path.Dir(name)); parent != nil {
			delete(parent.entries, path.Base(name))
		}
		return nil
	})
}

// Sync implements disk.FS.
func (m *FS) Sync(names ...string) error {
	for _, name := range names {
		if err := m.change("sync", name, func() error { return m.sync(m.find(name)) }); err != nil {
			return err
		}
	}
	return nil
}

func (m *FS) sync(n *node) error {
	if m.failSync {
		m.failSync = false
		if n != nil && len(n.undo) > 0 {
			maps.Copy(n.undo, n.dropped)
			n.dropped, n.undo = n.undo, nil
		}
		return syscall.EIO
	}
	if n != nil {
		n.syncedEntries, n.syncedSize, n.undo = maps.Clone(n.entries), int64(len(n.data)), nil
		n.movedOut = nil
	}
	return nil
}

// Space implements disk.FS.
func (m *FS) Space() (totalBytes, freeBytes int64, err error) {
	err = m.read("statfs", ".", func() error {
		totalBytes, freeBytes = m.capacity, m.freeBytes()
		return nil
	})
	return totalBytes, freeBytes, err
}

// Path implements disk.FS.
func (m *FS) Path(name string) string { return name }
