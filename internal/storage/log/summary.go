package log

import (
	"math"

	"github.com/partita-log/partita/internal/kafka"
)

// Never is a time that does not come.
const Never kafka.Timestamp = math.MaxInt64

// Summary is what is known of a log while it sleeps. It answers those who want no records, and tells, under any policy,
// when the log next needs work.
type Summary struct {
	Bounds
	Size   int64
	Oldest kafka.Timestamp // the age of the first extent

	ActiveSince            kafka.Timestamp // Never without an active segment
	CleanBytes, DirtyBytes int64           // below the active segment, that compaction has and has not seen
	DirtyAge, DirtySince   kafka.Timestamp // the age and the creation of the first dirty extent
	Horizon                kafka.Timestamp // when the first tombstones may go

	OldestSize            uint32      // of the first extent
	FirstEpoch, LastEpoch kafka.Epoch // of the batches at the start and at the end, or NoEpoch
	Keyed                 bool        // some record has had a key
	InTransaction         bool        // one is open at the log's end or at its high watermark
	Damaged               bool
	Offloaded             bool // the first records are only in the bucket, and no size or age counts those
}

// Empty describes a log that has never had a record.
var Empty = Summary{ActiveSince: Never, Horizon: Never, FirstEpoch: kafka.NoEpoch, LastEpoch: kafka.NoEpoch}

// Summary describes the log as it is now.
func (l *Log) Summary() Summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.summary()
}

// Outline is Summary without what compaction wants to know, which takes a look at every extent.
func (l *Log) Outline() Summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.outline()
}

func (l *Log) outline() Summary {
	s := Empty
	s.Bounds, s.Size = l.head.Bounds, l.size
	s.Keyed, s.Damaged, s.Offloaded = l.keyed, l.isDamaged, l.isOffloaded()
	s.InTransaction = l.hasOpenTransaction()
	s.FirstEpoch, s.LastEpoch = l.epochAt(l.Start), l.epochs.last()
	if len(l.extents) > 0 {
		s.OldestSize, s.Oldest = l.extents[0].bytes, l.extents[0].age()
	}
	return s
}

func (l *Log) summary() Summary {
	s := l.outline()
	if l.segment.bytes > 0 {
		s.ActiveSince = l.segment.created
	}
	for i := 0; i < len(l.extents) && l.isCleanable(&l.extents[i]); i++ {
		e := &l.extents[i]
		if e.end <= l.cleanedTo {
			s.CleanBytes += int64(e.bytes)
			s.Horizon = min(s.Horizon, e.horizon)
			continue
		}
		if s.DirtyBytes == 0 {
			s.DirtyAge, s.DirtySince = e.age(), e.created
		}
		s.DirtyBytes += int64(e.bytes)
	}
	return s
}

// isCleanable reports whether compaction may go on to an extent. It stops at damage: dropping a later tombstone would
// bring a record back if the damage were healed. So it would if the record had been offloaded.
func (l *Log) isCleanable(e *extent) bool {
	return !l.segment.holds(e) && e.end <= l.stable() && !e.damaged && !l.isOffloaded()
}

// RetentionDue returns when the first extent expires.
func (s *Summary) RetentionDue(p *Config) kafka.Timestamp {
	if !p.Delete || p.Carrying || s.Size == 0 {
		return Never
	}
	return s.due(p.RetentionMs, p.RetentionBytes)
}

// due returns when the first extent is beyond either limit. A negative one is none.
func (s *Summary) due(maxMs, maxBytes int64) kafka.Timestamp {
	switch {
	case maxBytes >= 0 && s.Size-int64(s.OldestSize) >= maxBytes:
		return 0
	case maxMs >= 0:
		return after(after(s.Oldest, maxMs), 1)
	}
	return Never
}

// CleaningDue returns when Compact next has something to do.
func (s *Summary) CleaningDue(p *Config) kafka.Timestamp {
	if !p.Compact || s.Size == 0 {
		return Never
	}
	return min(after(s.ActiveSince, p.rollMs()), s.passDue(p))
}

// passDue returns when rewriting the cleanable extents is worth its cost.
func (s *Summary) passDue(p *Config) kafka.Timestamp {
	horizon := s.Horizon
	if p.Carrying {
		horizon = Never
	}
	if s.DirtyBytes == 0 {
		return horizon
	}
	due := p.cleanableAt(s.DirtyAge)
	if float64(s.DirtyBytes) < p.MinCleanableRatio*float64(s.CleanBytes+s.DirtyBytes) {
		due = max(due, after(s.DirtySince, p.MaxCompactionLagMs))
	}
	return min(due, horizon)
}

// cleanableAt returns when an extent of that age may be compacted. Without a lag, a time in the future is no obstacle.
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
