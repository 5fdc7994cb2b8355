package kafka

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

const maxTopicNameBytes = 249

// CheckTopicName applies Kafka's rules. A name that passes is safe as part of a file name.
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return Errorf(kerr.InvalidTopicException, "a topic name cannot be empty")
	case name == "." || name == "..":
		return Errorf(kerr.InvalidTopicException, "a topic cannot be named %q", name)
	case len(name) > maxTopicNameBytes:
		return Errorf(kerr.InvalidTopicException, "a topic name can have at most %d characters, and this one has %d",
			maxTopicNameBytes, len(name))
	case strings.ContainsFunc(name, isIllegal):
		return Errorf(kerr.InvalidTopicException,
			"%q is not a valid topic name: use only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

func isIllegal(c rune) bool {
	legal := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
	return !legal
}
