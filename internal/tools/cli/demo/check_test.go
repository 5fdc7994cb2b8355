package demo

import (
	"strings"
	"testing"
)

// orders reads a list such as "a1 b1 a2".
func orders(list string) (all []order) {
	for item := range strings.FieldsSeq(list) {
		all = append(all, order{item[:1], int(item[1] - '0')})
	}
	return all
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		name, read string
		want       verdict
		fails      bool
	}{
		{"customers interleave freely", "b1 a1 a2 b2 a3", verdict{}, false},
		{"a consumer goes back to its commit", "a1 a2 a1 a2 a3 b1 b2", verdict{repeated: 2}, false},
		{"a gap", "a1 a3 b1 b2", verdict{lost: 1}, true},
		{"the last of a customer", "a1 a2 a3 b1", verdict{lost: 1}, true},
		{"nothing is read", "", verdict{lost: 5}, true},
		{"a repeat does not make up for a loss", "a1 a1 a2 a3 b1", verdict{lost: 1, repeated: 1}, true},
		{"one overtakes two", "a3 a1 a2 b1 b2", verdict{reordered: 2}, true},
		{"a late one comes twice", "a2 a1 a1 a3 b1 b2", verdict{reordered: 1, repeated: 1}, true},
	} {
		c.want.acknowledged = 5
		got := check(orders("a1 b1 a2 a3 b2"), orders(c.read))
		if got != c.want || (got.err() != nil) != c.fails {
			t.Errorf("%s: got %+v and the error %v, want %+v", c.name, got, got.err(), c.want)
		}
	}
}
