package disktest

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/partita-log/partita/internal/storage/disk"
)

// table takes a real table's atomicity on trust: an update survives a crash whole or not at all.
type table struct {
	fs     *FS
	name   string
	node   *node
	writer sync.Mutex
}

// OpenTable implements disk.FS.
func (m *FS) OpenTable(name string) (disk.Table, error) {
	t := &table{fs: m, name: name}
	err := m.change("open", name, func() (err error) {
		t.node, err = m.findOrAdd(name, &node{rows: rows{}})
		if err == nil {
			m.find(path.Dir(name)).syncedEntries[path.Base(name)] = t.node
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *table) Close() error { return nil }

func (t *table) current() (r rows, err error) {
	err = t.fs.read("read", t.name, func() error {
		r = t.node.rows
		return nil
	})
	return r, err
}

func (t *table) View(read func(disk.Reader) error) error {
	r, err := t.current()
	if err != nil {
		return err
	}
	return read(r)
}

func (t *table) Update(write func(disk.Writer) error) error {
	t.writer.Lock()
	defer t.writer.Unlock()
	before, err := t.current()
	if err != nil {
		return err
	}
	after := maps.Clone(before)
	if err := write(after); err != nil {
		return err
	}
	err = t.fs.change("update", t.name, func() error {
		if rowBytes(after)-rowBytes(before) > t.fs.freeBytes() {
			return syscall.ENOSPC
		}
		t.node.rows = after
		return nil
	})
	if err != nil {
		return err
	}
	// A second step, so that a stop can also fall between the commit and its report.
	return t.fs.change("sync", t.name, func() error { return t.fs.sync(nil) })
}

type rows map[string][]byte

func rowBytes(r rows) (size int64) {
	for key, value := range r {
		size += int64(len(key) + len(value))
	}
	return size
}

func (r rows) Get(key []byte) []byte { return r[string(key)] }

func (r rows) Scan(prefix []byte, visit func(key, value []byte) error) error {
	return r.ScanFrom(prefix, prefix, visit)
}

func (r rows) ScanFrom(prefix, from []byte, visit func(key, value []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if !strings.HasPrefix(key, string(prefix)) || key < string(from) {
			continue
		}
		if err := visit([]byte(key), r[key]); err != nil {
			return err
		}
	}
	return nil
}

func (r rows) Put(key, value []byte) error {
	r[string(key)] = append([]byte{}, value...)
	return nil
}

func (r rows) Delete(key []byte) error {
	delete(r, string(key))
	return nil
}

func (r rows) DeletePrefix(prefix []byte) error {
	maps.DeleteFunc(r, func(key string, _ []byte) bool { return bytes.HasPrefix([]byte(key), prefix) })
	return nil
}
