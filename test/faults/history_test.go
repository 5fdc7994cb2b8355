//go:build linux

package faults

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// mostViolations keeps the report of a badly broken run readable.
const mostViolations = 10

type partition struct {
	topic  string
	number int32
}

func (p partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.number) }

// recordID names a record by its producer and by how many that producer had sent before it.
type recordID struct{ producer, sequence int }

// sighting says that a record is at a place.
type sighting struct {
	id        recordID
	partition partition
	offset    int64
}

// delivery is a record as the group got it.
type delivery struct {
	sighting
	// tenure tells apart the spells for which members were assigned the partition.
	tenure int
}

// history is what clients were told during a run, and what the logs held after it.
type history struct {
	sent      map[int]int // how many records each producer sent
	acked     []sighting
	delivered []delivery // in the order in which that happened
	reread    []sighting // after they were offloaded
	logs      map[partition][]recordID
}

type violations []error

func (v *violations) add(what string, s sighting) {
	*v = append(*v, fmt.Errorf("%s: record %d of producer %d at offset %d of %v",
		what, s.id.sequence, s.id.producer, s.offset, s.partition))
}

func (v *violations) first() error { return errors.Join((*v)[:min(len(*v), mostViolations)]...) }

// check reports the ways in which the history breaks a promise.
func (h *history) check() error {
	var found violations
	h.checkRecords(&found)
	h.checkGroup(&found)
	return found.first()
}

// checkRecords wants every record where clients were told that it is.
func (h *history) checkRecords(found *violations) {
	stored := h.checkLogs(found)
	confirm := func(how string, s sighting) {
		if log := h.logs[s.partition]; !stored[s.id] {
			found.add("lost after it was "+how, s)
		} else if s.offset < 0 || s.offset >= int64(len(log)) || log[s.offset] != s.id {
			found.add("moved after it was "+how, s)
		}
	}
	for _, s := range h.acked {
		confirm("acknowledged", s)
	}
	for _, d := range h.delivered {
		confirm("delivered", d.sighting)
	}
	for _, s := range h.reread {
		confirm("read again", s)
	}
}

// checkLogs returns what is stored. A record that was not acknowledged may be absent, but not repeated or out of order.
func (h *history) checkLogs(found *violations) map[recordID]bool {
	stored := map[recordID]bool{}
	for p, log := range h.logs {
		last := map[int]int{}
		for offset, id := range log {
			here := sighting{id, p, int64(offset)}
			switch previous, follows := last[id.producer]; {
			case id.sequence >= h.sent[id.producer]:
				found.add("invented", here)
			case stored[id]:
				found.add("duplicated", here)
			case follows && id.sequence < previous:
				found.add("reordered", here)
			}
			stored[id], last[id.producer] = true, id.sequence
		}
	}
	return stored
}

// checkGroup lets a tenure begin with records that were delivered before. From there it must go on one by one.
func (h *history) checkGroup(found *violations) {
	type reader struct {
		partition partition
		tenure    int
	}
	reached, positions := map[partition]int64{}, map[reader]int64{}
	for _, d := range h.delivered {
		r := reader{d.partition, d.tenure}
		switch position, begun := positions[r]; {
		case d.offset > reached[d.partition], begun && d.offset > position:
			found.add("the group skipped to", d.sighting)
		case begun && d.offset < position:
			found.add("redelivered without a rebalance", d.sighting)
		}
		positions[r], reached[d.partition] = d.offset+1, max(reached[d.partition], d.offset+1)
	}
	for p, log := range h.logs {
		if next := reached[p]; next < int64(len(log)) {
			found.add("never delivered", sighting{log[next], p, next})
		}
	}
}

func TestCheckerFindsEachViolation(t *testing.T) {
	p, q := partition{"t", 0}, partition{"t", 1}
	a0 := recordID{0, 0}
	a1 := recordID{0, 1}
	a2 := recordID{0, 2}
	a3 := recordID{0, 3}
	b0 := recordID{1, 0}
	log := func(ids ...recordID) func(*history) { return func(h *history) { h.logs[p] = ids } }
	// Each argument is the offsets that one tenure got.
	group := func(tenures ...[]int64) func(*history) {
		return func(h *history) {
			h.delivered = nil
			for tenure, offsets := range tenures {
				for _, offset := range offsets {
					h.delivered = append(h.delivered, delivery{sighting{h.logs[p][offset], p, offset}, tenure})
				}
			}
		}
	}
	for name, c := range map[string]struct {
		spoil func(*history)
		want  string
	}{
		"as told":                      {func(*history) {}, ""},
		"redelivery after a rebalance": {group([]int64{0, 1, 2}, []int64{1, 2, 3}), ""},
		"acknowledged tail cut":        {log(a0, b0), "lost after it was acknowledged"},
		"whole log gone":               {func(h *history) { delete(h.logs, p) }, "lost after it was acknowledged"},
		"delivered record replaced":    {log(a0, recordID{1, 1}, a1, a2), "lost after it was delivered"},
		"retry stored twice":           {log(a0, b0, a1, a2, a2), "duplicated"},
		"copy in another partition":    {func(h *history) { h.logs[q] = []recordID{a2} }, "duplicated"},
		"records swap":                 {log(a0, b0, a1, a3, a2), "reordered"},
		"offsets shift":                {log(b0, a0, a1, a2), "moved after it was acknowledged"},
		"record that nobody has sent":  {log(a0, b0, a1, a2, recordID{0, 4}), "invented"},
		"group gets another record":    {func(h *history) { h.delivered[1].id = a2 }, "moved after it was delivered"},
		"another record is read again": {func(h *history) { h.reread = []sighting{{a1, p, 0}} }, "read again"},
		"group starts late":            {group([]int64{1, 2, 3}), "skipped"},
		"skip in a rebalance":          {group([]int64{0, 1}, []int64{3}), "skipped"},
		"skip while reading again":     {group([]int64{0, 1, 2, 3}, []int64{0, 2}), "skipped"},
		"skip that is made up for":     {group([]int64{0, 2, 3}, []int64{0, 1, 2, 3}), "skipped"},
		"step back within a tenure":    {group([]int64{0, 1, 2, 1, 2, 3}), "without a rebalance"},
		"group stops short":            {group([]int64{0, 1, 2}), "never delivered"},
	} {
		h := &history{
			sent:  map[int]int{0: 4, 1: 2},
			acked: []sighting{{a0, p, 0}, {a1, p, 2}},
			logs:  map[partition][]recordID{p: {a0, b0, a1, a2}},
		}
		group([]int64{0, 1, 2, 3})(h)
		c.spoil(h)
		expectViolation(t, name, h.check(), c.want)
	}
}

func expectViolation(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}
