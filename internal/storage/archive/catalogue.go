package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

// Catalogue is the rows of one list of tables. It never changes, and reads only this node's disk.
type Catalogue struct {
	// Bucket is from an image with that list.
	Bucket metadata.Bucket

	mirror *Mirror
	files  []*mirrored
	stack  table.Stack
	users  int // guarded by the mirror's lock
}

// Release ends the use that Mirror began.
func (c *Catalogue) Release() { c.mirror.release(c) }

// check has a damaged copy of a table fetched again.
func (c *Catalogue) check(err error) error {
	if errors.As(err, new(*table.Damage)) {
		c.mirror.distrust()
	}
	return err
}

// Head returns a partition's, which is zero if it has none.
func (c *Catalogue) Head(p Partition) (Head, error) {
	value, err := c.stack.Get(p.key(HeadRow))
	if value == nil {
		return Head{}, c.check(err)
	}
	return DecodeHead(value)
}

// Pack returns the row of a pack that an extent names.
func (c *Catalogue) Pack(id metadata.ObjectID) (Pack, error) {
	key := packKey(id)
	value, err := c.stack.Get(key)
	if value == nil {
		return Pack{}, cmp.Or(c.check(err), fmt.Errorf("the bucket's tables lack %s", Key(Packs, id)))
	}
	return decodePack(key, value)
}

// Extents visits a partition's that end above an offset, in order, until visit returns false.
func (c *Catalogue) Extents(p Partition, head *Head, from kafka.Offset, visit func(Extent) bool) error {
	return c.scanFrom(p, ExtentRow, head, from+1, func(e *Entry) (bool, error) {
		extent, err := e.Extent()
		return err == nil && visit(extent), err
	})
}

// Aborts visits a partition's whose markers are at or above an offset, in order, until visit returns false.
func (c *Catalogue) Aborts(p Partition, head *Head, from kafka.Offset, visit func(log.Abort) bool) error {
	return c.scanFrom(p, AbortRow, head, from, func(e *Entry) (bool, error) {
		abort, err := log.DecodeAbort(e.Value)
		return err == nil && visit(abort), err
	})
}

func (c *Catalogue) scanFrom(
	p Partition, kind Kind, head *Head, from kafka.Offset, visit func(*Entry) (bool, error),
) error {
	if from < head.Start { // those rows may be gone
		return log.Deleted{Start: head.Start}
	}
	return c.scan(p.keyAt(kind, head.Generation, from), p.keyAt(kind, head.Generation, math.MaxInt64), visit)
}

// Entries visits the rows of all partitions in order, dead ones too, until visit fails.
func (c *Catalogue) Entries(ctx context.Context, visit func(*Entry) error) error {
	return c.scan([]byte{partitionRows}, []byte{partitionRows + 1}, func(e *Entry) (bool, error) {
		return true, cmp.Or(ctx.Err(), visit(e))
	})
}

func (c *Catalogue) scan(from, to []byte, visit func(*Entry) (more bool, err error)) error {
	var entry Entry
	var stopped error
	err := c.stack.Scan(from, to, func(key, value []byte) (more bool) {
		entry, stopped = parseEntry(key, value)
		if stopped == nil {
			more, stopped = visit(&entry)
		}
		return more && stopped == nil
	})
	return cmp.Or(c.check(err), stopped)
}

// Packs visits every pack, in the order of their rows.
func (c *Catalogue) Packs(visit func(Pack)) error {
	var stopped error
	err := c.stack.Scan([]byte{packRows}, nil, func(key, value []byte) bool {
		var pack Pack
		pack, stopped = decodePack(key, value)
		if stopped == nil {
			visit(pack)
		}
		return stopped == nil
	})
	return cmp.Or(c.check(err), stopped)
}

// DueMerge returns the neighbouring tables that should become one, if any, and that one's rows.
func (c *Catalogue) DueMerge(ctx context.Context) ([]metadata.Table, table.Source) {
	from, to, rows := c.stack.DueMerge(ctx)
	return c.Bucket.Tables[from:to], func(emit func(table.Row) bool) error { return c.check(rows(emit)) }
}
