package log

import (
	"bytes"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Past is what was last stored of a log that is being imported. The zero value is a log that has never had a record.
type Past struct {
	Bounds
	CleanedTo, AbortedTo, UnmarkedTo kafka.Offset
	OffloadedTo                      kafka.Offset
	Keyed                            bool
	// Lists are the epochs and the producers, coded as at the end of a head.
	Lists []byte
}

// Import makes the rows of a log from batches that no running store has written. It is told, in this order: what has
// happened since its Past (Truncate, StartAt), the stored aborts, and then every batch, by offset.
type Import struct {
	log   *Log
	owner datafile.Owner
	now   kafka.Timestamp
	start kafka.Offset
	// resettles means that the producers are worked out anew, since the stored ones include batches that are gone.
	resettles bool
	unindexed *datafile.Writer // takes the index of the last extent, which is still growing; or nil
}

// Origin is where some imported batches are, and what is known of their times.
type Origin struct {
	Pack              *datafile.Writer
	Created, Modified kafka.Timestamp
}

// NewImport begins with what was stored.
func NewImport(owner datafile.Owner, past *Past, now kafka.Timestamp) (*Import, error) {
	l := New(nil)
	l.head = head{
		Bounds: past.Bounds, cleanedTo: past.CleanedTo, abortedTo: past.AbortedTo, unmarkedTo: past.UnmarkedTo,
		offloadedTo: past.OffloadedTo, keyed: past.Keyed,
	}
	if past.Start < 0 || past.Start > past.HighWatermark || past.HighWatermark > past.End {
		return nil, errMalformed
	}
	if past.Lists != nil {
		if err := decode(append([]byte{rowVersion}, past.Lists...), l.lists); err != nil {
			return nil, err
		}
	}
	l.open = l.producers.firstOffsets()
	return &Import{log: l, owner: owner, now: now, start: l.Start}, nil
}

// Start returns where the log will start. Batches that end at or below it are only noted.
func (m *Import) Start() kafka.Offset { return m.start }

// End returns the log's end so far.
func (m *Import) End() kafka.Offset { return m.log.End }

// Epoch returns the epoch that wrote an offset, and the last one for an offset past the end. It may be NoEpoch.
func (m *Import) Epoch(offset kafka.Offset) kafka.Epoch {
	return m.log.epochs[:m.log.epochs.upTo(offset)].last()
}

// Truncate takes back what the Past says of the offsets from end on.
func (m *Import) Truncate(end kafka.Offset) {
	l := m.log
	if end >= l.End {
		return
	}
	l.End = end
	l.Start = min(l.Start, end)
	m.start = l.Start
	l.cleanedTo = min(l.cleanedTo, end)
	l.unmarkedTo = min(l.unmarkedTo, end)
	l.offloadedTo = min(l.offloadedTo, end)
	l.epochs = l.epochs[:l.epochs.upTo(end-1)]
	if end < l.HighWatermark {
		l.HighWatermark = end
		l.producers, l.open = nil, nil
		m.resettles = true
	}
}

// StartAt deletes the records below an offset.
func (m *Import) StartAt(start kafka.Offset) { m.start = max(m.start, start) }

// AddAbort takes the stored aborts, by their markers.
func (m *Import) AddAbort(a Abort) {
	if a.Marker < m.log.HighWatermark {
		m.log.noteAbort(a)
	}
}

// SkipTo passes over missing batches below the start. It forgets the producers, whose later batches they may have been.
func (m *Import) SkipTo(offset kafka.Offset) {
	l := m.log
	l.End, l.HighWatermark = offset, offset
	l.producers, l.open = nil, nil
}

// Note brings the log's state up to a batch that has been verified.
func (m *Import) Note(h *batch.Header, data []byte) {
	l := m.log
	if h.End() > l.End {
		if h.Base > l.End {
			l.unmarkedTo = h.Base
		}
		l.epochs = l.epochs.with(h.Epoch, l.End)
		l.End = h.End()
		l.keyed = l.keyed || hasKey(h, data)
	}
	verdict, _ := readVerdict(h, data) // a marker that cannot be read commits nothing
	switch b := (placed{*h, verdict}); {
	case h.End() <= l.HighWatermark:
		if m.resettles {
			l.settle(&b, m.now)
		}
	case h.Base < m.start: // the start never passes the high watermark, so that had been there too
		l.pass(&b, m.now)
	default:
		l.track(b, m.now)
	}
}

func hasKey(h *batch.Header, data []byte) (keyed bool) {
	if h.Attributes.Has(batch.Control) {
		return false
	}
	err := batch.Each(h, data, func(r *batch.Record) bool {
		keyed = r.Key != nil
		return !keyed
	})
	return keyed || err != nil
}

// Index adds a batch that has been noted, and that is at a position of a pack.
func (m *Import) Index(h *batch.Header, data []byte, at datafile.Position, from Origin) {
	l := m.log
	if m.unindexed == nil || !l.extents[len(l.extents)-1].takes(h, at) {
		m.EndExtent()
		l.extents = append(l.extents, newExtent(h.Base, at, from.Created))
		m.unindexed = from.Pack
	}
	l.extents[len(l.extents)-1].add(h, data, at, from.Modified)
}

// EndExtent writes the index of the last batches. It must precede the end of their pack.
func (m *Import) EndExtent() {
	if m.unindexed != nil {
		e := &m.log.extents[len(m.log.extents)-1]
		e.ref = m.unindexed.AddIndex(m.owner, datafile.Index{Base: e.base, Entries: e.entries})
		e.entries, m.unindexed = nil, nil
	}
}

// Loss is a range of offsets whose batches cannot be read.
type Loss struct {
	From, To     kafka.Offset
	MaxTimestamp kafka.Timestamp // none of them was later, or NoTimestamp
}

// Lose adds a loss as damage, at a position. The pack lists it like any extent, as one batch that no bytes match.
func (m *Import) Lose(loss Loss, at datafile.Position, in Origin) {
	l := m.log
	m.EndExtent()
	l.End = max(l.End, loss.To)
	noBatch := bytes.Repeat([]byte{0xff}, batch.HeaderBytes)
	e := newExtent(max(loss.From, m.start), at, in.Created)
	h := batch.Header{Base: loss.To - 1, Size: len(noBatch), Count: 1, MaxTimestamp: loss.MaxTimestamp}
	e.add(&h, noBatch, at, in.Modified)
	e.base = max(e.base, e.end-datafile.MaxOffsets) // only compaction leaves a wider span, and that is nearly all gaps
	e.damaged = true
	l.extents = append(l.extents, e)
	m.unindexed = in.Pack
	m.EndExtent()
	// To the log that index is damaged too. A Patch would take it for proof that there was only one batch.
	l.extents[len(l.extents)-1].ref.Sum ^= 1
}

// SetActive makes the batches from an offset on the active segment.
func (m *Import) SetActive(base kafka.Offset, bytes int64, created kafka.Timestamp) {
	m.log.segment = activeSegment{base, bytes, created}
}

// Finish returns all of the log's rows.
func (m *Import) Finish() (Snapshot, error) {
	l := m.log
	m.EndExtent()
	l.Start = m.start
	l.HighWatermark = max(l.HighWatermark, l.Start)
	l.End = max(l.End, l.Start)
	l.epochs = l.epochs.from(l.Start)
	for i := range l.extents {
		l.size += int64(l.extents[i].bytes)
		l.isDamaged = l.isDamaged || l.extents[i].damaged
	}
	if len(l.extents) == 0 {
		l.segment = activeSegment{}
	}
	return l.Snapshot(0)
}
