package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

// distinct splits items into those whose key is theirs alone, and the first of each key that is repeated.
func distinct[T any, K comparable](items []T, key func(T) K) (single, repeated []T) {
	counts := make(map[K]int, len(items))
	for _, item := range items {
		counts[key(item)]++
	}
	for _, item := range items {
		switch count := counts[key(item)]; {
		case count == 1:
			single = append(single, item)
		case count > 1:
			repeated = append(repeated, item)
			delete(counts, key(item))
		}
	}
	return single, repeated
}

var errRepeatedTopic = kafka.Errorf(kerr.InvalidRequest, "the request names this topic more than once")

func unknownTopic(name string) error {
	return kafka.Errorf(kerr.UnknownTopicOrPartition, "topic %q does not exist", name)
}
