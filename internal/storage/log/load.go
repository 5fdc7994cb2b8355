package log

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/journal"
)

// ErrInconsistent means that the journal's records do not fit the rows of their log.
var ErrInconsistent = errors.New("the journal does not match the tables")

// Loading is a log as its snapshots left it, which takes the journal's records until it is finished.
type Loading struct {
	log     *Log
	tracked bool // the batches above the high watermark have been read
}

// Load begins with a head and the rows of the extents, in order. Without a head the log is new.
func Load(host Host, head []byte, rows []ExtentRow) (*Loading, error) {
	l := New(host)
	var summary Summary
	if head != nil {
		var err error
		l.head, summary, err = decodeHead(head)
		if err != nil {
			return nil, err
		}
	}
	l.open = l.producers.firstOffsets()
	l.aborts.from = l.HighWatermark
	l.extents = make([]extent, len(rows))
	var end kafka.Offset
	for i, row := range rows {
		e := &l.extents[i]
		if err := e.decode(row); err != nil {
			return nil, err
		}
		if e.base < end || e.end > l.End {
			return nil, fmt.Errorf("its extent from %d to %d overlaps another, or the log's end", e.base, e.end)
		}
		end = e.end
		l.size += int64(e.bytes)
		l.isDamaged = l.isDamaged || e.damaged
	}
	if l.size != summary.Size {
		return nil, fmt.Errorf("its extents have %d bytes where its head counts %d", l.size, summary.Size)
	}
	return &Loading{log: l}, nil
}

// Replay takes the log's next record from the journal, which ends at a position. It must be given all those in the
// files that have no directory. One that the head includes changes nothing, and only gives its batches' positions.
func (g *Loading) Replay(r *journal.Record, end datafile.Position, now kafka.Timestamp) error {
	l := g.log
	at := end - datafile.Position(len(r.Data))
	if r.Kind == journal.Adopt {
		return g.replayAdoption(r, end, now)
	}
	batches, err := parseBatches(make([]placed, 0, 1), r.Data)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInconsistent, err)
	}
	//rule:storage-replay-only-later
	if end <= l.applied {
		l.reindex(batches, r.Data, at)
		return nil
	}
	if err := g.track(now); err != nil {
		return err
	}
	switch {
	case r.Kind == journal.Truncate:
		return l.Truncate(r.Offset, end, now)
	case r.Kind == journal.Start:
		return l.AdvanceStart(r.Offset, end, now)
	case batches[0].Base < l.End:
		return fmt.Errorf("%w: it has a batch at offset %d, below the end %d", ErrInconsistent, batches[0].Base, l.End)
	}
	l.add(batches, r.Data, at, r.Flags, now)
	return nil
}

func (g *Loading) replayAdoption(r *journal.Record, end datafile.Position, now kafka.Timestamp) error {
	if end <= g.log.applied {
		return nil
	}
	head, err := DecodeArchiveHead(r.Data)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInconsistent, err)
	}
	if err := g.track(now); err != nil {
		return err
	}
	return g.log.Adopt(head, end, now)
}

// reindex gives the batches that the log still has at those positions their entries.
func (l *Log) reindex(batches []placed, data []byte, at datafile.Position) {
	for i := range batches {
		h := &batches[i].Header
		// An extent's batches follow each other in the journal too. So one with the same offsets that a truncation took
		// lies before its first, or after its last.
		if n := l.firstAbove(h.End() - 1); n < len(l.extents) {
			e := &l.extents[n]
			if e.file() == at.File() && e.at <= at && e.base < h.End() && e.lacksEntries() {
				e.entries = datafile.AppendEntry(e.entries, h, data, at.Byte())
			}
		}
		data = data[h.Size:]
		at += datafile.Position(h.Size)
	}
}

func (e *extent) lacksEntries() bool {
	return e.ref.Batches == 0 && len(e.entries) < int(e.batches)*datafile.EntryBytes
}

func (g *Loading) track(now kafka.Timestamp) error {
	if g.tracked {
		return nil
	}
	g.tracked = true
	for i := range g.log.extents {
		if e := &g.log.extents[i]; e.lacksEntries() {
			return fmt.Errorf("%w: %s lacks offsets %d to %d", ErrInconsistent, e.file().Name(), e.base, e.end-1)
		}
	}
	return g.log.retrack(now)
}

// Finish returns the log.
func (g *Loading) Finish(now kafka.Timestamp) (*Log, error) { return g.log, g.track(now) }
