package position

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/lazy"
)

const timeForms = "a time such as 2026-01-31T09:30:00Z, or an age such as 15m or 7d"

var errNotATime = errors.New("is not a time")

// layouts are read after a space between date and time has become a T. Go
// accepts a fraction after the seconds in all of them.
var layouts = []string{
	"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04",
	time.DateOnly,
}

var (
	dayOrMonthFirst = lazy.Regexp(`^\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b`)
	age             = lazy.Regexp(`^-?(?:(\d{1,5})d)?(\d.*[a-z])?$`)
)

// smallestMillis is in 1973. A smaller count is far more likely to be seconds.
const smallestMillis = 100_000_000_000

// ParseTime reads an ISO 8601 date or time, an age such as 90m or 1d12h, or @
// and milliseconds since 1970. A time without a zone is in the zone of now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if dayOrMonthFirst().MatchString(text) {
		return time.Time{}, fmt.Errorf("the date %q does not say which number is the month; write it as YYYY-MM-DD",
			text)
	}
	if digits, ok := strings.CutPrefix(text, "@"); ok {
		millis, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || millis < smallestMillis {
			return time.Time{}, fmt.Errorf("%q is not @ and milliseconds since 1970; if it is in seconds, add 000",
				text)
		}
		return time.UnixMilli(millis), nil
	}
	at, ok := parseDate(text, now.Location())
	if !ok {
		at, ok = parseAge(text, now)
	}
	if !ok {
		return time.Time{}, fmt.Errorf("%q %w; give %s", text, errNotATime, timeForms)
	}
	// Negative timestamps have other meanings in the protocol, and no record is older.
	if at.UnixMilli() < 0 {
		return time.UnixMilli(0), nil
	}
	return at, nil
}

func parseDate(text string, zone *time.Location) (time.Time, bool) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range layouts {
		if at, err := time.ParseInLocation(layout, text, zone); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

func parseAge(text string, now time.Time) (time.Time, bool) {
	match := age().FindStringSubmatch(text)
	if match == nil || match[1]+match[2] == "" {
		return time.Time{}, false
	}
	days, _ := strconv.Atoi(match[1]) // absent is zero
	rest, err := time.ParseDuration(cmp.Or(match[2], "0"))
	return now.Add(-time.Duration(days) * 24 * time.Hour).Add(-rest), err == nil
}
