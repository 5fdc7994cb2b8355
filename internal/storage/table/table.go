package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/storage"
	sstable "github.com/syndtr/goleveldb/leveldb/table"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/partita-log/partita/internal/storage/disk"
)

var (
	bloom = filter.NewBloomFilter(10) // bits a key, for 1% of false positives
	// Without StrictReader, an iterator steps over a damaged block.
	readOptions = &opt.Options{Filter: bloom, Strict: opt.StrictBlockChecksum | opt.StrictReader}
	// A block ends with the row that fills it, so it is a little larger than its nominal size.
	blockBuffers = util.NewBufferPool(2 * minBlockBytes)
)

// table is one open file. Its index and filter stay in memory, and its rows are left to the page cache.
// In the file, a tombstone is a row with an empty value.
type table struct {
	Info
	trailer
	path   string
	file   disk.File
	reader *sstable.Reader

	pins     atomic.Int32 // one for the set or draft that owns it, and one for each call that reads it
	obsolete atomic.Bool  // the last unpin deletes the file
}

// openTable returns a table that is pinned once.
func openTable(fsys disk.FS, name string, info Info) (*table, error) {
	file, err := openFile(fsys, name, info)
	if err != nil {
		return nil, err
	}
	t := &table{Info: info, path: fsys.Path(name), file: file}
	if err := t.load(); err != nil {
		return nil, errors.Join(readError(t.path, err), file.Close())
	}
	t.pins.Store(1)
	return t, nil
}

func openFile(fsys disk.FS, name string, info Info) (disk.File, error) {
	file, err := fsys.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &Damage{File: fsys.Path(name), Cause: fs.ErrNotExist}
	}
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err == nil && size != info.Bytes {
		err = &Damage{File: fsys.Path(name), Cause: fmt.Errorf("it has %d bytes instead of %d", size, info.Bytes)}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return strictFile{file}, nil
}

// strictFile fails a short read with io.ErrUnexpectedEOF. The library ignores io.EOF, and would take what its
// buffer last held, another block with a good checksum, for the one that it wanted.
type strictFile struct{ disk.File }

func (f strictFile) ReadAt(p []byte, position int64) (int, error) {
	n, err := f.File.ReadAt(p, position)
	if n < len(p) && errors.Is(err, io.EOF) {
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

func (t *table) load() (err error) {
	t.trailer, err = readTrailer(t.file, t.Info)
	if err != nil {
		return err
	}
	t.reader, err = sstable.NewReader(t.file, t.Bytes-trailerBytes, storage.FileDesc{}, nil, blockBuffers, readOptions)
	if err != nil {
		return err
	}
	// NewReader keeps the damage that it finds for the first read.
	probe := t.reader.NewIterator(nil, nil)
	defer probe.Release()
	return probe.Error()
}

// get returns a copy of the key's value, which is nil for a tombstone.
func (t *table) get(key []byte) (value []byte, found bool, _ error) {
	next, value, err := t.reader.Find(key, true, nil)
	switch {
	case errors.Is(err, sstable.ErrNotFound):
		return nil, false, nil
	case err != nil:
		return nil, false, readError(t.path, err)
	case !bytes.Equal(next, key):
		return nil, false, nil
	}
	return nilIfEmpty(value), true, nil
}

func nilIfEmpty(value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	return value
}
