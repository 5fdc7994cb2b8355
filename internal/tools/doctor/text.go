package doctor

import (
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// percent writes a share of 1, and calls nothing 0% or 100% that is not.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.005:
		return "under 1%"
	case share < 1 && share >= 0.995:
		return "over 99%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func ratio[N words.Whole](part, whole N) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// span writes a duration in one unit, rounded down.
func span(d time.Duration) string {
	switch {
	case d >= 2*admin.Day:
		return words.Count(int(d/admin.Day), "day")
	case d >= 2*time.Hour:
		return words.Count(int(d/time.Hour), "hour")
	case d >= 2*time.Minute:
		return words.Count(int(d/time.Minute), "minute")
	case d >= time.Second:
		return words.Count(int(d/time.Second), "second")
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}

func size(bytes float64) string { return units.Bytes(bytes).String() }

// numbered writes "partition 3" or "partitions 0-3,7", and only the count where that would be long.
func numbered(partitions []int32) string {
	ranges := words.Ranges(partitions)
	switch {
	case len(partitions) == 1:
		return "partition " + ranges
	case len(ranges) > 24:
		return words.Count(len(partitions), "partition")
	}
	return "partitions " + ranges
}

// agree picks the form of a verb that goes with a count.
func agree[N words.Whole](n N, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}
