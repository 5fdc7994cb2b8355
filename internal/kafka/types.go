// Package kafka holds the vocabulary that every other package shares: the
// identifiers and counters of Kafka's protocol, and errors that carry its codes.
package kafka

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"time"
)

// Offset is a record's place in its partition.
type Offset int64

// NoOffset stands for "none" wherever an offset is optional.
const NoOffset Offset = -1

// Epoch counts the leaderships of a partition.
type Epoch int32

// NoEpoch stands for an unknown leader epoch. In a request it skips the epoch check.
const NoEpoch Epoch = -1

// NodeID names a broker. Zero is valid.
type NodeID int32

// NoNode stands for "no broker", as in a partition without a leader.
const NoNode NodeID = -1

// Partition numbers a partition within its topic.
type Partition int32

// ProducerID names an idempotent producer.
type ProducerID int64

// NoProducer marks a batch that is not idempotent.
const NoProducer ProducerID = -1

// ProducerEpoch counts the incarnations of a producer id.
type ProducerEpoch int16

// Sequence numbers a producer's records within one partition.
type Sequence int32

// Timestamp is a time in milliseconds since the Unix epoch.
type Timestamp int64

// NoTimestamp stands for a record without a time.
const NoTimestamp Timestamp = -1

// TimestampOf truncates t to milliseconds.
func TimestampOf(t time.Time) Timestamp { return Timestamp(t.UnixMilli()) }

// The internal topics, which hold the coordinators' state.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// IsInternalTopic reports whether only the broker itself may write to the topic.
func IsInternalTopic(name string) bool { return name == OffsetsTopic || name == TransactionsTopic }

// UUID is Kafka's 128-bit identifier for clusters, directories and topics. Zero means "none".
type UUID [16]byte

// TopicID tells a topic from an earlier one of the same name.
type TopicID = UUID

// NewUUID returns a random identifier whose text cannot be mistaken for a command-line flag.
func NewUUID() UUID {
	for {
		var id UUID
		_, _ = rand.Read(id[:]) // never fails
		if id.String()[0] != '-' {
			return id
		}
	}
}

// ParseUUID reads the form that String writes.
func ParseUUID(text string) (UUID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(UUID{}) || UUID(raw).String() != text { // the decoder skips line breaks
		return UUID{}, fmt.Errorf("%q is not an id: want 22 characters of URL-safe base64", text)
	}
	return UUID(raw), nil
}

// String returns the 22 characters that Kafka's tools print.
func (id UUID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// IsZero reports whether the identifier is unset.
func (id UUID) IsZero() bool { return id == UUID{} }

// TopicPartition names a partition as clients do.
type TopicPartition struct {
	Topic     string
	Partition Partition
}

func (tp TopicPartition) String() string { return fmt.Sprintf("%s-%d", tp.Topic, tp.Partition) }
