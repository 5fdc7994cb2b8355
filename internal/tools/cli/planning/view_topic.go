package planning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// Topic writes all about one topic, and the cluster in brief.
func (v View) Topic(t plan.Topic) {
	v.Page.Line("%s", headline(t))
	v.Page.Line("")
	if peak := peakOf(t); peak != "" {
		v.fact("Peak", "%s", peak)
	}
	if len(t.Floors) > 0 {
		v.fact("Floor", "%s", floors(t))
	}
	if len(t.Problems) == 0 { // otherwise its figures would promise what it cannot do
		v.shape(t)
	}
	v.close([]plan.Topic{t})
	if t.Command != nil {
		v.heading("To %s it", t.Action)
		v.Page.Line("  %s", *t.Command)
	}
}

func (v View) shape(t plan.Topic) {
	if t.Headroom != nil {
		v.fact("Partitions", "%s: %s; %s", words.Number(t.Partitions), t.Rounding, headroom(*t.Headroom))
	} else {
		v.fact("Partitions", "%s: %s", words.Number(t.Partitions), t.Rounding)
	}
	v.consumers(t)
	if t.StorageBytes != nil {
		data := t.RetainedBytes.String()
		if *t.LocalBytes < *t.RetainedBytes {
			data = "the newest " + t.LocalBytes.String() + " of " + data
		}
		v.fact("Storage", "%v in all, for %s of data and a replication factor of %d", *t.StorageBytes, data, t.Replicas)
	}
	v.fact("Buffers", "%s in each producer, and up to %s over a group's consumers",
		t.ProducerBufferBytes.Binary(), t.ConsumerBufferBytes.Binary())
	v.fact("Brokers", "%s", v.brokers())
	v.costs()
}

func headline(t plan.Topic) string {
	shape := words.Count(t.Partitions, "partition")
	if t.Consumers != nil {
		shape += ", for " + words.Count(*t.Consumers, "consumer")
	}
	switch {
	case len(t.Problems) > 0:
		return t.Name + ": infeasible"
	case t.Action == plan.Create:
		return fmt.Sprintf("%s: %s", t.Name, shape)
	case t.Resize != nil:
		return fmt.Sprintf("%s: %s from %s to %s", t.Name, t.Action, words.Number(t.Resize.From), shape)
	}
	return fmt.Sprintf("%s: keep %s", t.Name, shape)
}

func peakOf(t plan.Topic) string {
	var rates []string
	if t.PeakBytesPerSecond != nil {
		rates = append(rates, units.Rate{PerSecond: *t.PeakBytesPerSecond}.String())
	}
	if t.PeakRecordsPerSecond != nil {
		rates = append(rates, units.Rate{PerSecond: *t.PeakRecordsPerSecond, Records: true}.String())
	}
	return strings.Join(rates, ", or ")
}

func constraint(c plan.Constraint, group *string) string {
	switch {
	case c == plan.ByProducer:
		return "the producers"
	case c == plan.ByPartitionSize:
		return "partition size"
	case c == plan.ByRecordLocks && group != nil:
		return "the records in flight of group " + *group
	case c == plan.ByRecordLocks:
		return "the records in flight"
	case c == plan.ByCatchUp && group != nil:
		return "catch-up of group " + *group
	case c == plan.ByCatchUp:
		return "catch-up"
	case group != nil:
		return "group " + *group
	}
	return "the consumers"
}

func floors(t plan.Topic) string {
	binding := constraint(t.Binding, t.BindingGroup)
	text := words.Count(t.MinPartitions, "partition") + ", set by " + binding
	var others []string
	for _, floor := range t.Floors {
		if name := constraint(floor.Constraint, floor.Group); name != binding {
			others = append(others, words.Number(floor.Partitions)+" for "+name)
		}
	}
	if len(others) > 0 {
		text += " (" + strings.Join(others, ", ") + ")"
	}
	return text
}

func headroom(share float64) string {
	switch {
	case share < 0.005:
		return "no room for a higher peak"
	case share > 100:
		return "room for over 100 times the peak"
	case share >= 1:
		return "room for " + units.Number(1+share) + " times the peak"
	}
	return "room for a peak " + units.Percent(share) + " higher"
}

func (v View) consumers(t plan.Topic) {
	label := "Consumers"
	for _, g := range t.Groups {
		if g.Consumers == nil {
			continue
		}
		text := words.Number(*g.Consumers)
		if g.Name != nil {
			text += " in " + *g.Name
		}
		if g.Pods != nil {
			text += " (" + words.Count(*g.Pods, "pod") + ")"
		}
		switch {
		case g.PartitionsEach == nil:
			text += ", sharing all partitions"
		case t.Partitions%*g.Consumers == 0:
			text += ", with " + words.Count(*g.PartitionsEach, "partition") + " each"
		default:
			text += ", with up to " + words.Count(*g.PartitionsEach, "partition") + " each"
		}
		if g.Utilization != nil {
			text += ", " + units.Percent(*g.Utilization) + " busy at the peak"
		}
		v.fact(label, "%s", text)
		label = ""
	}
	if t.UnroundedConsumers != nil && t.MinPartitions < t.Partitions {
		v.fact("Unrounded", "%s and %s would do", words.Count(t.MinPartitions, "partition"),
			words.Count(*t.UnroundedConsumers, "consumer"))
	}
	divides := func(g plan.Group) bool { return g.Type != plan.ShareGroup }
	if len(t.Groups) > 0 && !slices.ContainsFunc(t.Groups, divides) {
		return // any number of members share a topic evenly
	}
	even := make([]string, len(t.EvenConsumers))
	for i, n := range t.EvenConsumers {
		even[i] = fmt.Sprint(n)
	}
	if last := len(even) - 1; last > 0 {
		v.fact("Even split", "among %s or %s consumers", strings.Join(even[:last], ", "), even[last])
	}
}
