package report

import "slices"

// Summary condenses one figure over the rounds.
type Summary struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Rounds []float64 `json:"rounds"`
}

// summarise needs at least one value.
func summarise(values []float64) Summary {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return Summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Rounds: values}
}

// overlaps reports whether the rounds fail to tell two figures apart.
func (s Summary) overlaps(other Summary) bool { return s.Min <= other.Max && other.Min <= s.Max }
