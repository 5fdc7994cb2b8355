package units

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Seconds is a length of time.
type Seconds float64

// Lengths of time.
const (
	Minute Seconds = 60
	Hour           = 60 * Minute
	Day            = 24 * Hour
	Year           = 365 * Day
	Month          = Year / 12
)

var periods = func() map[string]Seconds {
	byName := map[string]Seconds{}
	for names, length := range map[string]Seconds{
		"us µs μs microsecond microseconds": 1e-6, "ms msec millis millisecond milliseconds": 1e-3,
		"s sec secs second seconds": 1,
		"min mins minute minutes":   Minute, "h hr hrs hour hours": Hour, "d day days": Day, "w wk week weeks": 7 * Day,
		"mo month months": Month, "y yr yrs year years": Year,
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = length
		}
	}
	return byName
}()

// PeriodOf returns the length of a unit of time.
func PeriodOf(unit string) (Seconds, error) {
	if length, known := periods[strings.ToLower(unit)]; known {
		return length, nil
	}
	if strings.EqualFold(unit, "m") {
		return 0, errors.New("is ambiguous; in place of m write min for minutes or mo for months")
	}
	return 0, errors.New("has no known unit of time; use ms, s, min, h, d, w, mo or y")
}

// Span reads a time that may be months long, such as 7d or 2 years. So 6m is ambiguous.
func (n Notation) Span(text string) (Seconds, error) {
	q, err := n.split(text, "100ms, 30min or 7d")
	if err != nil {
		return 0, err
	}
	if q.unit == "" {
		return 0, fmt.Errorf("has no unit; write %[1]sms, %[1]ss, %[1]smin, %[1]sh, %[1]sd or the like", q.digits())
	}
	period, err := PeriodOf(q.unit)
	length := Seconds(q.number) * period
	if err != nil {
		compound, compoundErr := time.ParseDuration(strings.ToLower(strings.ReplaceAll(tidy(text), " ", "")))
		if compoundErr != nil || !strings.ContainsAny(q.unit, "0123456789") {
			return 0, err
		}
		length = Seconds(compound.Seconds())
	}
	return within(length, 1e-6, 100*Year, Seconds.String)
}

// Duration reads a time such as 100ms or 1h30m that is never months long. So 6m is minutes.
func (n Notation) Duration(text string) (Seconds, error) {
	if q, err := n.split(text, ""); err == nil && strings.EqualFold(q.unit, "m") {
		text = tidy(text) + "in"
	}
	return n.Span(text)
}

// Growth reads compound growth, such as 30%/year or 5% a month, and returns its factor over one year.
func (n Notation) Growth(text string) (float64, error) {
	q, err := n.split(text, "30%/year")
	if err != nil {
		return 0, err
	}
	if q.number == 0 && (q.unit == "" || q.unit == "%") {
		return 1, nil
	}
	parts := perForm().FindStringSubmatch(q.unit)
	if parts == nil || parts[1] != "%" {
		return 0, fmt.Errorf("needs a percentage and a period; write %[1]s%%/year or %[1]s%%/month", q.digits())
	}
	period, err := PeriodOf(parts[2])
	if err != nil {
		return 0, err
	}
	return within(math.Pow(1+q.number/100, float64(Year/period)), 1, 10000, func(v float64) string {
		return Number(v) + " times a year"
	})
}
