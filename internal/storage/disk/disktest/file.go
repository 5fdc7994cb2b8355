package disktest

import (
	"bytes"
	"io"
	"syscall"
)

// sectorBytes is the unit that a power loss keeps or loses whole.
const sectorBytes = 512

type file struct {
	fs   *FS
	name string
	node *node
}

func (m *FS) handle(name string, n *node) *file {
	m.openFiles++
	return &file{fs: m, name: name, node: n}
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.fs.openFiles--
	f.node = nil // any further use is a bug, and panics
	return nil
}

func (f *file) ReadAt(p []byte, position int64) (n int, err error) {
	err = f.fs.read("read", f.name, func() error {
		n = copy(p, f.node.data[min(position, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes as much as fits, like a real file on a full disk.
func (f *file) WriteAt(p []byte, position int64) (n int, err error) {
	err = f.fs.change("write", f.name, func() error {
		err := f.grow(position + int64(len(p)))
		if size := int64(len(f.node.data)); position < size {
			f.node.remember(position, min(position+int64(len(p)), size))
			n = copy(f.node.data[position:], p)
		}
		return err
	})
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.fs.read("stat", f.name, func() error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.change("truncate", f.name, func() error {
		if end := int64(len(f.node.data)); size < end {
			f.node.remember(size, end)
			f.node.data = f.node.data[:size]
		}
		return f.grow(size)
	})
}

func (f *file) Allocate(_, to int64) error {
	return f.fs.change("allocate", f.name, func() error { return f.grow(to) })
}

func (f *file) StartSync(int64, int64) {}
func (f *file) StartRead(int64, int64) {}

// Allocated is Size, since these files have no holes.
func (f *file) Allocated() (int64, error) { return f.Size() }

func (f *file) Sync() error {
	return f.fs.change("sync", f.name, func() error { return f.fs.sync(f.node) })
}

func (f *file) grow(size int64) error {
	wanted := size - int64(len(f.node.data))
	if wanted <= 0 {
		return nil
	}
	granted := min(wanted, f.fs.freeBytes())
	f.node.data = append(f.node.data, make([]byte, granted)...)
	if granted < wanted {
		return syscall.ENOSPC
	}
	return nil
}

// remember saves the sectors of a range that is about to change.
func (n *node) remember(from, to int64) {
	if n.undo == nil {
		n.undo = map[int64][]byte{}
	}
	for at := from - from%sectorBytes; at < to; at += sectorBytes {
		if synced, ok := n.dropped[at]; ok {
			n.undo[at] = synced
			delete(n.dropped, at)
		}
		if _, saved := n.undo[at]; !saved {
			n.undo[at] = bytes.Clone(n.data[at:min(at+sectorBytes, int64(len(n.data)))])
		}
	}
}
