package log

import (
	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/journal"
)

// salvageIndex returns the index of as many of a damaged extent's first batches as can be vouched for. It opens the
// file anew, since an operator may have put it back. Unless the index is exact, it is made of headers that no checksum
// has covered, and an entry proves nothing before its batch has been read.
func (l *Log) salvageIndex(v *view) (index datafile.Index, exact bool, err error) {
	v.reader.Reopen(v.file())
	index, err = v.index(v.reader)
	if !datafile.IsDamage(err) {
		return index, true, err
	}
	index = datafile.Index{Base: v.base}
	// Kafka's checksum leaves out the offset and the epoch. A batch has the right ones if it begins where the one
	// before it ended, in the epoch that the log has there.
	proven, next := 0, v.base
	add := func(h *batch.Header, data []byte, at datafile.Position) {
		if index.Len() == int(v.batches) || h.End() <= next || h.End() > v.end {
			return
		}
		if proven == index.Len() && h.Base == next && h.Epoch == l.EpochAt(h.End()-1) {
			proven++
		}
		index.Entries, next = datafile.AppendEntry(index.Entries, h, data, at.Byte()), h.End()
	}
	if v.file().IsPack() {
		err = v.reader.Walk(v.at, v.bytes, add)
	} else {
		err = journal.Scan(v.reader.FS(), v.file(), func(r *journal.Record, at datafile.Position) bool {
			if r.Owner == l.host.Owner() {
				eachBatch(r.Data, func(h *batch.Header, data []byte) {
					if at >= v.at {
						add(h, data, at)
					}
					at += datafile.Position(h.Size)
				})
			}
			return next < v.end
		})
		proven = index.Len() // a journal record's checksum covers the headers
	}
	if err != nil && !datafile.IsDamage(err) {
		return index, false, err
	}
	if v.batches == v.ref.Batches && envelope.Checksum(index.Entries) == v.ref.Sum {
		return index, true, nil
	}
	if v.isBare() { // what lies at its position may be another log's
		proven = 0
	}
	return index.Slice(0, proven), !v.file().IsPack(), nil
}

// eachBatch visits batches that have been verified.
func eachBatch(data []byte, visit func(h *batch.Header, data []byte)) {
	for len(data) > 0 {
		h, err := batch.ParseHeader(data)
		if err != nil {
			return
		}
		visit(&h, data[:h.Size])
		data = data[h.Size:]
	}
}

// readOwn returns the batch of an index that holds an offset, or nil if that cannot be read. Either way it returns
// where to go on.
func (v *view) readOwn(index datafile.Index, from kafka.Offset) (data []byte, next kafka.Offset, err error) {
	i := index.FirstAbove(from)
	if i == index.Len() {
		return nil, v.end, nil
	}
	data = make([]byte, index.Size(i))
	_, err = v.reader.Batches(v.file(), index.Slice(i, i+1), data)
	if datafile.IsDamage(err) {
		return nil, index.End(i), nil
	}
	return data, index.End(i), err
}
