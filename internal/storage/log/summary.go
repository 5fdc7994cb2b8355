package log

import (
	"math"

	"github.com/partita-log/partita/internal/kafka"
)

// Never is a time that does not come.
const Never kafka.Timestamp = math.MaxInt64

// Summary is enough to tell, under any policy, when a log next needs work, without opening it.
type Summary struct {
	Start         kafka.Offset
	HighWatermark kafka.Offset
	Size          int64

	End                           kafka.Offset
	FirstEpoch, LastEpoch         kafka.Epoch // NoEpoch without batches
	Keyed, InTransaction, Damaged bool

	OldestSize int64           // of the first segment
	Oldest     kafka.Timestamp // the age of the first segment

	ActiveSince            kafka.Timestamp // Never without an active segment
	CleanBytes, DirtyBytes int64           // in sealed segments, that compaction has and has not seen
	DirtyAge, DirtySince   kafka.Timestamp // the age and the creation of the first dirty segment
	Horizon                kafka.Timestamp // when the first tombstones may go
}

// Summary describes the log as it is now.
func (l *Log) Summary() Summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.summary()
	s.End, s.Keyed, s.Damaged = l.End, l.keyed, l.failure != nil
	s.InTransaction = len(l.open) > 0 || len(l.pending.producers.firstOffsets()) > 0
	s.FirstEpoch, s.LastEpoch = kafka.NoEpoch, kafka.NoEpoch
	if n := len(l.epochs); n > 0 {
		s.LastEpoch = l.epochs[n-1].epoch
	}
	if n := l.epochs.upTo(l.Start); n > 0 {
		s.FirstEpoch = l.epochs[n-1].epoch
	}
	return s
}

func (l *Log) summary() Summary {
	s := Summary{Start: l.Start, HighWatermark: l.HighWatermark, ActiveSince: Never, Horizon: Never}
	for i, seg := range l.segments {
		s.Size += seg.Size
		if i == 0 {
			s.OldestSize, s.Oldest = seg.Size, seg.age()
		}
		switch {
		case seg == l.active:
			s.ActiveSince = seg.Created
		case seg.End <= l.cleanedTo:
			s.CleanBytes, s.Horizon = s.CleanBytes+seg.Size, min(s.Horizon, seg.Horizon)
		case seg.End <= l.stable():
			if s.DirtyBytes == 0 {
				s.DirtyAge, s.DirtySince = seg.age(), seg.Created
			}
			s.DirtyBytes += seg.Size
		}
	}
	return s
}

// RetentionDue returns when the first segment expires.
func (s Summary) RetentionDue(p *Config) kafka.Timestamp {
	switch {
	case !p.Delete || s.Size == 0:
		return Never
	case p.RetentionBytes >= 0 && s.Size-s.OldestSize >= p.RetentionBytes:
		return 0
	case p.RetentionMs >= 0:
		return after(after(s.Oldest, p.RetentionMs), 1)
	}
	return Never
}

// CleaningDue returns when Compact next has something to do.
func (s Summary) CleaningDue(p *Config) kafka.Timestamp {
	if !p.Compact || s.Size == 0 {
		return Never
	}
	return min(after(s.ActiveSince, p.rollMs()), s.passDue(p))
}

// passDue returns when rewriting the sealed segments is worth its cost.
func (s Summary) passDue(p *Config) kafka.Timestamp {
	if s.DirtyBytes == 0 {
		return s.Horizon
	}
	due := p.cleanableAt(s.DirtyAge)
	if float64(s.DirtyBytes) < p.MinCleanableRatio*float64(s.CleanBytes+s.DirtyBytes) {
		due = max(due, after(s.DirtySince, p.MaxCompactionLagMs))
	}
	return min(due, s.Horizon)
}

// cleanableAt returns when a segment of that age may be compacted. Without a lag, a time in the future is no obstacle.
func (p *Config) cleanableAt(age kafka.Timestamp) kafka.Timestamp {
	if p.MinCompactionLagMs == 0 {
		return 0
	}
	return after(age, p.MinCompactionLagMs)
}

// after adds a span that may be as long as Never.
func after(t kafka.Timestamp, ms int64) kafka.Timestamp {
	if sum := t + kafka.Timestamp(ms); sum >= t {
		return sum
	}
	return Never
}
