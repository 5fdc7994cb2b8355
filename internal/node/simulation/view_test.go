package simulation

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// rereadTime is how often a log is read from its start, for what compaction has done to it.
const rereadTime = 3 * time.Second

// record has a value that no other has.
type record struct {
	key   byte
	value uint64
}

type entry struct {
	record
	offset kafka.Offset
	epoch  kafka.Epoch
}

// view is what one replica holds. It is read, and checked, bit by bit as the log grows.
type view struct {
	log.Bounds
	localStart kafka.Offset // what it has offloaded is checked in the bucket
	entries    []entry
	newest     [keys]kafka.Offset // of each key

	truncationEpoch log.TruncationEpoch
	began           time.Time
	copier          log.Copier

	placed, agreed int          // the entries checked against other logs, and against the committed records
	covered        kafka.Offset // it has been seen to hold the committed records below this
}

// look brings the view of a replica up to date.
func (r *run) look(id store.ReplicaID) (*view, error) {
	if r.views[id] == nil && !slices.Contains(r.parts.Store.Replicas(), id) {
		return &view{}, nil
	}
	l, err := r.parts.Store.Log(id, nil, kafka.TimestampOf(time.Now()))
	if err != nil {
		return nil, err
	}
	defer l.Release()
	records, v := l.Records(), r.views[id]
	if v == nil || v.truncationEpoch != records.TruncationEpoch() || time.Since(v.began) > rereadTime {
		v = &view{truncationEpoch: records.TruncationEpoch(), began: time.Now()}
		r.views[id] = v
	}
	v.Bounds, err = records.Bounds()
	if err != nil {
		return nil, err
	}
	v.localStart = records.LocalStart()
	if v.localStart > v.Start {
		v.copier.Next = max(v.copier.Next, v.localStart)
	}
	for v.copier.Next < v.End {
		extent, err := records.Copy(&v.copier, 1<<20)
		if errors.Is(err, log.ErrOutOfRange) { // the copier has moved to the start
			continue
		}
		if err != nil || extent.Length == 0 {
			return v, err
		}
		data, err := extent.Bytes()
		if err := errors.Join(err, v.add(data)); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (v *view) add(data []byte) error {
	return eachBatch(data, func(h *batch.Header, data []byte) error {
		return batch.Each(h, data, func(r *batch.Record) bool {
			e := entry{recordOf(r), r.Offset, h.Epoch}
			v.entries = append(v.entries, e)
			v.newest[e.key] = e.offset
			return true
		})
	})
}

// recordOf makes up a key and a value for what the nodes write themselves: markers, and the states of transactions.
func recordOf(r *batch.Record) record {
	const valueBytes = 8
	if len(r.Value) == valueBytes {
		found := record{value: binary.BigEndian.Uint64(r.Value)}
		if len(r.Key) > 0 {
			found.key = r.Key[0]
		}
		return found
	}
	var sum int // tells the transactional ids apart, since they differ in one digit
	for _, b := range r.Key {
		sum += int(b)
	}
	content := crc32.Update(crc32.ChecksumIEEE(r.Key), crc32.IEEETable, r.Value)
	return record{byte(sum % keys), 1<<63 | uint64(r.Offset)<<32 | uint64(content)}
}

func eachBatch(data []byte, visit func(*batch.Header, []byte) error) error {
	for len(data) > 0 {
		h, err := batch.ParseHeader(data)
		if err == nil {
			err = batch.Verify(data[:h.Size])
		}
		if err == nil {
			err = visit(&h, data[:h.Size])
		}
		if err != nil {
			return err
		}
		data = data[h.Size:]
	}
	return nil
}

func (v *view) at(offset kafka.Offset) (entry, bool) {
	i, found := slices.BinarySearchFunc(v.entries, offset, func(e entry, offset kafka.Offset) int {
		return int(e.offset - offset)
	})
	if !found {
		return entry{}, false
	}
	return v.entries[i], true
}
