package units_test

import (
	"math"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/tools/plan/units"
)

type reading func(units.Notation, string) (float64, error)

func number[T ~float64](parse func(units.Notation, string) (T, error)) reading {
	return func(n units.Notation, text string) (float64, error) {
		value, err := parse(n, text)
		return float64(value), err
	}
}

// readings give a rate of records as a negative number, to tell it from one of bytes.
var readings = map[string]reading{
	"size": number(units.Notation.Size), "span": number(units.Notation.Span),
	"duration": number(units.Notation.Duration),
	"share":    units.Notation.Share, "ratio": units.Notation.Ratio, "growth": units.Notation.Growth,
	"count": func(n units.Notation, text string) (float64, error) {
		count, err := n.Count(text, 1, 1e9)
		return float64(count), err
	},
	"rate": func(n units.Notation, text string) (float64, error) {
		rate, err := n.Rate(text)
		if rate.Records {
			return -rate.PerSecond, err
		}
		return rate.PerSecond, err
	},
}

var accepted = map[string]map[string]float64{
	"size": {
		"1B": 1, "1KB": 1e3, "1 kB": 1e3, "1kb": 1e3, "1KiB": 1024, "1.5 MIB": 1.5 * (1 << 20), "2TB": 2e12,
		"500 bytes": 500, "8 Mbit": 1e6, "3 gigabytes": 3e9,
	},
	"rate": {
		"100MB/s": 1e8, "100 MiB/s": 100 << 20, "100 MB/S": 1e8, "1,000 MB/s": 1e9, "1\u00a0000\u202fMB/s": 1e9,
		"1,5 MB/s": 1.5e6, "1.000.000 B/s": 1e6,
		"10Gbit/s": 1.25e9, "10 Gbps": 1.25e9, "10 gbps": 1.25e9, "10 MBps": 1e7, "86.4 GB per day": 1e6,
		"1e3 KB/sec": 1e6, ".5 MB / s": 5e5,
		"5000/s": -5000, "5,000 records/s": -5000, "5k msg/s": -5000, "300 MSGS/MIN": -5, "86400 events a day": -1,
		"8.64Mrecords/day":     -100,
		"3.6 million per hour": -1000, "1'000 messages/s": -1000, "1,00,000 records/s": -1e5,
	},
	"span":     {"100ms": 0.1, "7d": 604800, "2 Weeks": 1209600, "6mo": 15768000, "1h30m": 5400, "1y": 31536000},
	"duration": {"30m": 1800, "30 M": 1800, "250us": 250e-6, "1,5 s": 1.5},
	"share":    {"80%": 0.8, "0.8": 0.8, "0,8": 0.8, "1": 1, "2.5 %": 0.025},
	"ratio":    {"4": 4, "4x": 4, "2.5 : 1": 2.5},
	"growth":   {"30%/year": 1.3, "100 % a year": 2, "10%/month": math.Pow(1.1, 12), "0": 1, "0%": 1},
	"count":    {"12": 12, "12.0": 12, "50k": 5e4, "1.1k": 1100, "2 million": 2e6, "1,200": 1200, "1E+06": 1e6},
}

func TestAccepted(t *testing.T) {
	for kind, cases := range accepted {
		for text, want := range cases {
			if got, err := readings[kind](units.DecimalPoint, text); err != nil || math.Abs(got/want-1) > 1e-12 {
				t.Errorf("%s %q = %v, %v; want %v", kind, text, got, err, want)
			}
		}
	}
}

var refused = map[string]map[string]string{
	"size": {
		"100": "has no unit; write 100B", "2Gb": "write 2GB for bytes or 2Gbit for bits", "2 K": "is not a size",
		"0B": "above zero", "5000PB": "absurdly large", "": "start with a number",
	},
	"rate": {
		"100": "has no unit; write 100MB/s", "100MB": "write 100MB/s or",
		"10Gb": "write 10GB/s for bytes or 10Gbit/s for bits", "10 Gb/s": "10Gbit/s for bits",
		"10 mb/s": "10MB/s for bytes", "10 MBPS": "is ambiguous", "10 Mib/s": "10MiB/s for bytes",
		"100M/s": "100MB/s for bytes or 100M records/s",
		"-5MB/s": "is negative", "0MB/s": "above zero", "5PB/s": "absurdly large", "1e999MB/s": "absurdly large",
		"NaN":    "start with a number",
		"5 MB/m": "min for minutes or mo for months", "5 apples/s": "is not a rate", "1,2,3 MB/s": "is not a number",
		"10-20 MB/s": "is not a rate",
	},
	"span": {
		"7": "has no unit", "6m": "is ambiguous", "3 fortnights": "no known unit", "500y": "absurdly large",
		"0s": "above zero",
	},
	"share":  {"80": "write 80%", "120%": "absurdly large", "0": "above zero"},
	"ratio":  {"0.25": "write 4", "25%": "is not a ratio"},
	"growth": {"30%": "write 30%/year", "1.3": "needs a percentage", "50%/day": "absurdly large"},
	"count": {
		"1.5": "whole number", "0": "must be from 1 to 1,000,000,000", "12 things": "whole number",
		strings.Repeat("1", 200): "too long",
	},
}

func TestRefused(t *testing.T) {
	for kind, cases := range refused {
		for text, want := range cases {
			if got, err := readings[kind](units.DecimalPoint, text); err == nil ||
				!strings.Contains(err.Error(), want) {
				t.Errorf("%s %q = %v, %v; want an error with %q", kind, text, got, err, want)
			}
		}
	}
}

func TestNotationSettlesThreeDigits(t *testing.T) {
	for text, want := range map[string][2]units.Bytes{
		"1,500KB": {1500e3, 1500}, "1.500KB": {1500, 1500e3}, "0,500KB": {500, 500},
	} {
		point, _ := units.DecimalPoint.Size(text)
		comma, _ := units.DecimalComma.Size(text)
		_, err := units.Unknown.Size(text)
		if got := [2]units.Bytes{point, comma}; got != want || (err != nil) != (point != comma) {
			t.Errorf("%q = %v, and in an unknown notation %v; want %v", text, got, err, want)
		}
	}
}

func TestSpelling(t *testing.T) {
	for got, want := range map[string]string{
		units.Bytes(999_700).String(): "1 MB", units.Bytes(60.48e12).String(): "60.5 TB",
		(12 * units.MiB).Binary():                              "12 MiB",
		units.Rate{PerSecond: 12345.6, Records: true}.String(): "12,346 records/s",
		units.Rate{PerSecond: 0.5, Records: true}.String():     "43,200 records/day",
		units.Seconds(0.008).String():                          "8 ms", (7 * units.Day).String(): "7 days",
		units.Percent(2.0 / 3): "67%",
		units.Percent(0.0019):  "0.19%",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// FuzzUnits requires that whatever is accepted is a sound number, and reads back from its own spelling.
func FuzzUnits(f *testing.F) {
	for kind := range accepted {
		for text := range accepted[kind] {
			f.Add(text, uint8(0))
		}
		for text := range refused[kind] {
			f.Add(text, uint8(1))
		}
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		notation := units.Notation(choice % 3)
		for kind, read := range readings {
			if value, err := read(notation, text); err == nil &&
				(value == 0 || math.IsNaN(value) || math.IsInf(value, 0)) {
				t.Errorf("%s %q = %v", kind, text, value)
			}
		}
		if rate, err := notation.Rate(text); err == nil {
			again, err := units.DecimalPoint.Rate(units.Word(rate.String()))
			if err != nil || again.Records != rate.Records || math.Abs(again.PerSecond/rate.PerSecond-1) > 0.006 {
				t.Errorf("%q is spelled %v, which reads as %v, %v", text, rate, again, err)
			}
		}
	})
}
