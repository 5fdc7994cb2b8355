package store

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// An aborted transaction's key is abortPrefix, its log's replica id and its marker's offset.
// Start-up reads every key under logPrefix, and must not wade through these.
var abortPrefix = []byte("a")

var errEnough = errors.New("the scan has found what it needs")

func abortsKey(id ReplicaID) []byte { return id.appendTo(bytes.Clone(abortPrefix)) }

func abortKey(id ReplicaID, marker kafka.Offset) []byte {
	return be.AppendUint64(abortsKey(id), uint64(marker))
}

// scanAborts visits a log's entries from a marker's offset on, until visit fails. errEnough is no failure.
func scanAborts(r disk.Reader, id ReplicaID, from kafka.Offset, visit func(key, value []byte) error) error {
	if err := r.ScanFrom(abortsKey(id), abortKey(id, from), visit); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

// archive implements log.Archive.
func (l *Log) archive(from kafka.Offset, visit func(log.Abort) bool) error {
	err := l.store.catalogue.View(func(r disk.Reader) error {
		return scanAborts(r, l.id, from, func(key, value []byte) error {
			switch abort, err := log.DecodeAbort(value); {
			case err != nil:
				return err
			case !bytes.Equal(key, abortKey(l.id, abort.Marker)):
				return fmt.Errorf("the key %x is malformed", key)
			case !visit(abort):
				return errEnough
			}
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("the aborted transactions of %s in %s: %w", l.id, l.store.fs.Path(catalogueFile), err)
	}
	return nil
}

func writeAborts(w disk.Writer, id ReplicaID, update *log.AbortUpdate) error {
	err := errors.Join(deleteAborts(w, id, 0, update.Floor), deleteAborts(w, id, update.From, math.MaxInt64))
	for _, abort := range update.Added {
		err = errors.Join(err, w.Put(abortKey(id, abort.Marker), abort.Encode()))
	}
	return err
}

func deleteAborts(w disk.Writer, id ReplicaID, from, to kafka.Offset) error {
	var keys [][]byte
	end := abortKey(id, to)
	err := scanAborts(w, id, from, func(key, _ []byte) error {
		if bytes.Compare(key, end) >= 0 {
			return errEnough
		}
		keys = append(keys, bytes.Clone(key))
		return nil
	})
	for _, key := range keys {
		err = errors.Join(err, w.Delete(key))
	}
	return err
}
