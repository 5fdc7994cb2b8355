//go:build linux

package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
)

// outcome is what a producer knows of a transaction.
type outcome string

const (
	aborted   outcome = "aborted" // it never asked for a commit
	unknown   outcome = "unknown" // it asked, and got no yes
	committed outcome = "committed"
)

// transaction turns one input into an entry in each of several partitions, and commits the input's end
// for its producer's group.
type transaction struct {
	producer   int
	input      int64 // the group's stable offset when it began
	partitions []partition
	outcome    outcome
}

// entry is a record as a read_committed reader got it.
type entry struct {
	transaction int // its index in the history
	offset      int64
}

// reading is all that one reader got.
type reading struct {
	entries map[partition][]entry // in order
	reached map[partition]int64   // markers count too
}

func newReading() reading { return reading{map[partition][]entry{}, map[partition]int64{}} }

// txnHistory is what transactional producers were told, and what readers saw of their work.
type txnHistory struct {
	transactions []transaction
	live, final  reading       // during the run, and from the start after it
	offsets      map[int]int64 // of each producer's group, after the run
	stable, ends map[partition]int64
}

func (h *txnHistory) check() error {
	var found violations
	report := func(what string, index int) {
		found = append(found, fmt.Errorf("%s: transaction %d %+v", what, index, h.transactions[index]))
	}
	h.checkReading(h.live, func(what string, index int) { report("the live reader saw "+what, index) })
	shown := h.checkReading(h.final, report)
	for p := range h.ends {
		if !slices.Equal(h.live.entries[p], h.final.entries[p]) {
			found = append(found, fmt.Errorf("the readers disagree on %v: %d entries live and %d at the end",
				p, len(h.live.entries[p]), len(h.final.entries[p])))
		}
	}
	done := map[int]int64{}
	for index, t := range h.transactions {
		if t.input != done[t.producer] {
			report(fmt.Sprintf("the offset disagrees with the output of %d inputs", done[t.producer]), index)
		}
		if shown[index] {
			done[t.producer] = t.input + 1
		}
	}
	for producer, offset := range h.offsets {
		if offset != done[producer] {
			found = append(found, fmt.Errorf(
				"the last offset disagrees with the output: producer %d has %d, after %d inputs",
				producer, offset, done[producer]))
		}
	}
	return errors.Join(h.checkStable(), found.first())
}

// checkReading returns the transactions of which the reader got anything.
func (h *txnHistory) checkReading(r reading, report func(what string, index int)) map[int]bool {
	shown, places := map[int]bool{}, map[int][]partition{}
	for p, entries := range r.entries {
		last := map[int]int{}
		for _, e := range entries {
			t := h.transactions[e.transaction]
			switch previous, follows := last[t.producer]; {
			case !slices.Contains(t.partitions, p), slices.Contains(places[e.transaction], p):
				report(fmt.Sprintf("an extra entry at offset %d of %v", e.offset, p), e.transaction)
				continue
			case follows && e.transaction < previous:
				report(fmt.Sprintf("a reordered entry at offset %d of %v", e.offset, p), e.transaction)
			}
			shown[e.transaction] = true
			places[e.transaction] = append(places[e.transaction], p)
			last[t.producer] = e.transaction
		}
	}
	for index, t := range h.transactions {
		switch {
		case shown[index] && t.outcome == aborted:
			report(fmt.Sprint("an aborted read in ", places[index]), index)
		case shown[index] && len(places[index]) < len(t.partitions):
			report(fmt.Sprint("a torn transaction, only in ", places[index]), index)
		case !shown[index] && t.outcome == committed:
			report("a lost commit", index)
		}
	}
	return shown
}

// checkStable holds once the producers have stopped, and their open transactions have timed out.
func (h *txnHistory) checkStable() error {
	var stuck []error
	for p, end := range h.ends {
		if h.stable[p] != end {
			stuck = append(stuck,
				fmt.Errorf("the last stable offset of %v is stuck at %d, short of %d", p, h.stable[p], end))
		}
	}
	return errors.Join(stuck...)
}

func TestTransactionCheckerFindsEachViolation(t *testing.T) {
	p, q := partition{"t", 0}, partition{"t", 1}
	both := []partition{p, q}
	// Each argument is the transactions that a partition shows.
	read := func(inP, inQ []int) reading {
		r := newReading()
		for at, indexes := range map[partition][]int{p: inP, q: inQ} {
			for _, index := range indexes {
				r.entries[at] = append(r.entries[at], entry{index, int64(2 * index)})
			}
		}
		return r
	}
	shows := func(inP, inQ []int, offset int64) func(*txnHistory) {
		return func(h *txnHistory) { h.live, h.final, h.offsets[0] = read(inP, inQ), read(inP, inQ), offset }
	}
	sound, all := []int{0, 2}, []int{0, 2, 3}
	for name, c := range map[string]struct {
		spoil func(*txnHistory)
		want  string
	}{
		"unknown and absent":   {func(*txnHistory) {}, ""},
		"unknown and whole":    {shows(all, all, 3), ""},
		"unknown and in part":  {shows(all, sound, 3), "a torn transaction"},
		"committed in part":    {shows(sound, []int{0}, 2), "a torn transaction"},
		"committed and absent": {shows([]int{0}, []int{0}, 1), "a lost commit"},
		"aborted and shown":    {shows([]int{0, 1, 2}, sound, 2), "an aborted read"},
		"aborted and shown for a time": {
			func(h *txnHistory) { h.live = read([]int{0, 1, 2}, sound) }, "the live reader saw an aborted read",
		},
		"unknown and shown for a time": {func(h *txnHistory) { h.live = read(all, all) }, "the readers disagree"},
		"live reader skips": {
			func(h *txnHistory) { h.live = read([]int{2}, []int{2}) }, "the live reader saw a lost commit",
		},
		"repeated write":            {shows([]int{0, 2, 2}, sound, 2), "an extra entry"},
		"late write":                {shows([]int{2, 0}, sound, 2), "a reordered entry"},
		"output without its offset": {shows(all, all, 2), "the last offset disagrees"},
		"offset without its output": {shows(sound, sound, 3), "the last offset disagrees"},
		"input taken twice":         {func(h *txnHistory) { h.transactions[1].input = 0 }, "the offset disagrees"},
		"aborted offset counts":     {func(h *txnHistory) { h.transactions[2].input = 2 }, "the offset disagrees"},
		"transaction hangs":         {func(h *txnHistory) { h.stable[q] = 6 }, "is stuck"},
	} {
		ends := map[partition]int64{p: 8, q: 8}
		h := &txnHistory{
			transactions: []transaction{
				{0, 0, both, committed}, {0, 1, both, aborted}, {0, 1, both, committed}, {0, 2, both, unknown},
			},
			live: read(sound, sound), final: read(sound, sound), offsets: map[int]int64{0: 2},
			stable: maps.Clone(ends), ends: ends,
		}
		c.spoil(h)
		expectViolation(t, name, h.check(), c.want)
	}
}
