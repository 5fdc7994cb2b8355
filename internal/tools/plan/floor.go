package plan

import (
	"cmp"
	"fmt"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// sizing is a topic on its way from input to result.
type sizing struct {
	*topicInput
	out Topic

	// need is the largest floor before it is rounded up to a whole number.
	need float64
	// groupNeeds has, for each group, the members that it takes if they could share the load perfectly.
	// Zero is not sized.
	groupNeeds []float64
	// retained is one copy of the data, and local the part of it that is on the brokers' disks.
	retained, local units.Bytes
	// ideal is the count that a new topic would get.
	ideal int
}

func (p *planner) findFloors(input *topicInput) *sizing {
	t := &sizing{topicInput: input, groupNeeds: make([]float64, len(input.groups))}
	t.out = Topic{
		Name: t.name, MinPartitions: 1, Binding: Unconstrained, Floors: []Floor{}, Groups: []Group{},
		Remarks: newRemarks(),
	}
	if t.peak.PerSecond == 0 {
		t.out.warn("not-sized", "No traffic is known, so the count was not checked against any. Give %s.",
			p.spell("throughput"))
		return t
	}
	if t.growth > 1 {
		t.out.explain("Peak after %v of growth: %v × %s = %v", t.horizon, t.today, units.Number(t.growth), t.peak)
	}
	if t.producerRate.PerSecond > 0 {
		rate := t.like(t.producerRate)
		t.addFloor(ByProducer, "", t.peak.PerSecond/(rate.PerSecond*t.utilization),
			fmt.Sprintf("Producer floor: %v ÷ (%v × %s)", t.peak, rate, units.Percent(t.utilization)))
	}
	for i, g := range t.groups {
		t.groupNeeds[i] = t.groupFloors(g)
	}
	t.retained = p.retainedBytes(t)
	t.local = p.localBytes(t)
	largest := cmp.Or(t.maxPartitionSize, p.cluster.diskSize*units.Bytes(p.cluster.diskUtilization))
	if largest > 0 && t.local > 0 {
		t.addFloor(ByPartitionSize, "", float64(t.local/largest),
			fmt.Sprintf("Size floor: %v ÷ %v in a partition", t.local, largest))
	}
	for _, need := range append([]float64{t.need}, t.groupNeeds...) {
		if need > MaxPartitions {
			p.faults.Add(t.where,
				"topic %s would need more than %s partitions or consumers, which is absurd; "+
					"check the units of its rates and sizes",
				t.name, words.Number(MaxPartitions))
		}
	}
	return t
}

// addFloor notes a constraint. Floors do not add up: the largest binds.
func (t *sizing) addFloor(constraint Constraint, group string, need float64, arithmetic string) {
	floor := Floor{Constraint: constraint, Group: known(group), Partitions: ceil(need)}
	t.out.Floors = append(t.out.Floors, floor)
	t.out.explain("%s = %s", arithmetic, roundedUp(need))
	if need > t.need {
		t.need = need
		t.out.MinPartitions = floor.Partitions
		t.out.Binding = constraint
		t.out.BindingGroup = floor.Group
	}
}

// roundedUp writes "12.5, so 13".
func roundedUp(x float64) string {
	if exact, whole := units.Number(x), words.Number(ceil(x)); exact != whole {
		return exact + ", so " + whole
	}
	return words.Number(ceil(x))
}

// groupFloors adds a group's floors and returns its need.
func (t *sizing) groupFloors(g groupInput) float64 {
	if g.rate.PerSecond == 0 {
		return 0
	}
	of, rate := "", t.like(g.rate)
	if g.name != "" {
		of = " of " + g.name
	}
	if g.handlerTime > 0 {
		t.out.explain("One consumer%s: %d at once ÷ %v = %v", of, g.concurrency, g.handlerTime, g.rate)
	}
	load := t.peak.PerSecond / rate.PerSecond
	steady, catchUp := load/t.utilization, 0.0
	if g.outage > 0 {
		catchUp = load * float64(1+g.outage/g.drain)
	}
	if g.kind == ShareGroup {
		t.out.explain("Share group%s: its consumers share partitions, and number %s",
			of, roundedUp(max(steady, catchUp)))
		t.addFloor(ByRecordLocks, g.name, t.lockNeed(g, max(steady, catchUp)),
			fmt.Sprintf("In-flight floor%s: %s × %d at once ÷ (%s × %s)", of, units.Number(max(steady, catchUp)),
				g.concurrency, words.Count(g.recordLocks, "record lock"), units.Percent(t.utilization)))
		return max(steady, catchUp)
	}
	t.addFloor(ByConsumer, g.name, steady,
		fmt.Sprintf("Consumer floor%s: %v ÷ (%v × %s)", of, t.peak, rate, units.Percent(t.utilization)))
	if catchUp > 0 {
		t.addFloor(ByCatchUp, g.name, catchUp,
			fmt.Sprintf("Catch-up floor%s: %v × (1 + %v ÷ %v) ÷ %v", of, t.peak, g.outage, g.drain, rate))
	}
	return max(steady, catchUp)
}

// retainedBytes is one copy of the topic's data, or zero if that is not known.
func (p *planner) retainedBytes(t *sizing) units.Bytes {
	var retained units.Bytes
	limit := func(size units.Bytes) {
		if retained == 0 || size < retained {
			retained = size
		}
	}
	if rate := t.stored(t.mean); rate > 0 && t.deletes() && (t.retention != forever || t.retentionSize == 0) {
		kept := t.retention
		if kept == forever {
			kept = t.horizon
		}
		limit(rate * units.Bytes(kept))
		t.out.explain("Data: a mean of %v as stored × %v = %v", units.Rate{PerSecond: float64(rate)}, kept, retained)
	}
	if t.retentionSize > 0 && t.deletes() {
		limit(t.retentionSize)
		t.out.explain("Data: trimmed to at most %v", t.retentionSize)
	}
	if each := t.recordSize / units.Bytes(t.compression); t.compacts() && t.distinctKeys > 0 && each > 0 {
		// By default the cleaner waits until half of a log is uncleaned.
		compacted := 2 * units.Bytes(t.distinctKeys) * each
		limit(compacted)
		t.out.explain("Data: %s × %v as stored, and as much again uncleaned = %v",
			words.Count(t.distinctKeys, "key"), each, compacted)
	}
	switch {
	case t.stored(t.peak) == 0:
		t.out.warn("bytes-not-sized", "Producers, traffic and storage were not sized in bytes. Give %s.",
			p.spell("record_size"))
	case retained == 0:
		t.out.warn("storage-not-sized", "Storage was not sized. For a compacted topic give %s and %s.",
			p.spell("distinct_keys"), p.spell("record_size"))
	}
	return retained
}
