// Package report turns measurements into medians, spreads and ratios, as a table or as JSON.
// A megabyte is a million bytes, and a gigabyte a thousand of those.
package report

import (
	"cmp"
	"slices"
)

// Work is what a broker did in a span of time.
type Work struct {
	Bytes      int64
	Seconds    float64
	CPUSeconds float64 // zero if unknown
}

// Plus adds two spans.
func (w Work) Plus(other Work) Work {
	return Work{w.Bytes + other.Bytes, w.Seconds + other.Seconds, w.CPUSeconds + other.CPUSeconds}
}

// MBPerSecond is the throughput.
func (w Work) MBPerSecond() float64 { return float64(w.Bytes) / 1e6 / w.Seconds }

// Sample is one round of one row on one broker.
type Sample struct {
	Row, Broker string
	Work
}

// Pair names two brokers to compare.
type Pair struct {
	Broker   string `json:"broker"`
	Baseline string `json:"baseline"`
}

// Report is the outcome of a benchmark.
type Report struct {
	Machine     string       `json:"machine"`
	Results     []Result     `json:"results"`
	Comparisons []Comparison `json:"comparisons"`
}

// Result is all rounds of one row on one broker.
type Result struct {
	Row         string  `json:"row"`
	Broker      string  `json:"broker"`
	MBPerSecond Summary `json:"mb_per_second"`
	// CPUSecondsPerGB is nil if a round has no CPU time.
	CPUSecondsPerGB *Summary `json:"cpu_seconds_per_gb,omitempty"`
}

// Comparison divides a broker's medians by its baseline's.
type Comparison struct {
	Row string `json:"row"`
	Pair
	Throughput float64 `json:"throughput_ratio"`
	CPU        float64 `json:"cpu_ratio,omitzero"`
	// WithinSpread says that the two ranges of throughput overlap.
	WithinSpread bool `json:"within_spread"`
}

// New summarises samples in the order of rows, and compares each pair wherever both were measured.
func New(machine string, rows []string, pairs []Pair, samples []Sample) Report {
	r := Report{Machine: machine, Results: []Result{}, Comparisons: []Comparison{}}
	for _, row := range rows {
		rounds := map[string][]Work{}
		for _, sample := range samples {
			if sample.Row == row {
				rounds[sample.Broker] = append(rounds[sample.Broker], sample.Work)
			}
		}
		var results []Result
		for broker, work := range rounds {
			results = append(results, newResult(row, broker, work))
		}
		slices.SortFunc(results, func(a, b Result) int { return cmp.Compare(a.Broker, b.Broker) })
		r.Results = append(r.Results, results...)
		for _, pair := range pairs {
			if ours, theirs := rounds[pair.Broker], rounds[pair.Baseline]; ours != nil && theirs != nil {
				r.Comparisons = append(r.Comparisons, compare(newResult(row, pair.Broker, ours), newResult(row, pair.Baseline, theirs)))
			}
		}
	}
	return r
}

func newResult(row, broker string, rounds []Work) Result {
	var speeds, costs []float64
	for _, work := range rounds {
		speeds = append(speeds, work.MBPerSecond())
		costs = append(costs, work.CPUSeconds/(float64(work.Bytes)/1e9))
	}
	result := Result{Row: row, Broker: broker, MBPerSecond: summarise(speeds)}
	if cost := summarise(costs); cost.Min > 0 {
		result.CPUSecondsPerGB = &cost
	}
	return result
}

func compare(ours, theirs Result) Comparison {
	c := Comparison{
		Row: ours.Row, Pair: Pair{ours.Broker, theirs.Broker},
		Throughput:   ours.MBPerSecond.Median / theirs.MBPerSecond.Median,
		WithinSpread: ours.MBPerSecond.overlaps(theirs.MBPerSecond),
	}
	if ours.CPUSecondsPerGB != nil && theirs.CPUSecondsPerGB != nil {
		c.CPU = ours.CPUSecondsPerGB.Median / theirs.CPUSecondsPerGB.Median
	}
	return c
}
