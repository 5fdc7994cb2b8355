package store

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

// A row's key is one of these, its log's id and, but for a head, an offset.
// Heads have a range of their own because a start reads them all, and nothing else.
const (
	abortRow  byte = 'a' // by its marker
	headRow   byte = 'h'
	extentRow byte = 'x' // by its base

	headKeyBytes   = 1 + datafile.OwnerBytes
	offsetKeyBytes = headKeyBytes + 8
)

func appendHeadKey(dst []byte, kind byte, id ReplicaID) []byte {
	owner := id.Owner()
	return append(append(dst, kind), owner[:]...)
}

func appendKey(dst []byte, kind byte, id ReplicaID, offset kafka.Offset) []byte {
	return be.AppendUint64(appendHeadKey(dst, kind, id), uint64(offset))
}

func replicaOfKey(key []byte) ReplicaID { return ReplicaOf(datafile.Owner(key[1:])) }

func malformedRow(key []byte, cause error) error {
	return badRows{fmt.Errorf("the row %x of the tables: %w", key, cause)}
}

// scanRows visits the rows between two keys, whose keys must have one length, until visit fails or returns false.
func scanRows(tables *table.Set, from, to []byte, keyBytes int, visit func(key, row []byte) (bool, error)) error {
	var bad error
	err := tables.Scan(from, to, func(key, row []byte) bool {
		more, err := false, fmt.Errorf("its key should have %d bytes", keyBytes)
		if len(key) == keyBytes {
			more, err = visit(key, row)
		}
		if err != nil {
			bad = malformedRow(key, err)
		}
		return more && err == nil
	})
	return cmp.Or(err, bad)
}

// scanLog visits a log's rows of one kind between two offsets.
func scanLog(
	tables *table.Set, kind byte, id ReplicaID, from, to kafka.Offset, visit func(kafka.Offset, []byte) (bool, error),
) error {
	keys := appendKey(appendKey(make([]byte, 0, 2*offsetKeyBytes), kind, id, from), kind, id, to)
	return scanRows(tables, keys[:offsetKeyBytes], keys[offsetKeyBytes:], offsetKeyBytes,
		func(key, row []byte) (bool, error) { return visit(kafka.Offset(be.Uint64(key[headKeyBytes:])), row) })
}

// readRows returns what log.Load takes. The head is nil if the log has none. Since the head says how many bytes the
// extents have, the older tables are read only while some are missing.
func readRows(tables *table.Set, id ReplicaID) (head []byte, extents []log.ExtentRow, err error) {
	from := appendKey(make([]byte, 0, 2*offsetKeyBytes+headKeyBytes), extentRow, id, 0)
	to := appendKey(from[len(from):], extentRow, id, math.MaxInt64)
	headKey := appendHeadKey(to[len(to):], headRow, id)

	var found int64
	var bad error
	seen := map[kafka.Offset]bool{}
	missing := func(head []byte) bool {
		summary, err := log.PeekSummary(head)
		return bad == nil && err == nil && found < summary.Size // log.Load reports a bad head
	}
	head, err = tables.Family(headKey, from, to, missing, func(r table.Row) bool {
		if len(r.Key) != offsetKeyBytes {
			bad = malformedRow(r.Key, fmt.Errorf("its key should have %d bytes", offsetKeyBytes))
			return false
		}
		row := log.ExtentRow{Base: kafka.Offset(be.Uint64(r.Key[headKeyBytes:])), Row: r.Value}
		if !seen[row.Base] && row.Row != nil {
			use, _ := row.Use() // log.Load reports a bad row
			found += use.Bytes
			extents = append(extents, log.ExtentRow{Base: row.Base, Row: bytes.Clone(row.Row)})
		}
		seen[row.Base] = true
		return true
	})
	slices.SortFunc(extents, func(a, b log.ExtentRow) int { return cmp.Compare(a.Base, b.Base) })
	return head, extents, cmp.Or(err, bad)
}

func scanAborts(tables *table.Set, id ReplicaID, from kafka.Offset, visit func(log.Abort) bool) error {
	return scanLog(tables, abortRow, id, from, math.MaxInt64, func(_ kafka.Offset, row []byte) (bool, error) {
		abort, err := log.DecodeAbort(row)
		return err == nil && visit(abort), err
	})
}

func scanHeads(tables *table.Set, visit func(ReplicaID, log.Summary)) error {
	return scanRows(tables, []byte{headRow}, []byte{headRow + 1}, headKeyBytes, func(key, row []byte) (bool, error) {
		summary, err := log.PeekSummary(row)
		visit(replicaOfKey(key), summary)
		return true, err
	})
}

// scanUses visits every extent of every log.
func scanUses(tables *table.Set, visit func(ReplicaID, log.Use)) error {
	from, to := []byte{extentRow}, []byte{extentRow + 1}
	return scanRows(tables, from, to, offsetKeyBytes, func(key, row []byte) (bool, error) {
		use, err := log.ExtentRow{Row: row}.Use()
		visit(replicaOfKey(key), use)
		return true, err
	})
}

// newRows gathers one table's rows in any order. They share a buffer, since a checkpoint can have millions.
type newRows struct {
	data []byte
	rows []newRow
}

type newRow struct {
	at                 int
	keyBytes, rowBytes int32 // without a row it is a tombstone
}

func (n *newRows) key(r newRow) []byte { return n.data[r.at:][:r.keyBytes] }

// finish takes what was appended to data from a position on for a key.
func (n *newRows) finish(at int, row []byte) {
	n.rows = append(n.rows, newRow{at, int32(len(n.data) - at), int32(len(row))})
	n.data = append(n.data, row...)
}

func (n *newRows) putHead(id ReplicaID, row []byte) {
	at := len(n.data)
	n.data = appendHeadKey(n.data, headRow, id)
	n.finish(at, row)
}

func (n *newRows) put(kind byte, id ReplicaID, offset kafka.Offset, row []byte) {
	at := len(n.data)
	n.data = appendKey(n.data, kind, id, offset)
	n.finish(at, row)
}

// addSnapshot turns a log's snapshot into rows.
func (n *newRows) addSnapshot(tables *table.Set, id ReplicaID, s *log.Snapshot) error {
	n.putHead(id, s.Head)
	for _, base := range s.Dropped {
		n.put(extentRow, id, base, nil)
	}
	for _, e := range s.Extents {
		n.put(extentRow, id, e.Base, e.Row)
	}
	if s.Aborts == nil {
		return nil
	}
	err := cmp.Or(n.deleteAborts(tables, id, s.Aborts.Swept, s.Aborts.Floor),
		n.deleteAborts(tables, id, s.Aborts.From, math.MaxInt64))
	for _, abort := range s.Aborts.Added {
		n.put(abortRow, id, abort.Marker, abort.Encode())
	}
	return err
}

// addRemoval deletes all of a log's rows, and tells what its extents had used.
func (n *newRows) addRemoval(tables *table.Set, id ReplicaID, release func(log.Use)) error {
	n.putHead(id, nil)
	err := scanLog(tables, extentRow, id, 0, math.MaxInt64, func(base kafka.Offset, row []byte) (bool, error) {
		n.put(extentRow, id, base, nil)
		use, err := log.ExtentRow{Base: base, Row: row}.Use()
		release(use)
		return true, err
	})
	return cmp.Or(err, n.deleteAborts(tables, id, 0, math.MaxInt64))
}

func (n *newRows) deleteAborts(tables *table.Set, id ReplicaID, from, to kafka.Offset) error {
	if from >= to {
		return nil
	}
	return scanLog(tables, abortRow, id, from, to, func(marker kafka.Offset, _ []byte) (bool, error) {
		n.put(abortRow, id, marker, nil)
		return true, nil
	})
}

// sorted yields the rows in order. Of two with one key it yields the later.
func (n *newRows) sorted(yield func(table.Row) bool) {
	slices.SortFunc(n.rows, func(a, b newRow) int {
		return cmp.Or(bytes.Compare(n.key(a), n.key(b)), cmp.Compare(a.at, b.at))
	})
	for i, r := range n.rows {
		if i+1 < len(n.rows) && bytes.Equal(n.key(r), n.key(n.rows[i+1])) {
			continue
		}
		row := table.Row{Key: n.key(r)}
		if r.rowBytes > 0 {
			row.Value = n.data[r.at+int(r.keyBytes):][:r.rowBytes]
		}
		if !yield(row) {
			return
		}
	}
}
