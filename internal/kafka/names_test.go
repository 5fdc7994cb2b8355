package kafka_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

func TestCheckTopicName(t *testing.T) {
	for name, valid := range map[string]bool{
		"aZ09._-": true, "...": true, strings.Repeat("x", 249): true,
		"": false, ".": false, "..": false, "a/b": false, `a\b`: false, "a b": false, "a\x00": false, "\xff": false,
		strings.Repeat("x", 250): false,
	} {
		if err := kafka.CheckTopicName(name); valid != (err == nil) ||
			!valid && !errors.Is(err, kerr.InvalidTopicException) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
