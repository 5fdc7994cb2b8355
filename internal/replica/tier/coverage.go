package tier

import (
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// coverage works out a time before which the bucket has every acknowledged record. The nodes' last rounds alone do not
// tell it: a partition may leave one node just before its round, for another that has just had its own.
type coverage struct {
	// byLeader has such a time for the partitions of each leader, and of kafka.NoNode. One that is missing is covered.
	byLeader map[kafka.NodeID]time.Time
	covered  time.Time // for all. It only rises, since what was true once stays true.
}

func newCoverage(image *metadata.Image) coverage {
	return coverage{byLeader: map[kafka.NodeID]time.Time{}, covered: image.Bucket().RestoresTo}
}

func (c *coverage) of(leader kafka.NodeID) time.Time { return later(c.byLeader[leader], c.covered) }

func (c *coverage) apply(delta metadata.Delta) {
	before, after := delta.Before.Bucket(), delta.After.Bucket()
	c.covered = later(c.covered, after.RestoresTo)
	var fresh []metadata.Round
	for _, round := range after.Rounds {
		if round.Index == delta.After.Index() && before.Round(round.Node).Index != round.Index {
			fresh = append(fresh, round)
		}
	}
	if delta.Leaps { // which hides who has led in between
		clear(c.byLeader)
	}
	c.followLeaders(delta)
	for _, round := range fresh {
		c.byLeader[round.Node] = later(c.of(round.Node), round.Covers)
	}
	if len(fresh) == 0 {
		return
	}
	var least time.Time
	led := false
	for placement := range delta.After.Placements() {
		if at := c.of(placement.Leader); !led || at.Before(least) {
			least, led = at, true
		}
	}
	if !led { // there is no partition
		least = fresh[0].Covers
	}
	c.covered = later(c.covered, least)
}

// followLeaders has a leader's time fall to that of each partition that it gains. A new partition has no old records.
func (c *coverage) followLeaders(delta metadata.Delta) {
	type move struct{ from, to kafka.NodeID }
	moves := map[move]time.Time{}
	for _, id := range delta.Topics {
		was, is := delta.Before.TopicByID(id), delta.After.TopicByID(id)
		if was == nil {
			continue
		}
		for number := range delta.ChangedPartitions(id) {
			if was.Partitions.Has(number) {
				m := move{was.Partitions.PlacementAt(number).Leader, is.Partitions.PlacementAt(number).Leader}
				moves[m] = c.of(m.from)
			}
		}
	}
	for m, at := range moves {
		if at.Before(c.of(m.to)) {
			c.byLeader[m.to] = at
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
