package resize

import (
	"strings"
	"time"

	"github.com/partita-log/partita/internal/kafka/partitioner"
)

// nudgeInterval is the least time between two nudges of a producer.
const nudgeInterval = 2 * time.Second

// Nudge is how a client is made to fetch metadata: by closing its connection, once
// all that it sent there is answered. An error code would not do. On
// NOT_LEADER_OR_FOLLOWER kafkajs loses acknowledged records, and librdkafka reorders.
type Nudge uint8

// Each way includes those before it.
const (
	Never      Nudge = iota // it is not known to take a closed connection well
	AfterStale              // once a stale batch has been acknowledged
	AtGrowth                // as soon as a topic that it has written to grows
)

// NudgeFor goes by the software name that a client gives in ApiVersions.
func NudgeFor(software string) Nudge {
	nudge, _ := traits(software)
	return nudge
}

// traits returns how a client is nudged, and the hashes that it uses unless it is told otherwise.
func traits(software string) (Nudge, partitioner.Set) {
	switch {
	case software == "apache-kafka-java":
		return AtGrowth, partitioner.SetOf(partitioner.Murmur2)
	case strings.Contains(software, "rdkafka"), strings.HasPrefix(software, "confluent-kafka-"):
		return AtGrowth, partitioner.SetOf(partitioner.CRC32)
	case software == "kgo":
		return AfterStale, partitioner.SetOf(partitioner.Murmur2)
	case software == "sarama":
		return AfterStale, partitioner.SetOf(partitioner.FNV1a)
	}
	// Kafkajs and kafka-go give no name.
	return Never, partitioner.SetOf(partitioner.Murmur2, partitioner.KafkaJSLegacy, partitioner.FNV1a)
}

// MayNudge reports whether to close a connection that has carried a stale batch. Several
// producers may pass for one client, so an old connection does not wait for the others' turn.
func (c *Client) MayNudge(connected, now time.Time) bool {
	if now.Sub(c.nudged) < nudgeInterval && now.Sub(connected) < nudgeInterval {
		return false
	}
	c.nudged = now
	return true
}
