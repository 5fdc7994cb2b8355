package table

import "math"

// maxTables is how many tables a read may have to look in, once no merge is due.
const maxTables = 9

type size struct{ bytes, rows, tombstones int64 }

func sizes(tables []*table) []size {
	list := make([]size, len(tables))
	for i, t := range tables {
		list[i] = size{bytes: t.Bytes, rows: t.rows, tombstones: t.tombstones}
	}
	return list
}

func total(tables []size) (sum size) {
	for _, t := range tables {
		sum.bytes += t.bytes
		sum.rows += t.rows
		sum.tombstones += t.tombstones
	}
	return sum
}

// dueRun returns the range of the tables, oldest first, that should be merged. It is empty if none should.
func dueRun(tables []size) (from, to int) {
	switch {
	case len(tables) > 0 && mayBeHalfDead(tables):
		return 0, len(tables)
	case len(tables) > maxTables:
		return bestRun(tables)
	}
	return 0, 0
}

// mayBeHalfDead bounds the space that dead rows take. Each newer row may hide one of the oldest table.
// Tombstones are counted apart, since they are far smaller than the rows that they hide.
func mayBeHalfDead(tables []size) bool {
	oldest, sum := tables[0], total(tables)
	return sum.bytes >= 2*oldest.bytes || 2*sum.tombstones >= oldest.rows
}

// merit is high for a run that is many times its largest table: the table of each row in it grows by that factor at
// least, so a row is rewritten only a few times. It leans towards small runs, or else tiny tables would be stranded
// between large ones, and force those to merge early.
func merit(runBytes, largestBytes int64) float64 {
	return math.Log(float64(runBytes)/float64(largestBytes)) / math.Pow(float64(runBytes), 0.25)
}

func bestRun(tables []size) (from, to int) {
	var best float64
	for first := range tables {
		sum, largest := tables[first].bytes, tables[first].bytes
		for last := first + 1; last < len(tables); last++ {
			sum += tables[last].bytes
			largest = max(largest, tables[last].bytes)
			if m := merit(sum, largest); m > best {
				best, from, to = m, first, last+1
			}
		}
	}
	return from, to
}
