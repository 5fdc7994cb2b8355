package doctor

import (
	"slices"
	"time"
)

// written estimates how many records a partition took in the last while. It
// returns the time that they span, which is shorter if the log is younger or has been trimmed.
func (s *Snapshot) written(log *Log, while time.Duration) (records float64, window time.Duration) {
	since, ok := log.At[while]
	if !ok || log.First.IsZero() {
		return 0, while
	}
	return float64(log.End - since), min(while, max(s.Taken.Sub(log.First), Behind))
}

// recordBytes is the mean size of a record as stored, or 0 if unknown.
func (p *Partition) recordBytes() float64 {
	if p.Log == nil {
		return 0
	}
	return ratio(p.Bytes, int64(p.Log.End-p.Log.Start))
}

// traffic is what a topic's partitions took in the last day.
type traffic struct {
	records []float64 // by partition
	total   float64
	window  time.Duration // a day, or less for a young topic
}

// traffic is false if the offsets of a partition are unknown.
func (a *audit) traffic(t *Topic) (traffic, bool) {
	tr := traffic{window: Behind}
	if len(t.Partitions) == 0 ||
		slices.ContainsFunc(t.Partitions, func(p *Partition) bool { return p.Log == nil || p.Log.At == nil }) {
		return tr, false
	}
	for _, p := range t.Partitions {
		if _, window := a.written(p.Log, Day); !p.Log.First.IsZero() {
			tr.window = max(tr.window, window)
		}
	}
	for _, p := range t.Partitions {
		records, window := a.written(p.Log, Day)
		if p.Log.Start > 0 { // retention by size trims the busiest partition soonest
			records = min(records*ratio(tr.window, window), float64(p.Log.End))
		}
		tr.records, tr.total = append(tr.records, records), tr.total+records
	}
	return tr, true
}

// established returns how many of a topic's partitions were there for all of
// the window. The rest were added during it: they come last, and began late.
func (a *audit) established(t *Topic, window time.Duration) int {
	began := a.Taken.Add(-window).Add(max(window/10, time.Minute))
	count, written := len(t.Partitions), false
	for ; count > 0; count-- {
		log := t.Partitions[count-1].Log
		if log.Start > 0 || !log.First.IsZero() && log.First.Before(began) {
			break
		}
		written = written || log.End > 0
	}
	if !written || count == 0 {
		return len(t.Partitions)
	}
	return count
}
