package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sync"

	"github.com/partita-log/partita/internal/base/invariant"
)

// Cache keeps a bounded number of files open, and is how logs reach theirs.
//
// A handle is pinned only for the length of one call, and no caller holds two,
// so waiting for a free slot cannot deadlock. The victim is chosen at random:
// producers visit partitions in a cycle, on which LRU would never hit.
type Cache struct {
	fs       FS
	capacity int
	onError  func(error) // may be nil

	// mu guards the fields below, and the pins and listed of each file. It is never held across a system call, and
	// no other lock is taken under it.
	mu       sync.Mutex
	unpinned sync.Cond // signalled when a slot may have come free
	files    map[string]*cachedFile
	open     int    // descriptors in use, counting those being opened and those no longer in files
	removals uint64 // lets an open notice that it may have raced with a removal
}

// cachedFile is closed by whoever leaves it neither listed nor pinned.
type cachedFile struct {
	File
	pins   int  // the calls that are using it
	listed bool // it is in the cache's files; once it has left, it never returns
}

// close is for a file that is neither listed nor pinned. It leaves a Shortcut little to keep alive.
func (f *cachedFile) close() {
	_ = f.Close() // a write error shows in the sync that follows every write
	f.File = nil
}

// NewCache returns a cache of at most capacity open files.
func NewCache(fsys FS, capacity int) *Cache {
	c := &Cache{fs: fsys, capacity: max(capacity, 1), files: map[string]*cachedFile{}}
	c.unpinned.L = &c.mu
	return c
}

// OnWriteError has note told of each creation, write, truncation or removal that fails. It must precede all use of c.
func (c *Cache) OnWriteError(note func(error)) { c.onError = note }

// noted returns its argument.
func (c *Cache) noted(err error) error {
	if err != nil && c.onError != nil {
		c.onError(err)
	}
	return err
}

// FS returns the file system under the cache. Files must be removed through the cache.
func (c *Cache) FS() FS { return c.fs }

// Use calls do with an existing file. Do must not wait for anything but the disk, nor use the cache.
func (c *Cache) Use(name string, do func(File) error) error {
	f, err := c.pin(nil, name, false)
	if err != nil {
		return err
	}
	defer c.unpin(f)
	return do(f.File)
}

// ReadAt fills p, or fails. A file that ends too early gives io.ErrUnexpectedEOF.
func (c *Cache) ReadAt(name string, p []byte, position int64) error {
	return c.Use(name, func(f File) error {
		_, err := f.ReadAt(p, position)
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("read %s: %w", c.fs.Path(name), io.ErrUnexpectedEOF)
		}
		return err
	})
}

// WriteAt writes p. Only a write at position 0 creates a missing file and its
// folder: a file that vanished later must not come back with a hole in it.
func (c *Cache) WriteAt(name string, p []byte, position int64) error {
	return c.WriteWith(new(Shortcut), name, p, position)
}

// Shortcut remembers where a cache has one file.
// With thousands of files, a lookup by name misses the CPU's caches three times.
// It pins nothing, and the zero value is ready.
type Shortcut struct{ file *cachedFile }

// WriteWith is WriteAt for a file that is written again and again, always with the same shortcut
// and one call at a time.
func (c *Cache) WriteWith(to *Shortcut, name string, p []byte, position int64) error {
	f, err := c.pin(to.file, name, position == 0)
	to.file = f
	if err != nil {
		return c.noted(err)
	}
	defer c.unpin(f)
	_, err = f.WriteAt(p, position)
	return c.noted(err)
}

// Sync makes an existing file durable, even if there is no descriptor to open it with.
func (c *Cache) Sync(name string) error {
	err := c.Use(name, File.Sync)
	if IsOutOfDescriptors(err) {
		return c.fs.Sync(name)
	}
	return err
}

// Size returns a file's length.
func (c *Cache) Size(name string) (size int64, err error) {
	err = c.Use(name, func(f File) error {
		size, err = f.Size()
		return err
	})
	return size, err
}

// Truncate sets a file's length.
func (c *Cache) Truncate(name string, size int64) error {
	return c.noted(c.Use(name, func(f File) error { return f.Truncate(size) }))
}

// Remove deletes files, or folders of files, and closes their handles so that the space is freed.
func (c *Cache) Remove(names ...string) error {
	if len(names) == 0 {
		return nil
	}
	var err error
	removed := make(map[string]bool, len(names))
	for _, name := range names {
		removed[name] = true
		err = errors.Join(err, c.fs.Remove(name))
	}
	c.forget(func(name string) bool { return removed[name] || removed[path.Dir(name)] })
	return c.noted(err)
}

// Close closes every handle. One that is in use closes when its call returns.
func (c *Cache) Close() { c.forget(func(string) bool { return true }) }

func (c *Cache) forget(matches func(name string) bool) {
	var idle []*cachedFile
	c.mu.Lock()
	c.removals++
	for name, f := range c.files {
		if matches(name) {
			delete(c.files, name)
			f.listed = false
			if f.pins == 0 {
				idle = append(idle, f)
			}
		}
	}
	c.mu.Unlock()
	for _, f := range idle {
		c.discard(f)
	}
}

// pin takes what the name was last found to be, or nil.
func (c *Cache) pin(known *cachedFile, name string, create bool) (*cachedFile, error) {
	c.mu.Lock()
	if known == nil || !known.listed {
		known = c.files[name]
	}
	if known != nil {
		known.pins++
		c.mu.Unlock()
		return known, nil
	}
	victim := c.takeSlot()
	removals := c.removals
	c.mu.Unlock()

	if victim != nil {
		victim.close()
	}
	file, err := c.openFile(name, create)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.open--
		c.unpinned.Signal()
		return nil, err
	}
	f := &cachedFile{File: file, pins: 1}
	// A handle that lost a race with another open, or may be of a removed file, serves this call alone.
	if c.files[name] == nil && c.removals == removals {
		c.files[name] = f
		f.listed = true
	}
	return f, nil
}

// takeSlot claims a descriptor, and returns the file that must be closed to free it, if any.
// The caller holds c.mu, which it gives up while every file is pinned.
func (c *Cache) takeSlot() *cachedFile {
	for c.open >= c.capacity {
		for name, f := range c.files {
			if f.pins == 0 {
				delete(c.files, name)
				f.listed = false
				return f
			}
		}
		c.unpinned.Wait()
	}
	c.open++
	return nil
}

func (c *Cache) openFile(name string, create bool) (File, error) {
	if !create {
		return c.fs.Open(name)
	}
	return CreateInFolder(c.fs, name)
}

func (c *Cache) unpin(f *cachedFile) {
	c.mu.Lock()
	f.pins--
	if invariant.Enabled && f.pins < 0 {
		invariant.Violated("a cached file has %d pins", f.pins)
	}
	idle, listed := f.pins == 0, f.listed
	c.mu.Unlock()
	switch {
	case idle && listed:
		c.unpinned.Signal()
	case idle:
		c.discard(f)
	}
}

func (c *Cache) discard(f *cachedFile) {
	f.close()
	c.mu.Lock()
	c.open--
	if invariant.Enabled && c.open < len(c.files) {
		invariant.Violated("the cache lists %d files, but counts %d descriptors", len(c.files), c.open)
	}
	c.mu.Unlock()
	c.unpinned.Signal()
}

// CreateInFolder is FS.Create that also makes the file's folder.
func CreateInFolder(fsys FS, name string) (File, error) {
	f, err := fsys.Create(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	if err := fsys.MkdirAll(path.Dir(name)); err != nil {
		return nil, err
	}
	return fsys.Create(name)
}
