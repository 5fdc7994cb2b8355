package table

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// No row hides another here, which is the most that merges can have to write.
func TestMergesKeepFewTablesAndRewriteLittle(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for _, c := range []struct {
		name        string
		writes      int
		rows        func() int64
		maxRewrites float64
	}{
		{"few", 100, func() int64 { return 1000 }, 3},
		{"many", 10_000, func() int64 { return 1000 }, 7},
		{"uneven", 10_000, func() int64 { return 1 << rng.IntN(17) }, 7},
	} {
		var tables []size
		var rewritten int64
		for range c.writes {
			rows := c.rows()
			tables = append(tables, size{bytes: 100 * rows, rows: rows})
			for from, to := dueRun(tables); from < to; from, to = dueRun(tables) {
				merged := total(tables[from:to])
				rewritten += merged.bytes
				tables = slices.Replace(tables, from, to, merged)
			}
			if len(tables) > maxTables {
				t.Fatalf("%s: no merge is due of %v", c.name, tables)
			}
		}
		rewrites := float64(rewritten) / float64(total(tables).bytes)
		t.Logf("%s: a row is rewritten %.1f times", c.name, rewrites)
		if rewrites > c.maxRewrites {
			t.Errorf("%s: want at most %v rewrites", c.name, c.maxRewrites)
		}
	}
}

func TestDeadRowsMakeAFullMergeDue(t *testing.T) {
	oldest := size{bytes: 10_000, rows: 100}
	for _, c := range []struct {
		tables []size
		merged int
	}{
		{nil, 0},
		{[]size{oldest}, 0},
		{[]size{oldest, {bytes: 9_999, rows: 99}}, 0},
		{[]size{oldest, {bytes: 9_000, rows: 90}, {bytes: 1_000, rows: 10}}, 3},
		{[]size{oldest, {bytes: 490, rows: 49, tombstones: 49}}, 0},
		{[]size{oldest, {bytes: 500, rows: 50, tombstones: 50}}, 2},
		{[]size{{bytes: 500, rows: 50, tombstones: 50}}, 1},
	} {
		if from, to := dueRun(c.tables); from != 0 || to != c.merged {
			t.Errorf("of %v, [%d, %d) is due, want the first %d", c.tables, from, to, c.merged)
		}
	}
}
