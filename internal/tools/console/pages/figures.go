package pages

import (
	"math"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/console/history"
)

// maxListedOffsets bounds the partitions whose offsets a list of topics or groups reads.
const maxListedOffsets = 200_000

// readListedOffsets reads those of the topics that fit within that bound.
func (v *visit) readListedOffsets(r *admin.Reader, topics []*admin.Topic) {
	var chosen []*admin.Topic
	left := maxListedOffsets
	for _, t := range topics {
		if len(t.Partitions) <= left {
			chosen, left = append(chosen, t), left-len(t.Partitions)
		}
	}
	if len(chosen) < len(topics) {
		v.lacks("Missing the offsets of "+words.Count(len(topics)-len(chosen), "topic"),
			"a list reads at most "+words.Count(maxListedOffsets, "partition")+". A row's own page has its figures")
	}
	r.ReadOffsets(v.Context(), chosen...)
}

func endOf(p *admin.Partition) int64 {
	if p.Log == nil {
		return unknown
	}
	return int64(p.Log.End)
}

// recordsOf counts offsets, so it includes markers and what compaction has removed.
func recordsOf(p *admin.Partition) int64 {
	if p.Log == nil {
		return unknown
	}
	return int64(p.Log.End - p.Log.Start)
}

func bytesOf(s *admin.Snapshot, p *admin.Partition) int64 {
	if !s.SizeKnown(p) {
		return unknown
	}
	return p.Bytes
}

func sizeOf(s *admin.Snapshot, t *admin.Topic) (bytes total) {
	for _, p := range t.Partitions {
		bytes.add(bytesOf(s, p))
	}
	return bytes
}

// trafficOf is in records a second. It is unknown unless every leader has told its part.
func trafficOf(recent history.Recent, t *admin.Topic) float64 {
	untold := func(p *admin.Partition) bool { return !recent.Told[kafka.NodeID(p.Leader)] }
	if slices.ContainsFunc(t.Partitions, untold) {
		return unknown
	}
	return recent.Rates[t.ID]
}

// topicRow sums a topic up.
type topicRow struct {
	Name                 string
	Internal             bool
	Partitions, Replicas int // Partitions leaves out the Retired
	Retired              int
	Goal                 *int
	Records, Bytes       total
	Traffic              string
	Spread               []int // of its records over its partitions, as shades
	health
}

func (v *visit) newTopicRow(s *admin.Snapshot, t *admin.Topic) topicRow {
	row := topicRow{
		Name: t.Name, Internal: kafka.IsInternalTopic(t.Name), Partitions: len(t.Active()),
		Replicas: t.ReplicationFactor(), Retired: t.Retired, Goal: t.Goal, Bytes: sizeOf(s, t),
	}
	row.count(v, t.Partitions)
	for _, p := range t.Partitions {
		row.Records.add(recordsOf(p))
	}
	row.Spread = spread(t.Partitions, row.Records.atLeast)
	return row
}

// topicTable is the view of a list of topics.
type topicTable struct {
	Rows []topicRow
	Sort sorting
}

func (v *visit) topicRows(s *admin.Snapshot, topics []*admin.Topic, recent history.Recent) (rows []topicRow) {
	unmeasured := false
	for _, t := range topics {
		row, rate := v.newTopicRow(s, t), trafficOf(recent, t)
		row.Traffic = perSecond(rate)
		unmeasured = unmeasured || rate == unknown && row.Offline+row.Unconfirmed == 0
		rows = append(rows, row)
	}
	if unmeasured {
		v.lacks("Missing traffic", "a node has just been paused, has yet to be upgraded, or has too many busy topics")
	}
	return rows
}

// spread is a heat map of one line, on the scale of heatmap.js. A cell that stands for several partitions shows
// the fullest, and is unknown if any of them is: that one may be the hot one.
func spread(partitions []*admin.Partition, sum int64) []int {
	const maxCells, shades, evenFactor = 48, 6, 4
	fullest := make([]total, min(len(partitions), maxCells))
	top := max(evenFactor*float64(sum)/float64(len(partitions)), 1)
	for i, p := range partitions {
		records := recordsOf(p)
		fullest[i*len(fullest)/len(partitions)].raise(total{max(records, 0), records == unknown})
		top = max(top, float64(records))
	}
	cells := make([]int, len(fullest))
	for i, records := range fullest {
		if records.partial {
			cells[i] = unknown
		} else if records.Any() {
			cells[i] = max(int(math.Round(math.Sqrt(float64(records.atLeast)/top)*shades)), 1)
		}
	}
	return cells
}
