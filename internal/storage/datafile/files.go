package datafile

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/partita-log/partita/internal/storage/disk"
)

// Files keeps a bounded number of data files open for reading. A read of one that is open takes no lock.
type Files struct {
	fs     disk.FS
	open   sync.Map      // ID to *handle
	slots  chan struct{} // one element for each descriptor
	openMu sync.Mutex    // held to add to open, or take from it
}

// handle is closed by its last user. Being in Files.open counts as a use.
type handle struct {
	disk.File
	users atomic.Int32
}

// NewFiles returns a Files that uses at most that many descriptors.
func NewFiles(fsys disk.FS, descriptors int) *Files {
	return &Files{fs: fsys, slots: make(chan struct{}, max(descriptors, 1))}
}

// Path returns a file's name as an operator would type it.
func (f *Files) Path(id ID) string { return f.fs.Path(id.Name()) }

// use calls do with an open file. Nobody uses two at once, so waiting for a descriptor cannot deadlock.
func (f *Files) use(id ID, do func(disk.File) error) error {
	h := f.find(id)
	if h == nil {
		var err error
		h, err = f.add(id)
		if err != nil {
			return err
		}
	}
	defer f.release(h)
	return do(h.File)
}

func (f *Files) find(id ID) *handle {
	found, ok := f.open.Load(id)
	if !ok {
		return nil
	}
	h := found.(*handle)
	for users := h.users.Load(); users > 0; users = h.users.Load() {
		if h.users.CompareAndSwap(users, users+1) {
			return h
		}
	}
	return nil
}

func (f *Files) add(id ID) (*handle, error) {
	f.openMu.Lock()
	defer f.openMu.Unlock()
	if h := f.find(id); h != nil {
		return h, nil
	}
	if len(f.slots) == cap(f.slots) {
		// Any victim will do: consumers visit files in a cycle, on which LRU would never hit.
		for victim := range f.open.Range {
			f.forget(victim.(ID))
			break
		}
	}
	f.slots <- struct{}{}
	file, err := f.fs.Open(id.Name())
	if err != nil {
		<-f.slots
		return nil, err
	}
	h := &handle{File: file}
	h.users.Store(2)
	f.open.Store(id, h)
	return h, nil
}

func (f *Files) release(h *handle) {
	if h.users.Add(-1) == 0 {
		_ = h.Close() // nothing was written through it
		<-f.slots
	}
}

// forget has a file closed once no read uses it. The caller holds openMu.
func (f *Files) forget(id ID) {
	if h, ok := f.open.LoadAndDelete(id); ok {
		f.release(h.(*handle))
	}
}

// Remove deletes files, and closes them so that their space is freed.
func (f *Files) Remove(ids ...ID) (err error) {
	for _, id := range ids {
		err = errors.Join(err, f.fs.Remove(id.Name()))
		f.Reopen(id)
	}
	return err
}

// Reopen makes the next read of a file open it anew, and so see one that has been put in its place.
func (f *Files) Reopen(id ID) {
	f.openMu.Lock()
	defer f.openMu.Unlock()
	f.forget(id)
}

// Close closes every file. One that is being read closes when that read returns.
func (f *Files) Close() {
	for id := range f.open.Range {
		f.Reopen(id.(ID))
	}
}

// Directory lists the extents of a finished file.
func (f *Files) Directory(id ID) (listings []Listing, err error) {
	err = f.use(id, func(file disk.File) error {
		size, err := file.Size()
		if err == nil {
			listings, err = readDirectory(file, size, id)
		}
		return err
	})
	return listings, err
}

// Prefetch asks the system to read a whole file into its cache, ahead of many small reads.
func (f *Files) Prefetch(id ID, size int64) {
	_ = f.use(id, func(file disk.File) error { // the reads will report an error
		file.StartRead(0, size)
		return nil
	})
}
