package log

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// TruncationEpoch returns how many truncations the log has had.
func (l *Log) TruncationEpoch() TruncationEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.truncationEpoch
}

// Expired returns the start that the log would have without the segments that the policy no longer keeps.
func (l *Log) Expired(policy *Config, now kafka.Timestamp) kafka.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	var size int64
	for _, seg := range l.segments {
		size += seg.Size
	}
	start := l.Start
	for _, seg := range l.segments {
		oldest := Summary{Size: size, OldestSize: seg.Size, Oldest: seg.age()}
		if seg.End > l.HighWatermark || oldest.RetentionDue(policy) > now {
			break
		}
		start, size = seg.End, size-seg.Size
	}
	return start
}

// AdvanceStart hides the records below an offset, and drops the segments that hold
// no others. The new start must be durable first, and not above the high watermark.
func (l *Log) AdvanceStart(start kafka.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advanceStart(start)
	l.checkBounds()
}

func (l *Log) advanceStart(start kafka.Offset) {
	if start > l.Start {
		l.Start, l.epochs = start, l.epochs.from(start)
		l.drop(0, l.firstAbove(start))
	}
}

// drop takes a run of segments out of the log. Their files stay until the next snapshot has been stored.
func (l *Log) drop(from, to int) {
	for _, seg := range l.segments[from:to] {
		l.dropped = append(l.dropped, seg.ID)
		if seg == l.active {
			l.active = nil
		}
	}
	l.segments = slices.Delete(l.segments, from, to)
}
