package report

import (
	"math"
	"slices"
	"time"
)

// Summary condenses one figure over the rounds.
type Summary struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Rounds []float64 `json:"rounds"`
}

// Summarise needs at least one value.
func Summarise(values []float64) Summary {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return Summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Rounds: values}
}

// overlaps reports whether the rounds fail to tell two figures apart.
func (s Summary) overlaps(other Summary) bool { return s.Min <= other.Max && other.Min <= s.Max }

// Percentile returns, in milliseconds, the shortest of the times that at least that percentage
// of them do not exceed. It needs at least one, and sorts them.
func Percentile(times []time.Duration, percent float64) float64 {
	slices.Sort(times)
	rank := int(math.Ceil(percent * float64(len(times)) / 100))
	return float64(times[max(rank, 1)-1]) / float64(time.Millisecond)
}
