package table

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"path"

	"github.com/syndtr/goleveldb/leveldb/opt"
	sstable "github.com/syndtr/goleveldb/leveldb/table"

	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	// A short scan reads and checks one block of each table, so blocks are small.
	minBlockBytes = 1 << 10
	// A large merge writes larger blocks and no filter, which keeps what a table holds in memory to about 3 MiB.
	maxBlocks        = 1 << 16
	maxFilteredBytes = 32 << 20

	writeBufferBytes = 256 << 10
)

// Source emits rows in ascending order, until emit returns false.
type Source func(emit func(Row) bool) error

// Write stores rows, whose keys must ascend strictly, in a new file, and syncs it and its folder. It keeps none of
// their slices. Without rows it makes no file, and the draft adds no table. After an error it leaves no file.
func (s *Set) Write(rows iter.Seq[Row]) (*Draft, error) {
	return s.draft(nil, func(emit func(Row) bool) error {
		rows(emit)
		return nil
	})
}

func (s *Set) draft(replaces []*table, rows Source) (*Draft, error) {
	id, err := s.newID()
	if err != nil {
		return nil, err
	}
	d := &Draft{set: s, replaces: replaces}
	w := &writer{fs: s.fs, id: id, name: id.file(), options: writeOptions(total(sizes(replaces)).bytes)}
	size, err := w.write(rows)
	if err == nil && size == 0 {
		return d, nil
	}
	var t *table
	if err == nil {
		t, err = openTable(s.fs, id.file(), Info{ID: id, Bytes: size})
	}
	if err != nil {
		s.remove(id)
		return nil, fmt.Errorf("write table %s: %w", s.fs.Path(id.file()), err)
	}
	d.adds = []*table{t}
	return d, nil
}

func writeOptions(expectedBytes int64) *opt.Options {
	options := &opt.Options{
		BlockSize:   int(max(minBlockBytes, expectedBytes/maxBlocks)),
		Compression: opt.NoCompression,
	}
	if expectedBytes <= maxFilteredBytes {
		options.Filter = bloom
	}
	return options
}

// writer writes one file. It creates it at the first row, so that a merge which leaves none works on a full disk.
type writer struct {
	fs      disk.FS
	id      ID
	name    string
	options *opt.Options

	file    disk.File
	buffer  *bufio.Writer
	body    *sstable.Writer
	trailer trailer
	footer  []byte // the last bytes of the body so far
}

// write returns the size of the durable file, or 0 if there are no rows.
func (w *writer) write(rows Source) (size int64, err error) {
	defer func() {
		if w.file != nil {
			err = errors.Join(err, w.file.Close())
		}
	}()
	var addErr error
	err = rows(func(row Row) bool {
		if addErr == nil {
			addErr = w.add(row)
		}
		return addErr == nil
	})
	if err := errors.Join(err, addErr); err != nil || w.file == nil {
		return 0, err
	}
	return w.finish()
}

func (w *writer) add(row Row) error {
	if row.Value != nil && len(row.Value) == 0 {
		return fmt.Errorf("the value of key %x is empty, and would be read as a tombstone", row.Key)
	}
	if w.file == nil {
		file, err := w.fs.Create(w.name)
		if err != nil {
			return err
		}
		w.file = file
		w.buffer = bufio.NewWriterSize(io.NewOffsetWriter(file, 0), writeBufferBytes)
		w.body = sstable.NewWriter(w, w.options, nil, 0)
	}
	w.trailer.rows++
	if row.Value == nil {
		w.trailer.tombstones++
	}
	return w.body.Append(row.Key, row.Value)
}

// Write takes the body's bytes from the library.
func (w *writer) Write(p []byte) (int, error) {
	w.trailer.bodyChecksum = crc32.Update(w.trailer.bodyChecksum, castagnoli, p)
	w.footer = append(w.footer[:0], p[max(len(p)-footerBytes, 0):]...) // the footer comes in one call
	return w.buffer.Write(p)
}

func (w *writer) finish() (size int64, _ error) {
	if err := w.body.Close(); err != nil {
		return 0, err
	}
	_, _ = w.buffer.Write(w.trailer.encode(w.id, w.footer)) // Flush repeats an error
	if err := w.buffer.Flush(); err != nil {
		return 0, err
	}
	if err := w.file.Sync(); err != nil {
		return 0, asSyncError(err)
	}
	return int64(w.body.BytesLen()) + trailerBytes, asSyncError(w.fs.Sync(path.Dir(w.name)))
}
