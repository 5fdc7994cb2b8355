package keyorder_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/keyorder"
)

const widest = 24

type record struct{ key, serial int }

// topic is a model. A key is its own hash.
type topic struct {
	logs    [widest][]record
	count   int
	written int
	steps   keyorder.Steps
}

func (m *topic) write(key int) {
	m.written++
	m.logs[key%m.count] = append(m.logs[key%m.count], record{key, m.written})
}

func (m *topic) step(to int) {
	step := ext.Growth{From: m.count, To: to, Ordered: true}
	for p := range max(m.count, to) {
		partition, end := kafka.Partition(p), kafka.Offset(len(m.logs[p]))
		if (p < min(m.count, to)) == (to > m.count) {
			step.Barriers = append(step.Barriers, ext.Barrier{Partition: partition, Offset: end, Sealed: true})
		} else {
			step.Gates = append(step.Gates, ext.Gate{Partition: partition, Offset: end, Placed: true})
		}
	}
	m.steps, m.count = append(m.steps, step), to
}

// read takes one record at a time from the partition that pick chooses among those which the steps allow.
func (m *topic) read(steps keyorder.Steps, cursors []keyorder.Cursor, pick func([]int32) int32) (read []record) {
	for {
		plan := steps.Plan(func(p int32) keyorder.Cursor { return cursors[p] })
		var open []int32
		for p := range int32(widest) {
			if cursors[p].Next < min(plan.Limit(p), cursors[p].End, kafka.Offset(len(m.logs[p]))) {
				open = append(open, p)
			}
		}
		if len(open) == 0 {
			return read
		}
		p := pick(open)
		read = append(read, m.logs[p][cursors[p].Next])
		cursors[p].Next++
	}
}

func inOrder(read []record) bool {
	last := map[int]int{}
	for _, r := range read {
		if r.serial < last[r.key] {
			return false
		}
		last[r.key] = r.serial
	}
	return true
}

func everything() []keyorder.Cursor {
	return slices.Repeat([]keyorder.Cursor{{End: keyorder.Endless}}, widest)
}

func TestAnyHistoryIsReadWholeAndInOrder(t *testing.T) {
	counts := []int{1, 2, 3, 4, 6, 8, 12, widest}
	rapid.Check(t, func(t *rapid.T) {
		m := topic{count: rapid.SampledFrom(counts).Draw(t, "count")}
		for range rapid.IntRange(1, 7).Draw(t, "steps") {
			for _, key := range rapid.SliceOfN(rapid.IntRange(0, widest-1), 0, 30).Draw(t, "keys") {
				m.write(key)
			}
			m.step(rapid.SampledFrom(slices.DeleteFunc(slices.Clone(counts), func(to int) bool {
				return to == m.count || max(to, m.count)%min(to, m.count) != 0
			})).Draw(t, "to"))
		}
		for key := range widest {
			m.write(key)
		}
		cursors, want := everything(), 0
		for p, log := range m.logs {
			end := len(log)
			if rapid.IntRange(0, 3).Draw(t, "kind") == 0 { // a part of the partition, or none
				end = rapid.IntRange(0, end).Draw(t, "end")
				cursors[p].Next = kafka.Offset(rapid.IntRange(0, end).Draw(t, "start"))
				cursors[p].End = kafka.Offset(end)
			}
			want += end - int(cursors[p].Next)
		}
		read := m.read(m.steps, cursors, func(open []int32) int32 { return rapid.SampledFrom(open).Draw(t, "next") })
		if len(read) != want || !inOrder(read) {
			t.Fatalf("read %d of %d records: %v", len(read), want, read)
		}
	})
}

func TestAKeyThatLeftNoRecordInAFeederStillWaits(t *testing.T) {
	m := topic{count: 1}
	m.write(3)
	m.step(2)
	m.step(4)
	m.write(3)
	testutil.Equal(t, inOrder(m.read(m.steps, everything(), slices.Max)), true)
	testutil.Equal(t, inOrder(m.read(m.steps[1:], everything(), slices.Max)), false)
}

func TestUnfinishedSteps(t *testing.T) {
	split := ext.Growth{From: 1, To: 2, Ordered: true, Barriers: []ext.Barrier{{}}}
	lapsed := split
	lapsed.Gates = []ext.Gate{{Partition: 1, Placed: true, Lapsed: true}}
	fold := ext.Growth{From: 2, To: 1, Ordered: true, Barriers: []ext.Barrier{{Partition: 1}}, Gates: []ext.Gate{{}}}
	endless := keyorder.Cursor{Next: 9, End: keyorder.Endless}
	for name, c := range map[string]struct {
		step ext.Growth
		at   keyorder.Cursor
		want map[int32]kafka.Offset
	}{
		"an unsealed barrier cannot be passed": {split, endless, map[int32]kafka.Offset{1: 0}},
		"except by a reader that has finished": {split, keyorder.Cursor{Next: 9, End: 9}, map[int32]kafka.Offset{}},
		"a lapsed gate waits for no seal":      {lapsed, endless, map[int32]kafka.Offset{}},
		"a gate that is not placed is open":    {fold, endless, map[int32]kafka.Offset{}},
	} {
		t.Run(name, func(t *testing.T) {
			plan := keyorder.Steps{c.step}.Plan(func(int32) keyorder.Cursor { return c.at })
			testutil.DeepEqual(t, plan.Limits, c.want)
		})
	}
}

func TestDropped(t *testing.T) {
	m := topic{count: 4}
	m.write(3)
	m.step(2)
	testutil.Equal(t, m.steps.Dropped(2, 2), true)
	testutil.Equal(t, m.steps.Dropped(2, 4), false)
	testutil.Equal(t, m.steps.Dropped(3, 2), false)
	m.step(4)
	testutil.Equal(t, m.steps.Dropped(2, 2), false)
}
