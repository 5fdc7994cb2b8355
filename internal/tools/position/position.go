// Package position reads the ways in which a user names a place in a
// partition, and turns them into offsets.
package position

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/kafka"
)

// Kind says what a Position is measured from.
type Kind int

// The kinds of position. The zero Position is the beginning.
const (
	Beginning Kind = iota
	BeforeEnd      // N offsets before the end; the end itself is N = 0
	Exact          // offset N
	AtTime         // the first record at or after Time
	Shifted        // N offsets after the group's commit
)

// Position is a place in a partition.
type Position struct {
	Kind Kind
	N    int64
	Time time.Time
}

// Landmarks are the offsets of one partition that positions are measured from.
type Landmarks struct {
	Start, End    kafka.Offset
	HighWatermark kafka.Offset // past End while a transaction that the reader may not see is open
	AtTime        kafka.Offset // needed by AtTime only
	Committed     kafka.Offset // needed by Shifted only
}

// Resolve returns the offset within the log that is nearest to the position.
func (p Position) Resolve(in Landmarks) kafka.Offset {
	base, n := kafka.Offset(0), kafka.Offset(p.N)
	switch p.Kind {
	case Beginning:
		return in.Start
	case BeforeEnd:
		base, n = in.End, -n
	case AtTime:
		base = in.AtTime
	case Shifted:
		base = in.Committed
	case Exact:
	}
	// Clamping the distance rather than the sum cannot overflow.
	return base + max(in.Start-base, min(n, in.End-base))
}

var wholeNumber = lazy.Regexp(`^-?\d+$`)

// Parse reads beginning, end, an offset, -N, or anything that ParseTime reads.
func Parse(text string, now time.Time) (Position, error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "beginning", "earliest", "start":
		return Position{Kind: Beginning}, nil
	case "end", "latest":
		return Position{Kind: BeforeEnd}, nil
	}
	if wholeNumber().MatchString(text) {
		digits, fromEnd := strings.CutPrefix(text, "-")
		n, err := strconv.ParseInt(digits, 10, 64)
		switch {
		case err != nil:
			return Position{}, fmt.Errorf("%s is too large for an offset", text)
		case fromEnd:
			return Position{Kind: BeforeEnd, N: n}, nil
		}
		return Position{Kind: Exact, N: n}, nil
	}
	at, err := ParseTime(text, now)
	if errors.Is(err, errNotATime) {
		return Position{}, fmt.Errorf("%q is not a position; give beginning, end, an offset, -N for the last N, %s",
			text, timeForms)
	}
	return Position{Kind: AtTime, Time: at}, err
}
