package log

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// ReadPast returns what a stored head says, and the position up to which it includes the journal's records.
func ReadPast(row []byte) (Past, datafile.Position, error) {
	h, _, err := decodeHead(row)
	if err != nil {
		return Past{}, 0, err
	}
	return Past{
		Bounds: h.Bounds, CleanedTo: h.cleanedTo, AbortedTo: h.abortedTo, UnmarkedTo: h.unmarkedTo, Keyed: h.keyed,
		OffloadedTo: h.offloadedTo, Lists: encode(h.lists)[1:],
	}, h.applied, nil
}

// Past returns that of a log that has adopted the archive.
func (h *ArchiveHead) Past() Past {
	lists := head{epochs: h.epochs, producers: h.producers}
	return Past{
		Bounds: Bounds{Start: h.Start, HighWatermark: h.End, End: h.End}, OffloadedTo: h.End, Keyed: h.keyed,
		Lists: encode(lists.lists)[1:],
	}
}

// StoredExtent is some batches of a data file. Ref is zero unless the file has their index.
type StoredExtent struct {
	Base, End                       kafka.Offset
	At                              datafile.Position
	Ref                             datafile.IndexRef
	First, Batches                  int // within that index
	MaxTimestamp, Created, Modified kafka.Timestamp
	Damaged                         bool
}

// Describe reads the row.
func (r ExtentRow) Describe() (StoredExtent, error) {
	var e extent
	err := e.decode(r)
	return StoredExtent{
		Base: e.base, End: e.end, At: e.at, Ref: e.ref, First: int(e.first), Batches: int(e.batches),
		MaxTimestamp: e.maxTimestamp, Created: e.created, Modified: e.modified, Damaged: e.damaged,
	}, err
}

// Includes reports whether the log's state already includes the batches up to an offset, so that they need no Note.
func (m *Import) Includes(end kafka.Offset) bool { return !m.resettles && end <= m.log.HighWatermark }

// KeepRow adds an extent as it was stored, with an index.
func (m *Import) KeepRow(row ExtentRow) error {
	var e extent
	err := e.decode(row)
	e.counted, e.changed = 0, true
	m.EndExtent()
	m.log.extents = append(m.log.extents, e)
	return err
}

// Keep is Index for a batch that has a number in a stored index, and a position in its file.
func (m *Import) Keep(h *batch.Header, data []byte, at datafile.Position, in *StoredExtent, number int) {
	l := m.log
	m.EndExtent()
	follows := func(e *extent) bool {
		return e.file() == at.File() && e.ref == in.Ref && int(e.first+e.batches) == number && !e.damaged
	}
	if n := len(l.extents); n == 0 || !follows(&l.extents[n-1]) {
		e := newExtent(h.Base, at, in.Created)
		e.ref, e.first = in.Ref, uint16(number)
		l.extents = append(l.extents, e)
	}
	e := &l.extents[len(l.extents)-1]
	e.add(h, data, at, in.Modified)
	e.entries = nil
}
