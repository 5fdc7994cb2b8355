package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// A table's receipt is a file with a copy of its last meta page. It is written once that page is synced, and
// before the transaction is confirmed to its caller. So a table that is behind its receipt has lost something
// that it confirmed. A receipt that lags accuses nobody, so no transaction waits for it to be synced.
const receiptSuffix = ".last"

// The page sizes that a table may have.
const minPageBytes, maxPageBytes = 1 << 12, 1 << 16

// RollbackError refuses a table that would open without changes that it has confirmed, or may have.
type RollbackError struct {
	Path, Cause string
	// Mendable means that MendTables brings back all that is missing.
	Mendable bool
}

func (e *RollbackError) Error() string {
	return fmt.Sprintf("%s would forget what it has confirmed: %s", e.Path, e.Cause)
}

// MendTables puts back each damaged meta page whose content is known, and returns the paths of those tables.
// No table may be open.
func (d *OS) MendTables() (mended []string, _ error) {
	names, err := d.List(".")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !strings.HasSuffix(name, ".db") {
			continue
		}
		state, err := d.readTableState(name)
		if err != nil {
			return mended, err
		}
		if lost := state.judge().lost; lost != nil {
			if err := d.restoreMeta(name, lost); err != nil {
				return mended, err
			}
			mended = append(mended, d.Path(name))
		}
	}
	return mended, nil
}

// checkTable returns the meta page of a table's last transaction, once that is durable.
// It changes no table that it refuses.
func (d *OS) checkTable(name string) (meta, error) {
	state, err := d.readTableState(name)
	if err != nil {
		return meta{}, err
	}
	switch v := state.judge(); {
	case v.refusal != "":
		return meta{}, &RollbackError{Path: d.Path(name), Cause: v.refusal, Mendable: v.lost != nil}
	case v.lost != nil:
		return *v.lost, d.restoreMeta(name, v.lost)
	default:
		// A process that was killed may have left the page in the page cache alone.
		return state.current, d.Sync(name)
	}
}

func (d *OS) restoreMeta(name string, m *meta) error {
	f, err := d.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteAt(m[:], m.position()); err != nil {
		return err
	}
	return f.Sync()
}

func (d *OS) readTableState(name string) (state tableState, _ error) {
	pages, err := d.readStart(name, maxPageBytes+metaBytes)
	if err != nil {
		return state, err
	}
	state.current, state.other = splitMetas(pages)

	receipt, err := d.readStart(name+receiptSuffix, metaBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	}
	if err != nil {
		return state, err
	}
	state.hasReceipt, state.receipt = true, meta(receipt)
	return state, nil
}

// splitMetas finds the two meta pages. Only a valid one can say where the second begins.
func splitMetas(pages []byte) (current, other meta) {
	first := meta(pages)
	for size := int64(minPageBytes); size <= maxPageBytes; size *= 2 {
		second := meta(pages[size:])
		switch {
		case first.valid() && first.pageSize() != size:
		case second.valid() && (!first.valid() || second.tx() > first.tx()):
			return second, first
		case first.valid():
			return first, second
		}
	}
	return meta{}, meta{}
}

// readStart returns the first bytes of a file, with zeros for those that it lacks.
func (d *OS) readStart(name string, size int) ([]byte, error) {
	f, err := os.Open(d.Path(name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data, nil
}

// receiptKeeper keeps a table's receipt up to date. A disk that has no room for one leaves it lagging,
// because the table must go on recording the deletions that make room.
type receiptKeeper struct {
	table    File
	pageSize int64
	receipt  File // nil if there was no room to create it
}

// keepReceipt begins with a durable receipt for the table's last transaction.
func (d *OS) keepReceipt(name string, last meta) (*receiptKeeper, error) {
	table, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	k := &receiptKeeper{table: table, pageSize: last.pageSize()}
	k.receipt, err = d.Create(name + receiptSuffix)
	if err == nil {
		err = k.note(last.tx())
	}
	if err == nil {
		err = d.Sync(name+receiptSuffix, ".")
	}
	if err := unlessFull(err); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

// note follows the sync of a transaction, and precedes the next one.
func (k *receiptKeeper) note(tx uint64) error {
	if k.receipt == nil {
		return nil
	}
	var m meta
	if _, err := k.table.ReadAt(m[:], int64(tx%2)*k.pageSize); err != nil {
		return err
	}
	_, err := k.receipt.WriteAt(m[:], 0)
	return unlessFull(err)
}

func (k *receiptKeeper) Close() error {
	if k.receipt == nil {
		return k.table.Close()
	}
	return errors.Join(unlessFull(k.receipt.Sync()), unlessFull(k.receipt.Close()), k.table.Close())
}

func unlessFull(err error) error {
	if IsFull(err) {
		return nil
	}
	return err
}
