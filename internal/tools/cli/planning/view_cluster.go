package planning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// Cluster writes a line for each topic and group, and all about the brokers.
func (v View) Cluster() {
	topics, c := v.Plan.Topics, v.Plan.Cluster
	partitions := 0
	var topicRows, groupRows, resourceRows [][]string
	for _, t := range topics {
		partitions += t.Partitions
		topicRows = append(topicRows, topicRow(t))
		for _, g := range t.Groups {
			if g.Consumers != nil {
				groupRows = append(groupRows, []string{
					t.Name, optional(g.Name, strings.Clone), render.Number(g.Consumers),
					render.Number(g.PartitionsEach),
					optional(g.Utilization, units.Percent), render.Number(g.Pods),
				})
			}
		}
	}
	verdict := ""
	if !v.Plan.Feasible {
		verdict = "Infeasible: "
	}
	v.Page.Line("%s%s with %s on %s", verdict, words.Count(len(topics), "topic"), words.Count(partitions, "partition"),
		words.Count(c.Brokers, "broker"))
	v.Page.Table([]string{"TOPIC", "ACTION", "FLOOR", "SET-BY", "PARTITIONS", "HEADROOM", "STORAGE", "JOIN"}, topicRows)
	v.Page.Table([]string{"TOPIC", "GROUP", "CONSUMERS", "PARTITIONS-EACH", "BUSY", "PODS"}, groupRows)
	for _, r := range c.Resources {
		if r.Demand > 0 {
			resourceRows = append(resourceRows, []string{
				r.Name.Title(), r.Name.Spell(r.Demand), optional(r.PerBroker, r.Name.Spell),
				optional(r.Utilization, units.Percent),
			})
		}
	}
	v.Page.Table([]string{"RESOURCE", "TOTAL", "A-BROKER-HAS", fmt.Sprintf("USE-WITH-%d-DOWN", c.Brokers-c.Survivors)},
		resourceRows)
	v.Page.Line("")
	v.fact("Brokers", "%s", v.brokers())
	v.costs()
	v.close(topics)
	if slices.ContainsFunc(topics, func(t plan.Topic) bool { return t.Command != nil }) {
		v.heading("Add --commands for a script, --topic NAME for one topic in full, or --explain for the arithmetic.")
	}
}

func topicRow(t plan.Topic) []string {
	action := string(t.Action)
	partitions := fmt.Sprint(t.Partitions)
	setBy := string(t.Binding)
	if len(t.Problems) > 0 {
		action = "infeasible"
	}
	if t.Resize != nil {
		partitions = fmt.Sprintf("%d→%d", t.Resize.From, t.Resize.To)
	}
	if t.MinPartitions == 1 {
		setBy = render.None
	} else if t.BindingGroup != nil {
		setBy += ":" + *t.BindingGroup
	}
	room := optional(t.Headroom, func(share float64) string {
		switch {
		case share < 0:
			return "none"
		case share >= 10:
			return ">999%"
		}
		return units.Percent(share)
	})
	return []string{
		t.Name, action, fmt.Sprint(t.MinPartitions), setBy, partitions, room,
		optional(t.StorageBytes, units.Bytes.String), optional(t.Join, strings.Clone),
	}
}

func (v View) brokers() string {
	c := v.Plan.Cluster
	text := words.Number(c.MinBrokers) + ", set by " + c.Binding.Title()
	if slices.ContainsFunc(c.Resources, func(r plan.Resource) bool { return r.PerBroker == nil }) {
		text = "at least " + text
	}
	if c.Brokers != c.MinBrokers {
		text = words.Number(c.Brokers) + "; it takes " + text
	}
	for _, r := range c.Resources {
		if r.Name == c.Binding && r.Utilization != nil {
			text += fmt.Sprintf(", of which %s is used with %d down",
				units.Percent(*r.Utilization), c.Brokers-c.Survivors)
		}
	}
	return text + ". CPU is not modelled"
}

func (v View) costs() {
	c := v.Plan.Cluster
	if c.Costs.Memory != nil {
		v.fact("Each broker", "%s, about %s of memory, and up to %s (ulimit -n 1024)",
			words.Count((c.Replicas+c.Brokers-1)/c.Brokers, "replica"), c.Costs.Memory.Binary(),
			words.Count(c.Costs.OpenFiles, "open file"))
	} else {
		v.fact("Each broker", "%s and %s, for %s", words.Count(c.Costs.OpenFiles, "open file"),
			words.Count(c.Costs.MemoryMaps, "memory map"), words.Count(c.Costs.Segments, "segment"))
	}
	if c.Bucket != nil {
		v.fact("Bucket", "%s", c.Bucket)
	}
	switch {
	case c.Costs.Outage == nil:
		v.fact("Outage", "until a failed broker is back, as no other has its data")
	case c.Costs.ControllerOutage != nil:
		v.fact("Outage", "about %v for the partitions that a failed broker led, or %v if it was the controller",
			*c.Costs.Outage, *c.Costs.ControllerOutage)
	case c.Target == plan.Kafka:
		v.fact("Outage", "%v and then the elections, for the partitions that a failed broker led", *c.Costs.Outage)
	default:
		v.fact("Outage", "about %v for the partitions that a failed broker led", *c.Costs.Outage)
	}
}
