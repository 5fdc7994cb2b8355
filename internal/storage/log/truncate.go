package log

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka"
)

var errHalfTruncated = errors.New("a cut of the log failed halfway; restart the broker to finish it")

// Truncation drops the end of a log. It must be durable before the log applies it.
type Truncation struct {
	Epoch TruncationEpoch // the one that it starts
	End   kafka.Offset
}

// PlanTruncation returns the truncation that drops the batch holding an offset and all later
// ones, and false if there are none. The log must not grow until it is applied.
func (l *Log) PlanTruncation(offset kafka.Offset) (Truncation, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil || offset >= l.End {
		return Truncation{}, false, l.failure
	}
	truncation := Truncation{Epoch: l.truncationEpoch + 1, End: max(offset, 0)}
	if i := l.firstAbove(truncation.End); i < len(l.segments) {
		// The new end is that of a kept batch, so that recovery can reach it without reading what was truncated.
		kept, err := l.prefix(l.segments[i], truncation.End)
		if err != nil {
			return Truncation{}, false, err
		}
		truncation.End = min(truncation.End, kept.End)
	}
	return truncation, true, nil
}

// Truncate applies a truncation. After an error the log takes no more snapshots, and only Open can
// finish the truncation.
func (l *Log) Truncate(truncation Truncation, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	shortened, err := l.truncateTo(truncation.End, now)
	if err == nil {
		l.seal()
		l.truncationEpoch = truncation.Epoch
		l.checkBounds()
		l.checkSegments()
		err = l.retrack(now)
	}
	if err == nil && shortened != nil {
		err = l.files.Truncate(shortened.name, shortened.Size)
	}
	if err != nil {
		l.failure = errHalfTruncated
	}
	return err
}

// truncateTo forgets all that lies above end, and changes no file. It returns the segment that it shortened, if any.
func (l *Log) truncateTo(end kafka.Offset, now kafka.Timestamp) (shortened *segment, err error) {
	if end >= l.End {
		return nil, nil
	}
	keep := l.firstAbove(end)
	if keep < len(l.segments) {
		seg := l.segments[keep]
		kept, err := l.prefix(seg, end)
		if err != nil {
			return nil, err
		}
		if kept.Size > 0 {
			seg.segmentInfo = kept
			seg.recent = nil
			seg.changed = true
			shortened = seg
			keep++
		}
	}
	l.drop(keep, len(l.segments))
	l.active, l.resume = nil, resumePoint{}
	l.End, l.Start = end, min(l.Start, end)
	l.drop(0, l.firstAbove(l.Start))
	l.cleanedTo, l.unmarkedTo, l.forgottenTo = min(l.cleanedTo, end), min(l.unmarkedTo, end), min(l.forgottenTo, end)
	l.epochs = l.epochs[:l.epochs.upTo(end-1)]
	if end >= l.HighWatermark {
		return shortened, nil
	}

	// The stored producer state includes batches that are gone.
	l.HighWatermark = end
	l.producers = nil
	l.open = nil
	l.aborts.truncate(end)
	return shortened, l.eachHeader(0, func(b placed) bool {
		l.settle(&b, now)
		return true
	})
}

// prefix describes seg without its batches that end above an offset. It reads nothing past a batch that ends there.
func (l *Log) prefix(seg *segment, end kafka.Offset) (segmentInfo, error) {
	kept := seg.segmentInfo
	kept.Size = 0
	v := l.view(seg, seg.Size)
	// An entry names a batch that may itself be truncated. Then the one before it is needed, for its end.
	for bound := end; kept.Size == 0; {
		entry := v.lookup(func(e indexEntry) bool { return e.Offset < bound })
		kept.End = seg.ID.Base
		kept.MaxTimestamp = entry.MaxBefore
		bound = entry.Offset
		if end <= seg.ID.Base {
			break
		}
		err := v.walk(entry.Position, func(c *cursor) bool {
			if c.End() <= end {
				kept.End, kept.Size = c.End(), c.position+int64(c.Size)
				kept.MaxTimestamp = max(kept.MaxTimestamp, c.MaxTimestamp)
			}
			return c.End() < end
		})
		if err != nil {
			return segmentInfo{}, l.explain(&v, err)
		}
		if entry.Position == 0 {
			break
		}
	}
	return kept, nil
}
