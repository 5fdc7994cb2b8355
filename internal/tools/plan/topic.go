package plan

import (
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const (
	// The Java client's batch.size and max.partition.fetch.bytes.
	producerBatch  = 16 * units.KiB
	partitionFetch = units.MiB

	// A topic is oversized with this many partitions, if that is also this many times what it needs.
	oversizedCount, oversizedFactor = 24, 4
)

// finish works out all that follows from a topic's count.
func (p *planner) finish(t *sizing, set []*sizing) {
	out, count := &t.out, t.out.Partitions
	out.Replicas = t.replicas
	out.CurrentPartitions = known(t.current)
	out.EvenConsumers = divisors(count)
	out.PeakBytesPerSecond = known(t.peak.As(false, t.recordSize).PerSecond)
	out.PeakRecordsPerSecond = known(t.peak.As(true, t.recordSize).PerSecond)
	out.Keys, out.OrderRequired = t.keys, t.keys == Ordered && t.given.has("keys")
	out.Partitioner, out.Join = known(t.partitioner), known(t.join)
	out.ProducerBufferBytes = units.Bytes(count) * producerBatch
	out.ConsumerBufferBytes = units.Bytes(count) * partitionFetch
	if t.need > 0 {
		out.Headroom = new(neat(float64(count)/t.need*(1+1e-9) - 1))
	}
	out.explain("Partitions: from a floor of %s to %s (%s)",
		words.Number(out.MinPartitions), words.Number(count), out.Rounding)
	if count < out.MinPartitions {
		out.problem("too-few-partitions", "It is pinned to %s, and needs %s. Raise %s, or remove it.",
			words.Count(count, "partition"), words.Number(out.MinPartitions), p.spell("pinned_partitions"))
	}
	p.planGroups(t)
	t.planStorage(targets[p.cluster.target])
	p.checkKeys(t)
	p.suggestShareGroup(t)
	p.checkJoin(t, set)
	p.chooseAction(t, set)
	out.SettingFlags = strings.Fields(t.settings())
	if len(out.Problems) == 0 {
		out.Command = known(p.cluster.target.command(t))
	}
}

func (p *planner) planGroups(t *sizing) {
	var least, most, unrounded int
	var unsized []string
	for i, g := range t.groups {
		group := p.planGroup(t, g, t.groupNeeds[i])
		t.out.Groups = append(t.out.Groups, group)
		if group.Consumers != nil {
			most = max(most, *group.Consumers)
		}
		switch {
		case group.MinConsumers == nil:
			unsized = append(unsized, g.name)
		case g.kind == ShareGroup:
			least, unrounded = max(least, *group.MinConsumers), max(unrounded, *group.MinConsumers)
		default:
			least = max(least, *group.MinConsumers)
			unrounded = max(unrounded, members(t.out.MinPartitions, t.groupNeeds[i]))
		}
	}
	t.out.MinConsumers = known(least)
	t.out.Consumers = known(most)
	t.out.UnroundedConsumers = known(unrounded)
	if t.peak.PerSecond > 0 && (least == 0 || len(unsized) > 0) {
		which := "The consumer side"
		if least > 0 {
			which = "Group " + listed(unsized)
		}
		t.out.warn("consumers-not-sized", "%s was not sized, and it usually decides the count. Give %s or %s.",
			which, p.spell("consumer_rate"), p.spell("handler_time"))
	}
}

func (p *planner) planGroup(t *sizing, g groupInput, need float64) Group {
	count, least := t.out.Partitions, ceil(need)
	group := Group{Name: known(g.name), Type: g.kind, MinConsumers: known(least)}
	needed := least
	if need > 0 && g.kind != ShareGroup {
		needed = members(count, need)
		if held := capacity(count, need); held > 0 {
			t.out.explain("Members for %s: one can hold %s of %s partitions, so %s",
				g.title(), words.Number(held), words.Number(count), words.Number(needed))
		}
	}
	switch {
	case g.maxConsumers > 0 && needed > g.maxConsumers:
		t.out.problem("too-few-consumers",
			"It takes %s for %s to keep up, and at most %s can run. Make each faster, or raise %s.",
			words.Count(needed, "member"), g.title(), words.Number(g.maxConsumers), p.spell("max_consumers"))
	case g.consumers > 0 && needed > g.consumers:
		t.out.warn("more-consumers", "It takes %s for %s to keep up, not the %s planned.",
			words.Count(needed, "member"), g.title(), words.Number(g.consumers))
	case g.consumers > count && g.kind != ShareGroup:
		t.out.warn("idle-consumers", "With %s, %s of the %s members planned for %s would idle.",
			words.Count(count, "partition"), words.Number(g.consumers-count), words.Number(g.consumers), g.title())
	}
	running := max(needed, g.consumers)
	if running == 0 {
		return group
	}
	group.Consumers = &running
	busiest := 1 / float64(running)
	if g.kind != ShareGroup {
		group.PartitionsEach = new(ceilDiv(count, running))
		busiest = float64(*group.PartitionsEach) / float64(count)
	} else {
		group.MaxPollRecords = new(t.fitFetches(g, running))
		t.checkShareGroup(g, running)
	}
	if need > 0 {
		group.Utilization = new(neat(busiest * t.peak.PerSecond / t.like(g.rate).PerSecond))
	}
	if g.threadsPerPod > 0 {
		group.Pods = new(ceilDiv(running, g.threadsPerPod))
	}
	if g.outage > 0 && t.deletes() && g.outage >= t.retention {
		t.out.problem("outage-outlasts-retention",
			"Records are kept for %v, so %s would lose some in an outage of %v. Raise %s.",
			t.retention, g.title(), g.outage, p.spell("retention"))
	}
	return group
}

func (p *planner) chooseAction(t *sizing, set []*sizing) {
	out := &t.out
	switch {
	case t.current == 0:
		out.Action = Create
	case out.Partitions > t.current:
		out.Action = Grow
		p.previewResize(t, set)
	case out.Partitions < t.current:
		out.Action = Shrink
		p.previewResize(t, set)
	case t.pinned == 0 && out.MinConsumers != nil && t.current >= max(oversizedCount, oversizedFactor*t.ideal):
		out.Action = Oversized
		excess := t.current - t.ideal
		out.warn("oversized",
			"It has %s where %s would do. The excess costs %s, %s and %s of buffers in each producer. %s",
			words.Count(t.current, "partition"), words.Number(t.ideal), words.Count(excess*t.replicas, "replica"),
			targets[p.cluster.target].filesOf(excess*t.replicas), (units.Bytes(excess) * producerBatch).Binary(),
			p.cluster.target.howToShrink(t, set))
	default:
		out.Action = Keep
	}
}
