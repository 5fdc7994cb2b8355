// Package keyorder lets one reader of a resized topic keep each key's records in order, with no group to be gated in.
//
// It reads a partition up to a gate until it has read the gate's feeders to their sealed barriers, and their own
// feeders before them. Nothing here does I/O.
package keyorder

import (
	"math"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
)

// Endless is above every offset.
const Endless = kafka.Offset(math.MaxInt64)

// Cursor is where a reader stands in a partition. It takes nothing from End on, so the zero
// Cursor is that of a partition which it does not read.
type Cursor struct{ Next, End kafka.Offset }

// Steps is a topic's history, oldest first. It judges only records that were in the log before it was asked
// for: a later step may put a gate below any other record, and a late write may move a barrier.
type Steps []ext.Growth

// Plan says how far a reader may go for now.
type Plan struct {
	// Limits has the lowest closed gate of each partition that has one.
	Limits map[int32]kafka.Offset
	// Awaited has the offset to reach in each partition that keeps a gate closed, or Endless until its seal.
	Awaited map[int32]kafka.Offset
}

// Limit returns the first offset of a partition that must wait.
func (p Plan) Limit(partition int32) kafka.Offset {
	if limit, closed := p.Limits[partition]; closed {
		return limit
	}
	return Endless
}

// Plan closes each gate that has a feeder with older records left to read. So does a feeder with a closed gate of
// an earlier step, since a key may have come through it without leaving a record there.
func (s Steps) Plan(at func(partition int32) Cursor) Plan {
	plan := Plan{Limits: map[int32]kafka.Offset{}, Awaited: map[int32]kafka.Offset{}}
	for _, step := range s {
		// Keys move between partitions that are equal modulo the lower count.
		classes := kafka.Partition(max(min(step.From, step.To), 1))
		var waiting map[kafka.Partition]bool
		for _, barrier := range step.Barriers {
			source := int32(barrier.Partition)
			due := unread(barrier, at(source))
			if _, known := plan.Awaited[source]; due > 0 && !known {
				plan.Awaited[source] = due
			}
			if _, gated := plan.Limits[source]; gated || due > 0 {
				if waiting == nil {
					waiting = map[kafka.Partition]bool{}
				}
				waiting[barrier.Partition%classes] = true
			}
		}
		if waiting == nil {
			continue
		}
		for _, gate := range gatesOf(step) {
			// Nothing has moved to a gate that is not placed. One that has lapsed is kept while that costs no time.
			skipped := !gate.Placed || gate.Lapsed && !sealed(step)
			if target := int32(gate.Partition); waiting[gate.Partition%classes] && !skipped {
				plan.Limits[target] = min(plan.Limit(target), gate.Offset)
			}
		}
	}
	return plan
}

// unread returns the offset at which a reader will have passed a barrier, or 0 if it has.
func unread(barrier ext.Barrier, at Cursor) kafka.Offset {
	due := at.End
	if barrier.Sealed {
		due = min(due, barrier.Offset)
	}
	if at.Next >= due {
		return 0
	}
	return due
}

func sealed(step ext.Growth) bool {
	return !slices.ContainsFunc(step.Barriers, func(b ext.Barrier) bool { return !b.Sealed })
}

// gatesOf allows for a node of the first release, which lists no gates: its splits have them at 0.
func gatesOf(step ext.Growth) []ext.Gate {
	if len(step.Gates) > 0 {
		return step.Gates
	}
	var gates []ext.Gate
	for child := step.From; child < step.To; child++ {
		gates = append(gates, ext.Gate{Partition: kafka.Partition(child), Placed: true})
	}
	return gates
}

// Dropped reports whether a partition has been retired and emptied, given how many the topic's metadata shows.
// One that a split has just added may be missing there too.
func (s Steps) Dropped(partition int32, shown int) bool {
	for i := len(s) - 1; i >= 0 && int(partition) >= max(shown, s[i].To); i-- {
		if at := int(partition) - s[i].To; int(partition) < s[i].From && at < len(s[i].Barriers) {
			return s[i].Barriers[at].Sealed && s[i].Barriers[at].Offset == 0
		}
	}
	return false
}

// Ordered reports whether some step has gates.
func (s Steps) Ordered() bool {
	return slices.ContainsFunc(s, func(step ext.Growth) bool { return step.Ordered })
}
