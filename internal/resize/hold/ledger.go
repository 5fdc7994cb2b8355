package hold

import (
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// Exceptions is what a coordinator stores of one group's holds on one topic. It is never changed in place.
type Exceptions struct {
	Waivers []Waiver
	// Breaches counts the times that partitions were released with a barrier not passed.
	Breaches int32
}

// Waiver lets a group by the barriers of one growth, for as long as it needs that.
type Waiver struct {
	Growth metadata.Index
	Kind   Kind
}

// Kind says how a waiver came about, and what it covers.
type Kind uint8

// The numbers are stored.
const (
	// Graced covers the parents on which the group has no commit: it had its time to make one.
	Graced Kind = iota + 1
	// Forced covers every barrier: the group made no progress, or an operator said so.
	Forced
	// Lapsed covers nothing itself. It records that the breach of a lapsed child has been counted.
	Lapsed
)

// Equal reports whether two ledgers say the same.
func (l Exceptions) Equal(other Exceptions) bool {
	return l.Breaches == other.Breaches && slices.Equal(l.Waivers, other.Waivers)
}

func (l Exceptions) has(w Waiver) bool { return slices.Contains(l.Waivers, w) }

func (l Exceptions) with(w Waiver) Exceptions {
	if l.has(w) {
		return l
	}
	l.Waivers = append(slices.Clip(l.Waivers), w)
	if w.Kind != Graced {
		l.Breaches++
	}
	return l
}

func (l Exceptions) without(drop func(Waiver) bool) Exceptions {
	l.Waivers = slices.DeleteFunc(slices.Clone(l.Waivers), drop)
	return l
}

// Release returns the ledger with which nothing is held.
func (s Standing) Release() Exceptions {
	ledger := s.Ledger
	for _, b := range s.Judge().blocks {
		ledger = ledger.with(Waiver{b.Growth, Forced})
	}
	return ledger
}

// Rewound returns the ledger after the group's commit on a partition went back
// to an offset. Below a barrier, that ends the forced release.
func (s Standing) Rewound(p kafka.Partition, to kafka.Offset) Exceptions {
	return s.Ledger.without(func(w Waiver) bool {
		g := s.Topic.GrowthAt(w.Growth)
		return w.Kind == Forced && g != nil && int(p) < len(g.Barriers) && to < g.Barriers[p].Pass
	})
}

// tidied drops the waivers that are no longer needed, so that a later reopening or rewind holds again.
func (s Standing) tidied(v Verdict) Exceptions {
	return s.Ledger.without(func(w Waiver) bool {
		reopened := func(b Block) bool { return b.Growth == w.Growth && b.Reason == Unsealed }
		return !slices.Contains(v.needed, w) || w.Kind == Graced && slices.ContainsFunc(v.blocks, reopened)
	})
}
