package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// bucket is the one bbolt bucket of a table.
var bucket = []byte("t")

// tableGrowthBytes keeps a table's growth well below the reserve that a full disk gives back.
const tableGrowthBytes = 4 << 20

type boltTable struct {
	db       *bolt.DB
	updating sync.Mutex // held from a transaction's start until its receipt is written
	receipts *receiptKeeper
}

// OpenTable implements FS.
func (d *OS) OpenTable(name string) (Table, error) {
	_, err := os.Stat(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		err = d.createTable(name)
	}
	if err != nil {
		return nil, err
	}
	last, err := d.checkTable(name)
	if err != nil {
		return nil, err
	}
	db, err := d.openBolt(name)
	if err != nil {
		return nil, err
	}
	receipts, err := d.keepReceipt(name, last)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &boltTable{db: db, receipts: receipts}, nil
}

// createTable builds the file under another name, since bbolt cannot open one whose first write was torn.
func (d *OS) createTable(name string) error {
	draft := name + ".new"
	if err := errors.Join(d.Remove(draft), d.Remove(name+receiptSuffix)); err != nil {
		return err
	}
	// A power cut must not leave the new table with the receipt of an earlier one.
	if err := d.Sync(path.Dir(name)); err != nil {
		return err
	}
	db, err := d.openBolt(draft)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket(bucket)
		return err
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := d.Rename(draft, name); err != nil {
		return err
	}
	return d.Sync(path.Dir(name))
}

func (d *OS) openBolt(name string) (db *bolt.DB, err error) {
	defer damageAsError(d.Path(name), debug.SetPanicOnFault(true), &err)
	db, err = bolt.Open(d.Path(name), fileMode, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", d.Path(name), err)
	}
	db.AllocSize = tableGrowthBytes
	return db, nil
}

// damageAsError is deferred around all access, because bbolt panics or faults on a damaged page.
func damageAsError(file string, panicOnFault bool, err *error) {
	debug.SetPanicOnFault(panicOnFault)
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("%s is damaged (%v); restore the data directory from a backup", file, fault)
	}
}

func (t *boltTable) Close() error { return errors.Join(t.db.Close(), t.receipts.Close()) }

func (t *boltTable) View(read func(Reader) error) (err error) {
	defer damageAsError(t.db.Path(), debug.SetPanicOnFault(true), &err)
	return t.db.View(func(tx *bolt.Tx) error { return read(boltBucket{tx.Bucket(bucket)}) })
}

func (t *boltTable) Update(write func(Writer) error) (err error) {
	defer damageAsError(t.db.Path(), debug.SetPanicOnFault(true), &err)
	t.updating.Lock()
	defer t.updating.Unlock()
	var id uint64
	err = t.db.Update(func(tx *bolt.Tx) error {
		id = uint64(tx.ID())
		return write(boltBucket{tx.Bucket(bucket)})
	})
	if err == nil {
		return t.receipts.note(id)
	}
	// bbolt flattens some errors into text.
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT} {
		if !IsFull(err) && strings.Contains(err.Error(), full.Error()) {
			return errors.Join(err, full)
		}
	}
	return err
}

type boltBucket struct{ *bolt.Bucket }

func (b boltBucket) Scan(prefix []byte, visit func(key, value []byte) error) error {
	return b.ScanFrom(prefix, prefix, visit)
}

func (b boltBucket) ScanFrom(prefix, from []byte, visit func(key, value []byte) error) error {
	cursor := b.Cursor()
	for key, value := cursor.Seek(from); key != nil && bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (b boltBucket) DeletePrefix(prefix []byte) error {
	var keys [][]byte
	err := b.Scan(prefix, func(key, _ []byte) error {
		keys = append(keys, bytes.Clone(key))
		return nil
	})
	for _, key := range keys {
		err = errors.Join(err, b.Delete(key))
	}
	return err
}

// TableFiles returns the names of all the files that a table may have.
func TableFiles(name string) []string { return []string{name, name + receiptSuffix, name + ".new"} }

// RemoveTable deletes a table that is not open.
func RemoveTable(fsys FS, name string) (err error) {
	for _, file := range TableFiles(name) {
		err = errors.Join(err, fsys.Remove(file))
	}
	return err
}
