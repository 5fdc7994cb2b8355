package position

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("two hours east", 2*60*60))

func TestParseOffsets(t *testing.T) {
	for text, want := range map[string]Position{
		"beginning": {Kind: Beginning},
		"Earliest":  {Kind: Beginning},
		"end":       {Kind: BeforeEnd},
		"0":         {Kind: Exact},
		"010":       {Kind: Exact, N: 10},
		"-5":        {Kind: BeforeEnd, N: 5},
	} {
		if got, err := Parse(text, now); err != nil || got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseTimes(t *testing.T) {
	for text, want := range map[string]string{
		"2026-01-31T09:30:00Z":          "2026-01-31T09:30:00Z",
		"2026-01-31t09:30:00.250z":      "2026-01-31T09:30:00.25Z",
		"2026-01-31 09:30:00,250":       "2026-01-31T07:30:00.25Z",
		"2026-01-31T09:30:00-05:00":     "2026-01-31T14:30:00Z",
		"2026-01-31T09:30:00.000+0100":  "2026-01-31T08:30:00Z",
		"2026-01-31 09:30":              "2026-01-31T07:30:00Z",
		"2026-01-31":                    "2026-01-30T22:00:00Z",
		"@1769851800000":                "2026-01-31T09:30:00Z",
		"15m":                           "2026-03-10T09:45:00Z",
		"-2h30m":                        "2026-03-10T07:30:00Z",
		"1d12h":                         "2026-03-08T22:00:00Z",
		"99999d":                        "1970-01-01T00:00:00Z",
		"1969-12-31T23:59:59.999+00:00": "1970-01-01T00:00:00Z",
	} {
		got, err := Parse(text, now)
		if err != nil || got.Kind != AtTime || got.Time.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"01/02/2026":           "which number is the month",
		"1.2.26 10:00":         "which number is the month",
		"01-02-2026":           "which number is the month",
		"@1769851800":          "add 000",
		"99999999999999999999": "too large",
		"2026-02-30":           "not a position",
		"2026-01-31 09:30 EST": "not a position",
		"1,000":                "not a position",
		"1.5d":                 "not a position",
		"1M":                   "not a position",
		"-":                    "not a position",
		"":                     "not a position",
	} {
		if got, err := Parse(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestResolveStaysWithinTheLog(t *testing.T) {
	landmarks := Landmarks{Start: 10, End: 20, AtTime: 14, Committed: 12}
	for position, want := range map[Position]kafka.Offset{
		{Kind: Beginning}:                   10,
		{Kind: BeforeEnd}:                   20,
		{Kind: BeforeEnd, N: 3}:             17,
		{Kind: BeforeEnd, N: math.MaxInt64}: 10,
		{Kind: Exact, N: 3}:                 10,
		{Kind: Exact, N: 15}:                15,
		{Kind: Exact, N: 21}:                20,
		{Kind: AtTime}:                      14,
		{Kind: Shifted, N: -1}:              11,
		{Kind: Shifted, N: math.MaxInt64}:   20,
		{Kind: Shifted, N: math.MinInt64}:   10,
	} {
		if got := position.Resolve(landmarks); got != want {
			t.Errorf("%v resolves to %d, want %d", position, got, want)
		}
	}
}
