package crash

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// mostViolations keeps the report of a badly broken run readable.
const mostViolations = 10

// recordID names a record by its producer and by how many that producer had sent before it.
type recordID struct{ producer, sequence int }

// sighting says that a record is at a place.
type sighting struct {
	id        recordID
	partition int32
	offset    int64
}

// history is what clients were told during a run, and what the log held after it.
type history struct {
	sent  map[int]int // how many records each producer sent
	acked []sighting  // by produce replies
	read  []sighting  // by a consumer, while the run went on
	log   map[int32][]recordID
}

// check reports the ways in which the log breaks a promise. A record that was
// sent but not acknowledged may be absent, but not repeated or out of order.
func (h history) check() error {
	var violations []error
	report := func(what string, s sighting) {
		violations = append(violations, fmt.Errorf("%s: record %d of producer %d at offset %d of partition %d",
			what, s.id.sequence, s.id.producer, s.offset, s.partition))
	}
	stored := map[recordID]bool{}
	for partition, ids := range h.log {
		last := map[int]int{}
		for offset, id := range ids {
			here := sighting{id, partition, int64(offset)}
			switch previous, follows := last[id.producer]; {
			case id.sequence >= h.sent[id.producer]:
				report("invented", here)
			case stored[id]:
				report("duplicated", here)
			case follows && id.sequence < previous:
				report("reordered", here)
			}
			stored[id], last[id.producer] = true, id.sequence
		}
	}
	for how, sightings := range map[string][]sighting{"acknowledged": h.acked, "read": h.read} {
		for _, s := range sightings {
			if ids := h.log[s.partition]; !stored[s.id] {
				report("lost after it was "+how, s)
			} else if s.offset >= int64(len(ids)) || ids[s.offset] != s.id {
				report("moved after it was "+how, s)
			}
		}
	}
	return errors.Join(violations[:min(len(violations), mostViolations)]...)
}

func TestCheckerFindsEachViolation(t *testing.T) {
	a0 := recordID{0, 0}
	a1 := recordID{0, 1}
	a2 := recordID{0, 2}
	a3 := recordID{0, 3}
	b0 := recordID{1, 0}
	for name, c := range map[string]struct {
		first, second []recordID
		want          string
	}{
		"as told":                     {[]recordID{a0, b0, a1}, nil, ""},
		"with unacknowledged ones":    {[]recordID{a0, b0, a1, a2}, []recordID{a3}, ""},
		"acknowledged tail cut":       {[]recordID{a0, b0}, nil, "lost after it was acknowledged"},
		"read record replaced":        {[]recordID{a0, {1, 1}, a1}, nil, "lost after it was read"},
		"retry stored twice":          {[]recordID{a0, b0, a1, a1}, nil, "duplicated"},
		"copy in another partition":   {[]recordID{a0, b0, a1, a2}, []recordID{a2}, "duplicated"},
		"unacknowledged ones swap":    {[]recordID{a0, b0, a1, a3, a2}, nil, "reordered"},
		"offsets shift":               {[]recordID{b0, a0, a1}, nil, "moved"},
		"record changes partition":    {[]recordID{a0, b0}, []recordID{a1}, "moved"},
		"record that nobody has sent": {[]recordID{a0, b0, a1, {0, 4}}, nil, "invented"},
	} {
		err := history{
			sent:  map[int]int{0: 4, 1: 2},
			acked: []sighting{{a0, 0, 0}, {a1, 0, 2}},
			read:  []sighting{{b0, 0, 1}},
			log:   map[int32][]recordID{0: c.first, 1: c.second},
		}.check()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
