package log

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// maxExtentBytes bounds what retention deletes, and a rewrite copies, in one piece.
const maxExtentBytes = 32 << 20

// extent is a run of a log's batches in one file. It is guarded by its log's lock, and readers work on a copy.
type extent struct {
	// Its batches end above base, and the last ends at end. The next extent's base is at or above that.
	base, end kafka.Offset
	at        datafile.Position // of its first batch

	maxTimestamp      kafka.Timestamp
	created, modified kafka.Timestamp // by the broker's clock
	horizon           kafka.Timestamp // the earliest delete horizon of its batches, or Never

	// entries is its index, until its file has that. It is only ever appended to or replaced.
	entries []byte
	// ref names the stored index that it is a part of, from the batch with number first on.
	ref            datafile.IndexRef
	first, batches uint16
	bytes          uint32

	counted uint32 // its bytes as of its row, or 0 if it has none
	changed bool   // since the last snapshot
	damaged bool   // its batches cannot be read
}

func newExtent(base kafka.Offset, at datafile.Position, now kafka.Timestamp) extent {
	return extent{
		base: base, end: base, at: at, maxTimestamp: kafka.NoTimestamp, created: now, modified: now, horizon: Never,
	}
}

func (e *extent) file() datafile.ID { return e.at.File() }

// isBare reports whether the extent has no room for a record. Import.Lose makes such extents, for any span of offsets.
func (e *extent) isBare() bool { return e.bytes == batch.HeaderBytes }

// takes reports whether a batch at a position may join the extent.
func (e *extent) takes(h *batch.Header, at datafile.Position) bool {
	return e.file() == at.File() && e.batches < datafile.MaxBatches && int(e.bytes)+h.Size <= maxExtentBytes &&
		h.End()-e.base <= datafile.MaxOffsets
}

// add accounts for a batch that follows the extent's last one. Data begins with that batch.
func (e *extent) add(h *batch.Header, data []byte, at datafile.Position, now kafka.Timestamp) {
	e.entries = datafile.AppendEntry(e.entries, h, data, at.Byte())
	e.end = h.End()
	e.batches++
	e.bytes += uint32(h.Size)
	e.maxTimestamp = max(e.maxTimestamp, h.MaxTimestamp)
	e.modified = now
	if h.Attributes.Has(batch.DeleteHorizon) {
		e.horizon = min(e.horizon, h.BaseTimestamp)
	}
	e.changed = true
}

// age is the time that retention and the compaction lag count from.
func (e *extent) age() kafka.Timestamp {
	if e.maxTimestamp < 0 {
		return e.modified
	}
	return e.maxTimestamp
}

// index returns the extent's index, from memory or from its file.
func (e *extent) index(r datafile.Reader) (datafile.Index, error) {
	if e.entries != nil {
		return datafile.Index{Base: e.base, Entries: e.entries}, nil
	}
	whole, err := r.Index(e.file(), e.ref, e.base)
	if err != nil {
		return datafile.Index{}, err
	}
	index := whole.Slice(int(e.first), int(e.first+e.batches))
	index.Base = e.base
	// A truncation that could not read the index has lowered the end alone.
	return index.Slice(0, index.FirstAbove(e.end)), nil
}

// part returns an extent with some of e's batches, which must be at least one. It is given e's index.
func (e *extent) part(index datafile.Index, from, to int) extent {
	index = index.Slice(from, to)
	p := *e
	p.base, p.end = index.Base, index.End(index.Len()-1)
	p.at = e.file().At(index.Position(0))
	p.first, p.batches = e.first+uint16(from), uint16(index.Len())
	p.bytes = uint32(index.Bytes())
	p.maxTimestamp = kafka.NoTimestamp
	for i := range index.Len() {
		p.maxTimestamp = max(p.maxTimestamp, index.MaxTimestamp(i))
	}
	if e.entries != nil {
		p.entries = index.Entries
	}
	return p
}

// splice puts extents in the place of a run of the log's. It is the only way in which one leaves the list.
func (l *Log) splice(from, to int, with ...extent) {
	if from == to && len(with) == 0 {
		return
	}
	for i := from; i < to; i++ {
		e := &l.extents[i]
		l.size -= int64(e.bytes)
		if e.counted > 0 {
			l.dropped = append(l.dropped, extent{base: e.base, at: e.at, counted: e.counted})
		}
	}
	for i := range with {
		with[i].counted, with[i].changed = 0, true
		l.size += int64(with[i].bytes)
		l.isDamaged = l.isDamaged || with[i].damaged
	}
	l.growing = l.growing && to < len(l.extents)
	l.extents = slices.Replace(l.extents, from, to, with...)
	l.isDamaged = l.isDamaged && slices.ContainsFunc(l.extents, func(e extent) bool { return e.damaged })
	l.checkExtents(from, from+len(with))
}
