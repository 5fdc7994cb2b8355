package pages

import (
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// total is a sum of which a part may not have been seen. It is then shown as a lower bound, and never as zero.
type total struct {
	atLeast int64
	partial bool
}

var unknownTotal = total{partial: true}

func counted(n int, partial bool) total { return total{int64(n), partial} }

func lagTotal(lag kafka.Lag) total { return total{lag.AtLeast, lag.Unknown > 0} }

// add takes a figure that may be unknown.
func (t *total) add(n int64) {
	t.atLeast += max(n, 0)
	t.partial = t.partial || n == unknown
}

// Any reports whether it is known to be above zero.
func (t total) Any() bool { return t.atLeast > 0 }

// Partial reports whether it is only a lower bound.
func (t total) Partial() bool { return t.partial }

// rank sorts one of which nothing is known below zero.
func (t total) rank() float64 {
	if t == unknownTotal {
		return unknown
	}
	return float64(t.atLeast)
}

func (t total) String() string { return t.spell(words.Number(t.atLeast)) }

// Size spells a total of bytes.
func (t total) Size() string { return t.spell(units.Bytes(t.atLeast).String()) }

func (t total) spell(figure string) string {
	switch {
	case t == unknownTotal:
		return none
	case t.partial:
		return "≥\u00a0" + figure
	}
	return figure
}
