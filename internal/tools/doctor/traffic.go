package doctor

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/tools/admin"
)

// ever is the window of all that a partition has taken. Its end offset tells that, whatever the records'
// timestamps, and whatever retention and compaction have removed.
const ever time.Duration = 0

// written estimates how many records a partition took in the last while. It
// returns the time that they span, which is shorter if the log is younger or has been trimmed.
func (a *audit) written(log *admin.Log, while time.Duration) (records float64, window time.Duration) {
	since, ok := log.At[while]
	if !ok || log.First.IsZero() {
		return 0, while
	}
	return float64(log.End - since), min(while, max(a.Taken.Sub(log.First), admin.Behind))
}

// dated reports whether a log's timestamps can tell the age of its records: they are there, and not in the future.
func (a *audit) dated(log *admin.Log) bool {
	return log.Start == log.End || !log.First.IsZero() && log.First.Before(a.Taken.Add(admin.Behind))
}

const undated = "records have no timestamps, or future ones (set message.timestamp.type=LogAppendTime)"

// hasHistory reports whether the offsets by age are known for all of these partitions.
func hasHistory(partitions []*admin.Partition) bool {
	return len(partitions) > 0 &&
		!slices.ContainsFunc(partitions, func(p *admin.Partition) bool { return p.Log == nil || p.Log.At == nil })
}

func (a *audit) allDated(t *admin.Topic) bool {
	return !slices.ContainsFunc(t.Active(), func(p *admin.Partition) bool { return !a.dated(p.Log) })
}

// dailyRecords estimates what a topic with a history takes in a day.
func (a *audit) dailyRecords(t *admin.Topic) (total float64) {
	age := admin.Behind
	for _, p := range t.Active() {
		if _, window := a.written(p.Log, admin.Day); !p.Log.First.IsZero() {
			age = max(age, window)
		}
	}
	for _, p := range t.Active() {
		records, window := a.written(p.Log, admin.Day)
		if p.Log.Start > 0 { // retention by size trims the busiest partition soonest
			records = min(records*ratio(age, window), float64(p.Log.End))
		}
		total += records
	}
	return total * ratio(admin.Day, age)
}

// windows returns those over which the partitions of a topic with a history can be compared: the longest
// recent one that no partition has lost records of, and then ever.
func (a *audit) windows(t *admin.Topic) []time.Duration {
	for _, window := range []time.Duration{admin.Day, time.Hour, admin.Behind} {
		if a.allDated(t) && !slices.ContainsFunc(t.Active(), func(p *admin.Partition) bool {
			return p.Log.Start > 0 && p.Log.At[window] <= p.Log.Start
		}) {
			return []time.Duration{window, ever}
		}
	}
	return []time.Duration{ever}
}

// recordsIn returns what each active partition took within a window.
func recordsIn(t *admin.Topic, window time.Duration) []float64 {
	records := make([]float64, len(t.Active()))
	for i, p := range t.Active() {
		records[i] = float64(p.Log.End)
		if window != ever {
			records[i] -= float64(p.Log.At[window])
		}
	}
	return records
}

// weighable reports whether the size of each of a topic's logs tells the size of its records. It does not once
// compaction or tiering has removed some, nor if much of it may be a segment's deleted start.
func weighable(t *admin.Topic) bool {
	s := t.Settings
	return s != nil && !s.Compacted && !s.Tiered && !slices.ContainsFunc(t.Active(), func(p *admin.Partition) bool {
		return p.Log.Local > p.Log.Start || p.Log.Start > p.Log.End/4 && p.Bytes < 4*s.SegmentBytes
	})
}

// bytesOf weighs the records of each active partition.
func bytesOf(t *admin.Topic, records []float64) []float64 {
	bytes := make([]float64, len(records))
	for i, p := range t.Active() {
		bytes[i] = records[i] * p.RecordBytes()
	}
	return bytes
}
