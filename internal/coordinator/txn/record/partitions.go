package record

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/kafka"
)

// Partitions is a set, in order of topic and number. It is never modified.
type Partitions []kafka.TopicPartition

func compare(a, b kafka.TopicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Has reports whether a partition is in the set.
func (s Partitions) Has(p kafka.TopicPartition) bool {
	_, found := slices.BinarySearchFunc(s, p, compare)
	return found
}

// With returns the union with more partitions.
func (s Partitions) With(more []kafka.TopicPartition) Partitions {
	if !slices.ContainsFunc(more, func(p kafka.TopicPartition) bool { return !s.Has(p) }) {
		return s
	}
	union := slices.Concat(s, more)
	slices.SortFunc(union, compare)
	return slices.Clone(slices.Compact(union)) // a request may repeat a partition any number of times
}

// ByTopic returns each topic with its partitions, as the protocol lists them.
func (s Partitions) ByTopic() iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var numbers []int32
		for i, p := range s {
			numbers = append(numbers, int32(p.Partition))
			if i+1 < len(s) && s[i+1].Topic == p.Topic {
				continue
			}
			if !yield(p.Topic, numbers) {
				return
			}
			numbers = nil
		}
	}
}

func (s Partitions) size() int {
	const perPartition, perTopic = 4, 6
	size := perPartition * len(s)
	for i, p := range s {
		if i == 0 || s[i-1].Topic != p.Topic {
			size += perTopic + len(p.Topic)
		}
	}
	return size
}
