package log

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Expired returns the start that the log would have without the extents that the policy no longer keeps.
func (l *Log) Expired(policy *Config, now kafka.Timestamp) kafka.Offset {
	l.mu.Lock()
	start, size := l.Start, l.size
	if l.isOffloaded() { // the oldest records go first, and the others at a later check
		to, watermark := l.offloadedTo, l.HighWatermark
		l.mu.Unlock()
		if !policy.Delete {
			return start
		}
		return min(l.expiredArchived(start, to, size, policy, now), watermark)
	}
	defer l.mu.Unlock()
	for i := range l.extents {
		e := &l.extents[i]
		oldest := Summary{Size: size, OldestSize: e.bytes, Oldest: e.age()}
		if e.end > l.HighWatermark || oldest.RetentionDue(policy) > now {
			break
		}
		start, size = e.end, size-int64(e.bytes)
	}
	return start
}

// AdvanceStart deletes the records below an offset. Its record must be durable, and ends at a position of the journal.
// An offset above the log's end leaves it empty, and ending there.
func (l *Log) AdvanceStart(start kafka.Offset, record datafile.Position, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied = record
	if start <= l.Start {
		return nil
	}
	// The start never passes the high watermark. So that had been there too, although replay does not know.
	never := func() bool { return false }
	if err := l.advanceHighWatermark(start, never, now); err != nil {
		return err
	}
	if l.HighWatermark < min(start, l.End) { // the start lies within a batch
		if err := l.advanceHighWatermark(l.pending.batches[0].End(), never, now); err != nil {
			return err
		}
	}
	l.Start = start
	l.HighWatermark = max(l.HighWatermark, start)
	l.End = max(l.End, start)
	l.epochs = l.epochs.from(start)
	l.dropBelowStart()
	l.checkBounds()
	return nil
}

// dropBelowStart takes the batches that hold only deleted or offloaded records out of the list.
func (l *Log) dropBelowStart() {
	start := l.localStart()
	l.splice(0, l.firstAbove(start))
	if len(l.extents) == 0 {
		l.segment = activeSegment{}
		return
	}
	if e := l.extents[0]; e.base < start {
		// If the index cannot be read now, the extent stays whole, and a repack leaves the deleted batches behind.
		index, err := e.index(l.host.Reader())
		if first := index.FirstAbove(start); err == nil && first > 0 && first < index.Len() {
			l.splice(0, 1, e.part(index, first, index.Len()))
		}
	}
}
