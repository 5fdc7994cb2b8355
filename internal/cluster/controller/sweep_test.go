package controller

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

func atLevel(t testing.TB, image *metadata.Image, level metadata.Level) *metadata.Image {
	entry := metadata.Entry{Basis: image.Index()}
	for _, node := range image.Nodes() {
		node.Level = level
		entry.Records = append(entry.Records, metadata.RegisterBroker{Node: node})
	}
	return applied(t, image, entry)
}

// withTopics adds topics with three replicas, named by number.
func withTopics(t *testing.T, image *metadata.Image, count, partitions int) *metadata.Image {
	return decided(t, image, brokerSettings(t), func(d *decision) {
		d.newID = kafka.NewUUID
		for i := range count {
			request := NewTopic{Name: strconv.Itoa(i), Partitions: int32(partitions), ReplicationFactor: 3}
			_, err := d.createTopic(request)
			testutil.Must(t, err)
		}
	})
}

// editor is editAlike, or what it must equal.
type editor func(d *decision, topics []*metadata.Topic, change func(*partitionBuilder))

func editSingly(d *decision, topics []*metadata.Topic, change func(*partitionBuilder)) {
	for _, topic := range topics {
		for number := range topic.Partitions.Numbers() {
			d.edit(topic, number, change)
		}
	}
}

func editTogether(d *decision, topics []*metadata.Topic, change func(*partitionBuilder)) {
	d.editAlike(slices.Values(topics), change)
}

// drawStep returns a part of a decision. It reports how many partitions it was shown.
func drawStep(r *rapid.T, image *metadata.Image) func(*decision, editor) int {
	all := slices.Collect(image.Topics())
	topic, number := rapid.SampledFrom(all).Draw(r, "topic"), kafka.Partition(rapid.IntRange(0, 7).Draw(r, "number"))
	nodes, minISR := drawNodes(r, 1), rapid.IntRange(0, 3).Draw(r, "minimum")
	node, kind := *image.Node(nodes[0]), rapid.IntRange(0, 7).Draw(r, "kind")
	return func(d *decision, edit editor) (shown int) {
		topics, change := all, unchanged
		switch kind {
		case 0, 1:
			node.Fenced = kind == 0
			d.putNode(node)
		case 2:
			change = func(p *partitionBuilder) { p.newEpoch = p.newEpoch || p.Leader == node.ID }
		case 3:
			change = func(p *partitionBuilder) { p.removeFromISRAndELR(node.ID) }
		case 4:
			change = func(p *partitionBuilder) { _ = d.electPreferred(p) } // a refusal changes nothing
		case 5:
			change = func(p *partitionBuilder) { p.ISR = among(p.Replicas, with(p.ISR, nodes...)) }
		case 6:
			d.builderOf(topic).policy.minISR = minISR
			topics = []*metadata.Topic{topic}
		case 7:
			d.edit(topic, number, func(p *partitionBuilder) { p.retarget(nodes) })
			return 0
		}
		edit(d, topics, func(p *partitionBuilder) {
			shown += p.count
			change(p)
		})
		return shown
	}
}

func TestSweepsEqualSingleEdits(t *testing.T) {
	start, settings := withTopics(t, clusterOf(t, "aaaa", 8, 3), 3, 30), brokerSettings(t)
	rapid.Check(t, func(r *rapid.T) {
		level := metadata.Level(rapid.IntRange(1, int(metadata.CurrentLevel)).Draw(r, "level"))
		image := atLevel(t, start, level)
		for range 8 {
			together, singly := &decision{image: image, settings: settings}, &decision{image: image, settings: settings}
			for range rapid.IntRange(1, 4).Draw(r, "steps") {
				step := drawStep(r, image)
				if got, want := step(together, editTogether), step(singly, editSingly); got != want {
					r.Fatalf("a sweep counted %d partitions of %d", got, want)
				}
			}
			entry, want := together.entry(), applied(t, image, singly.entry())
			image = applied(t, image, entry)
			if !bytes.Equal(image.Snapshot(), want.Snapshot()) || entry.Level() > level {
				r.Fatalf("at level %d the entry %+v gives another image, or needs a higher level", level, entry)
			}
		}
	})
}

func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestANodesEntryListsNoPartitions(t *testing.T) {
	image := withTopics(t, atLevel(t, clusterOf(t, "aaa", 1, 3), metadata.SecondLevel), 100, 1000)
	settings := brokerSettings(t)
	node := *image.Node(1)
	for i, decide := range []func(*decision){
		func(d *decision) { testutil.Must(t, d.registerBroker(node, false)) },
		func(d *decision) { testutil.Must(t, d.registerBroker(node, true)) },
		func(d *decision) { d.beginControlledShutdown(0, d.node(0).Epoch) },
		func(d *decision) { d.fenceAllBut(1) },
		func(d *decision) { d.updateFencing([]fencingChange{{node: 2, epoch: d.node(2).Epoch}}) },
	} {
		var entry metadata.Entry
		allocated := allocatedBy(func() {
			d := &decision{image: image, settings: settings}
			decide(d)
			entry = d.entry()
		})
		delta := metadata.Diff(image, applied(t, image, entry))
		if size := len(entry.Encode()); size > 500 || allocated > 100<<10 || len(delta.Topics) < 100 {
			t.Errorf("decision %d allocated %d bytes, wrote %d and changed %d topics",
				i, allocated, size, len(delta.Topics))
		}
		image = delta.After
	}
}

func TestAReviewTakesOnlyTheTopicsThatChanged(t *testing.T) {
	image := withTopics(t, clusterOf(t, "aaa", 1, 3), maxUnreviewed+1, 1)
	var ids []kafka.TopicID
	for topic := range image.Topics() {
		ids = append(ids, topic.ID)
	}
	var u unreviewed
	for _, c := range []struct {
		deltas []metadata.Delta
		want   int
	}{
		{[]metadata.Delta{{Topics: ids[:2]}, {Topics: ids[1:3]}, {Topics: []kafka.TopicID{{0xde, 0xad}}}}, 3},
		{nil, 0},
		{[]metadata.Delta{{Nodes: true}, {Topics: ids[:1]}}, len(ids)},
		{[]metadata.Delta{{Settings: true}}, len(ids)},
		{[]metadata.Delta{{Topics: ids[:maxUnreviewed+1]}}, len(ids)},
	} {
		for _, delta := range c.deltas {
			u.add(delta)
		}
		d := &decision{image: image, settings: brokerSettings(t)}
		d.rebalanceLeaders(u.take())
		testutil.Equal(t, len(d.topics), c.want)
	}
}
