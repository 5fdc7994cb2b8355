package partitioner

import (
	"iter"
	"math/bits"
	"strings"
)

// Set is a set of hashes, one bit each. The zero value is empty, and the
// operators & and | intersect and unite.
type Set uint8

// All holds every known hash.
const All Set = 1<<count - 1

// SetOf returns the set of the given hashes.
func SetOf(hashes ...Hash) Set {
	var set Set
	for _, h := range hashes {
		set |= 1 << h
	}
	return set
}

// Has reports whether h is in the set.
func (s Set) Has(h Hash) bool { return s&All&(1<<h) != 0 }

// Len returns the number of hashes in the set.
func (s Set) Len() int { return bits.OnesCount8(uint8(s & All)) }

// Hashes yields the set's members, the most widely used first.
func (s Set) Hashes() iter.Seq[Hash] {
	return func(yield func(Hash) bool) {
		for h := range Hash(count) {
			if s.Has(h) && !yield(h) {
				return
			}
		}
	}
}

// String lists the members' IDs, or says "none".
func (s Set) String() string {
	if s.Len() == 0 {
		return "none"
	}
	var ids []string
	for h := range s.Hashes() {
		ids = append(ids, h.String())
	}
	return strings.Join(ids, ", ")
}
