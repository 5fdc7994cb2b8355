package client

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/lazy"
)

// setter applies one property's value. It takes what Java or librdkafka does, in either dialect.
type setter func(value string) error

func orUnusable(err error) error {
	if err == nil {
		return nil
	}
	return unusable{err}
}

// text takes an empty value as unset, which is how templates leave it.
func text(set func(string)) setter {
	return func(value string) error {
		if value != "" {
			set(value)
		}
		return nil
	}
}

func secret(into *Secret) setter { return text(func(value string) { *into = Secret(value) }) }

func choice(set func(string), allowed ...string) setter {
	return func(value string) error {
		if !slices.Contains(allowed, strings.ToLower(value)) {
			return fmt.Errorf("%q is not one of %s", value, strings.Join(allowed, ", "))
		}
		set(strings.ToLower(value))
		return nil
	}
}

func boolean(set func(bool)) setter {
	return func(value string) error {
		on, err := strconv.ParseBool(strings.ToLower(value))
		if err != nil {
			return fmt.Errorf("%q is not one of true, false", value)
		}
		set(on)
		return nil
	}
}

var (
	decimal     = lazy.Regexp(`^\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$`)
	hexadecimal = lazy.Regexp(`^0[xX][[:xdigit:]]+$`)
)

// amount reads a number that is not negative. librdkafka takes hexadecimal, and fractions of a millisecond.
func amount(value string) (float64, bool) {
	if hexadecimal().MatchString(value) {
		value += "p0"
	} else if !decimal().MatchString(value) {
		return 0, false
	}
	n, err := strconv.ParseFloat(value, 64)
	return n, err == nil
}

// millis moves a value into the range that the client library supports, which
// is narrower than Java's, so that a file that works there works here.
func millis(low, high time.Duration, set func(time.Duration)) setter {
	return func(value string) error {
		n, ok := amount(value)
		if !ok {
			return fmt.Errorf("%q is not a number of milliseconds", value)
		}
		set(max(low, time.Duration(min(n*float64(time.Millisecond), float64(high)))))
		return nil
	}
}

// size does the same for bytes. Half of the largest reply leaves room for a batch that overshoots.
func size(set func(int32)) setter {
	return func(value string) error {
		n, ok := amount(value)
		if !ok || n > math.MaxInt32 || n != math.Trunc(n) {
			return fmt.Errorf("%q is not a whole number of bytes below 2 GiB", value)
		}
		set(int32(max(1, min(n, maxResponseBytes/2))))
		return nil
	}
}
