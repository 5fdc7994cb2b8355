package table

import (
	"bytes"
	"slices"

	"github.com/syndtr/goleveldb/leveldb/iterator"
)

// Get returns a key's value, which is the caller's to keep, or nil if the key is absent or deleted.
func (s *Set) Get(key []byte) ([]byte, error) {
	tables, err := s.pin(all)
	if err != nil {
		return nil, err
	}
	defer s.unpin(tables)
	return get(tables, key)
}

func get(tables []*table, key []byte) ([]byte, error) {
	for _, t := range slices.Backward(tables) {
		if value, found, err := t.get(key); found || err != nil {
			return value, err
		}
	}
	return nil, nil
}

// Scan visits the keys in [from, to) in order, until visit returns false. A nil to sets no limit.
// It sees the tables that were installed when it began. Visit may use s, but must not change or keep its slices.
func (s *Set) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	tables, err := s.pin(all)
	if err != nil {
		return err
	}
	defer s.unpin(tables)
	return scanLive(tables, from, to, visit)
}

func scanLive(tables []*table, from, to []byte, visit func(key, value []byte) bool) error {
	return scan(tables, from, to, func(row Row) bool { return row.Value == nil || visit(row.Key, row.Value) })
}

// Family is Get for a key that is written to every table which has rows of its family, those in [from, to). If it has a
// value, more is called with that before each table from the key's own to the oldest. While more says so, visit sees
// that table's rows of the family, with the tombstones and with rows that newer ones hide.
//
// A caller who can tell when it has all the rows so reads few tables, where Scan would read all.
func (s *Set) Family(key, from, to []byte, more func(value []byte) bool, visit func(Row) bool) ([]byte, error) {
	tables, err := s.pin(all)
	if err != nil {
		return nil, err
	}
	defer s.unpin(tables)
	var value []byte
	next := len(tables) - 1
	for ; next >= 0; next-- {
		var found bool
		value, found, err = tables[next].get(key)
		if found || err != nil {
			break
		}
	}
	for ; next >= 0 && err == nil && value != nil && more(value); next-- {
		err = scan(tables[next:next+1], from, to, visit)
	}
	return value, err
}

// scan visits the newest row of each key, be it a tombstone.
// The library's merged iterator will not do, since it returns equal keys in any order.
func scan(tables []*table, from, to []byte, visit func(Row) bool) error {
	cursors := make([]cursor, len(tables))
	queue := make(cursorQueue, 0, len(tables))
	for i, t := range tables {
		cursors[i] = cursor{rows: t.reader.NewIterator(nil, nil), table: t, rank: i, limit: to}
	}
	defer func() {
		for i := range cursors {
			cursors[i].rows.Release()
		}
	}()
	for i := range cursors {
		if err := queue.add(&cursors[i], cursors[i].rows.Seek(from)); err != nil {
			return err
		}
	}
	var visited []byte
	for len(queue) > 0 {
		first := queue.first()
		if !visit(Row{Key: first.key, Value: nilIfEmpty(first.rows.Value())}) {
			return nil
		}
		visited = append(visited[:0], first.key...)
		for len(queue) > 0 && bytes.Equal(queue.first().key, visited) {
			if err := queue.advance(); err != nil {
				return err
			}
		}
	}
	return nil
}

// cursor is a position in one table.
type cursor struct {
	rows  iterator.Iterator
	table *table
	rank  int    // higher for a newer table
	limit []byte // may be nil
	key   []byte
}

func (c *cursor) precedes(other *cursor) bool {
	order := bytes.Compare(c.key, other.key)
	return order < 0 || order == 0 && c.rank > other.rank
}

// cursorQueue is sorted so that it ends with the lowest key, from the newest table that has it.
// The largest table supplies most rows, and each of those costs one comparison.
type cursorQueue []*cursor

func (q *cursorQueue) first() *cursor { return (*q)[len(*q)-1] }

// advance moves the first cursor to its next row.
func (q *cursorQueue) advance() error {
	c := q.first()
	*q = (*q)[:len(*q)-1]
	return q.add(c, c.rows.Next())
}

// add queues a cursor that has just moved, unless it has ended.
func (q *cursorQueue) add(c *cursor, hasRow bool) error {
	if !hasRow {
		if err := c.rows.Error(); err != nil {
			return readError(c.table.path, err)
		}
		return nil
	}
	c.key = c.rows.Key()
	if c.limit != nil && bytes.Compare(c.key, c.limit) >= 0 {
		return nil
	}
	queue := append(*q, c)
	for i := len(queue) - 1; i > 0 && queue[i-1].precedes(c); i-- {
		queue[i-1], queue[i] = c, queue[i-1]
	}
	*q = queue
	return nil
}
