package controller

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// topicBuilder is a topic whose partitions a decision has looked at.
type topicBuilder struct {
	*metadata.Topic
	policy  policy
	sweep   *sweep                                // the last that took in the topic, or nil
	changed map[kafka.Partition]*partitionBuilder // singly, which overrides the sweep
}

// policy is what a topic's settings say about its partitions.
type policy struct {
	minISR  int // 0 for the default
	unclean bool
}

func (d *decision) policyOf(settings map[string]string) policy {
	resolved := d.settings.Topic(settings)
	return policy{minISR: resolved.MinInsyncReplicas, unclean: resolved.UncleanElection}
}

// node returns a node as the decision so far leaves it, or nil.
func (d *decision) node(id kafka.NodeID) *metadata.Node {
	if node, changed := d.nodes[id]; changed {
		return node
	}
	return d.image.Node(id)
}

func (d *decision) active(id kafka.NodeID) bool { return d.node(id).Active() }

// putNode changes a node. The caller must then edit its partitions.
func (d *decision) putNode(node metadata.Node) {
	if d.nodes == nil {
		d.nodes = map[kafka.NodeID]*metadata.Node{}
	}
	d.nodes[node.ID] = &node
	d.write(metadata.RegisterBroker{Node: node})
}

// allNodes returns the nodes as the decision so far leaves them, by id.
func (d *decision) allNodes() []metadata.Node {
	nodes := slices.DeleteFunc(slices.Clone(d.image.Nodes()), func(n metadata.Node) bool {
		return d.nodes[n.ID] != nil
	})
	for _, node := range d.nodes {
		nodes = append(nodes, *node)
	}
	slices.SortFunc(nodes, func(a, b metadata.Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes
}

// level returns the highest level that every node knows, as the decision so far leaves them.
func (d *decision) level() metadata.Level { return metadata.LevelOf(d.allNodes()) }

func (d *decision) builderOf(topic *metadata.Topic) *topicBuilder {
	if d.topics == nil {
		d.topics = map[string]*topicBuilder{}
	}
	t := d.topics[topic.Name]
	if t == nil {
		t = &topicBuilder{Topic: topic, policy: d.policyOf(topic.Settings)}
		d.topics[topic.Name] = t
	}
	return t
}

// edit changes a partition, and then enforces the rules on it.
// It does nothing if there is no such topic or partition.
func (d *decision) edit(topic *metadata.Topic, number kafka.Partition, change func(*partitionBuilder)) {
	if hasPartition(topic, number) {
		d.editIn(d.builderOf(topic), number, change)
	}
}

func hasPartition(topic *metadata.Topic, number kafka.Partition) bool {
	return topic != nil && topic.Partitions.Has(number)
}

func (d *decision) editIn(t *topicBuilder, number kafka.Partition, change func(*partitionBuilder)) {
	if p := t.changed[number]; p != nil {
		change(p)
		d.enforceRules(p, t.policy)
		return
	}
	d.scratch = t.swept(number) // most partitions stay as they are, and then cost no allocation
	p := &d.scratch
	change(p)
	d.enforceRules(p, t.policy)
	if p.differs(t.Partitions.At(number)) {
		t.keep(*p)
	}
}

func (t *topicBuilder) keep(p partitionBuilder) {
	if t.changed == nil {
		t.changed = map[kafka.Partition]*partitionBuilder{}
	}
	t.changed[p.number] = &p
}

// unchanged is the edit that only enforces the rules.
func unchanged(*partitionBuilder) {}

// entry ends the decision.
func (d *decision) entry() metadata.Entry {
	byName := func(a, b *topicBuilder) int { return cmp.Compare(a.Name, b.Name) }
	topics := slices.SortedFunc(maps.Values(d.topics), byName)
	level := d.level()
	records := slices.Concat(d.endSweeps(topics, level), d.records, d.lossRecords(),
		d.bucketRecords(), d.deletedRecords())
	for _, t := range topics {
		var changes []metadata.PartitionChange
		for _, number := range slices.Sorted(maps.Keys(t.changed)) {
			changes = append(changes, metadata.PartitionChange{
				Number: number, State: t.changed[number].build(t.Partitions.At(number)),
			})
		}
		if len(changes) > 0 {
			records = append(records, metadata.SetPartitions{Topic: t.ID, Changes: changes})
		}
	}
	if invariant.Enabled {
		checkPartitions(d.image, records)
	}
	for i, record := range records {
		if creation, ok := record.(metadata.CreateTopic); ok {
			records[i] = creation.For(level)
		}
	}
	return metadata.Entry{Basis: d.image.Index(), Records: records}
}

// editEach is edit for the partitions that a client named.
func (d *decision) editEach(partitions []kafka.TopicPartition, change func(int, *partitionBuilder) error) []error {
	outcomes := make([]error, len(partitions))
	for i, name := range partitions {
		switch topic := d.image.Topic(name.Topic); {
		case topic == nil:
			outcomes[i] = unknownTopic(name.Topic)
		case !hasPartition(topic, name.Partition):
			outcomes[i] = kafka.Errorf(kerr.UnknownTopicOrPartition, "topic %q has no partition %d",
				name.Topic, name.Partition)
		default:
			d.edit(topic, name.Partition, func(p *partitionBuilder) { outcomes[i] = change(i, p) })
		}
	}
	return outcomes
}
