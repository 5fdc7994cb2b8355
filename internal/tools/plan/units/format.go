package units

import (
	"math"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
)

// slack is the relative error that floating point may have left in a quotient that is really whole.
const slack = 1e-13

// Ceil rounds up, but takes 10.000000000000002 for 10.
func Ceil(x float64) float64 { return math.Ceil(x * (1 - slack)) }

// Floor rounds down, but takes 1.9999999999999998 for 2.
func Floor(x float64) float64 { return math.Floor(x * (1 + slack)) }

// Number writes a number that is not negative to three digits, or whole if it has more.
func Number(x float64) string {
	if x >= 100 && x < 1e18 {
		return words.Number(int64(math.Round(x)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64) // it has just been formatted
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Percent writes a share: 67%. One below a hundredth keeps its decimals.
func Percent(share float64) string {
	if share >= 0.01 {
		return Number(math.Round(share*100)) + "%"
	}
	return Number(share*100) + "%"
}

// String writes the size in decimal units: 1.5 GB.
func (b Bytes) String() string {
	names := []string{"B", "KB", "MB", "GB", "TB", "PB"}
	for ; b >= 999.5 && len(names) > 1; names = names[1:] {
		b /= 1000
	}
	return Number(float64(b)) + " " + names[0]
}

// Binary writes the size in the units of memory and of Kafka's settings: 192 KiB.
func (b Bytes) Binary() string {
	names := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; b >= 1024 && len(names) > 1; names = names[1:] {
		b /= 1024
	}
	return Number(float64(b)) + " " + names[0]
}

// String writes the rate by the second, or by the day if that would be below 1.
func (r Rate) String() string {
	amount, per := r.PerSecond, "/s"
	if amount > 0 && amount < 1 {
		amount, per = amount*float64(Day), "/day"
	}
	if r.Records {
		return Number(amount) + " records" + per
	}
	return Bytes(amount).String() + per
}

// Word writes a quantity as one word for a command line or a file: 5000records/s.
func Word(quantity string) string { return strings.NewReplacer(" ", "", ",", "").Replace(quantity) }

// String writes the time in the largest unit that suits it: 90 min, 7 days.
func (s Seconds) String() string {
	if s == Year {
		return "1 year"
	}
	for _, unit := range []struct {
		from, length Seconds
		name         string
	}{
		{2 * Year, Year, "years"}, {2 * Day, Day, "days"}, {2 * Hour, Hour, "h"}, {2 * Minute, Minute, "min"},
		{1, 1, "s"},
	} {
		if s >= unit.from {
			return Number(float64(s/unit.length)) + " " + unit.name
		}
	}
	return Number(float64(s*1000)) + " ms"
}
