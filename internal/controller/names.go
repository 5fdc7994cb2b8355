package controller

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

const maxTopicNameBytes = 249

// CheckTopicName applies Kafka's rules. A name that passes is safe as part of a file name.
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return kafka.Errorf(kerr.InvalidTopicException, "a topic name cannot be empty")
	case name == "." || name == "..":
		return kafka.Errorf(kerr.InvalidTopicException, "a topic cannot be named %q", name)
	case len(name) > maxTopicNameBytes:
		return kafka.Errorf(kerr.InvalidTopicException, "a topic name can have at most %d characters, and this one has %d", maxTopicNameBytes, len(name))
	case strings.ContainsFunc(name, isIllegal):
		return kafka.Errorf(kerr.InvalidTopicException, "%q is not a valid topic name: use only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

func isIllegal(c rune) bool {
	legal := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
	return !legal
}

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
