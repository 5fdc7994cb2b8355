package metadata

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// Delta is the step from one image to a later one.
type Delta struct {
	Before, After *Image
	Topics        []kafka.TopicID // created, changed or deleted, each once; a change of steps alone does not count
	Steps         []kafka.TopicID // whose steps or Resize changed, each once
	Groups        []string        // whose settings changed
	Settings      bool            // the cluster's or a node's settings changed
	Nodes         bool            // a node came, went or changed its state
	// Leaps means that Diff has made it, so that there may have been other images in between.
	Leaps bool
	// Cost is about how much work Apply had, in partitions copied. A short entry can cost much. Diff leaves it 0.
	Cost int
}

// topicCost is the work of storing a topic, as a Cost.
const topicCost = 128

// Cost is about the Delta.Cost of building the image from nothing.
func (m *Image) Cost() int { return m.partitions + topicCost*m.TopicCount() }

// ChangedPartitions visits, in order, the numbers of a topic's partitions that were added or have another state:
// all for a new topic, and none for one that is deleted. It costs the chunks that have changed.
func (d Delta) ChangedPartitions(id kafka.TopicID) iter.Seq[kafka.Partition] {
	return d.After.partitionsOf(id).ChangedSince(d.Before.partitionsOf(id))
}

func (m *Image) partitionsOf(id kafka.TopicID) Partitions {
	if topic := m.TopicByID(id); topic != nil {
		return topic.Partitions
	}
	return Partitions{}
}

// Diff compares two images in full. It serves where no single entry leads from
// one to the other, as after loading a snapshot.
func Diff(before, after *Image) Delta {
	delta := Delta{Before: before, After: after, Settings: !maps.EqualFunc(before.settings, after.settings, maps.Equal)}
	delta.Nodes = !slices.EqualFunc(before.nodes, after.nodes, func(a, b Node) bool { return reflect.DeepEqual(a, b) })
	delta.Leaps = true
	delta.Groups = changedGroups(before, after)
	for topic := range before.Topics() {
		if after.TopicByID(topic.ID) == nil {
			delta.Topics = append(delta.Topics, topic.ID)
		}
	}
	for topic := range after.Topics() {
		was := before.TopicByID(topic.ID)
		if was == topic {
			continue
		}
		if was == nil {
			was = &Topic{}
		}
		stepped := !shares(was.Steps, topic.Steps) || was.Resize != topic.Resize
		if stepped {
			delta.Steps = append(delta.Steps, topic.ID)
		}
		if !stepped || was.Resize != topic.Resize || !shares(was.Partitions.chunks, topic.Partitions.chunks) ||
			!maps.Equal(was.Settings, topic.Settings) || was.Tiered != topic.Tiered {
			delta.Topics = append(delta.Topics, topic.ID)
		}
	}
	return delta
}

// shares reports whether two slices are one, as they are where no entry has touched them.
func shares[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
