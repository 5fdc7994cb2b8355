package table

import (
	"context"
	"errors"

	"github.com/partita-log/partita/internal/storage/disk"
)

// File is an open table that belongs to no Set. Its owner names it, and must not close it while it is read.
type File struct{ table *table }

// WriteFile stores the rows that come in ascending order in a new file, and returns its size. That is 0, and there is
// no file, if none came. The expected size may be a guess.
func WriteFile(fsys disk.FS, name string, id ID, expectedBytes int64, rows Source) (int64, error) {
	w := &writer{fs: fsys, id: id, name: name, options: writeOptions(expectedBytes)}
	size, err := w.write(rows)
	if err != nil {
		return 0, errors.Join(err, fsys.Remove(name))
	}
	return size, nil
}

// OpenFile opens a table, and checks every byte of it.
func OpenFile(ctx context.Context, fsys disk.FS, name string, info Info) (File, error) {
	t, err := openTable(fsys, name, info)
	if err != nil {
		return File{}, err
	}
	if err := verifyFile(ctx, t.file, info, func(int) {}); err != nil {
		return File{}, errors.Join(readError(t.path, err), t.file.Close())
	}
	return File{t}, nil
}

// ReadAt reads the file's own bytes.
func (f File) ReadAt(p []byte, position int64) (int, error) { return f.table.file.ReadAt(p, position) }

// Close closes the file.
func (f File) Close() error { return f.table.file.Close() }

// Stack is files that are read as one, oldest first.
type Stack []File

func (s Stack) tables() []*table {
	tables := make([]*table, len(s))
	for i := range s {
		tables[i] = s[i].table
	}
	return tables
}

// Get is Set.Get.
func (s Stack) Get(key []byte) ([]byte, error) { return get(s.tables(), key) }

// Scan is Set.Scan.
func (s Stack) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	return scanLive(s.tables(), from, to, visit)
}

// DueMerge returns the run of files that should become one, which is empty if none should, and its rows.
func (s Stack) DueMerge(ctx context.Context) (from, to int, rows Source) {
	tables := s.tables()
	from, to = dueRun(sizes(tables))
	return from, to, merged(ctx, tables[from:to], from == 0)
}
