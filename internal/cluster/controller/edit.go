package controller

import (
	"cmp"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// topicDraft is a topic whose partitions a decision has looked at.
type topicDraft struct {
	*metadata.Topic
	policy  policy
	changed map[kafka.Partition]*draft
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

// putNode changes a node. Its partitions are the caller's to settle.
func (d *decision) putNode(node metadata.Node) {
	if d.nodes == nil {
		d.nodes = map[kafka.NodeID]*metadata.Node{}
	}
	d.nodes[node.ID] = &node
	d.write(metadata.RegisterNode{Node: node})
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

func (d *decision) draftOf(topic *metadata.Topic) *topicDraft {
	if d.topics == nil {
		d.topics = map[string]*topicDraft{}
	}
	t := d.topics[topic.Name]
	if t == nil {
		t = &topicDraft{Topic: topic, policy: d.policyOf(topic.Settings)}
		d.topics[topic.Name] = t
	}
	return t
}

// edit changes a partition, and then settles it. It does nothing if there is no such topic or partition.
func (d *decision) edit(topic *metadata.Topic, number kafka.Partition, change func(*draft)) {
	if hasPartition(topic, number) {
		d.editIn(d.draftOf(topic), number, change)
	}
}

func hasPartition(topic *metadata.Topic, number kafka.Partition) bool {
	return topic != nil && number >= 0 && int(number) < len(topic.Partitions)
}

func (d *decision) editIn(t *topicDraft, number kafka.Partition, change func(*draft)) {
	p, known := t.changed[number]
	if !known {
		d.scratch = newDraft(t.Topic, number)
		p = &d.scratch // most partitions stay as they are, and then cost no allocation
	}
	change(p)
	d.settle(p, t.policy)
	if !known && p.differs(t.Partitions[number]) {
		if t.changed == nil {
			t.changed = map[kafka.Partition]*draft{}
		}
		t.changed[number] = new(*p)
	}
}

func (d *decision) editTopic(topic *metadata.Topic, change func(*draft)) {
	t := d.draftOf(topic)
	for number := range topic.Partitions {
		d.editIn(t, kafka.Partition(number), change)
	}
}

func (d *decision) editAll(change func(*draft)) {
	for topic := range d.image.Topics() {
		d.editTopic(topic, change)
	}
}

// asIs is the edit that only settles.
func asIs(*draft) {}

// entry ends the decision.
func (d *decision) entry() metadata.Entry {
	records := slices.Concat(d.records, d.lossRecords())
	for _, name := range slices.Sorted(maps.Keys(d.topics)) {
		t := d.topics[name]
		var changes []metadata.PartitionChange
		for _, number := range slices.Sorted(maps.Keys(t.changed)) {
			changes = append(changes, metadata.PartitionChange{
				Number: number, State: t.changed[number].successor(t.Partitions[number]),
			})
		}
		if len(changes) > 0 {
			records = append(records, metadata.SetPartitions{Topic: t.ID, Changes: changes})
		}
	}
	return metadata.Entry{Basis: d.image.Index(), Records: records}
}
