// Package partitioner knows how Kafka clients choose a partition for a record's
// key. They disagree: the same key goes to different partitions from Java,
// librdkafka and sarama. Each takes some number modulo the partition count, so
// growing a topic to a multiple moves a key only from partition p to p + i·count.
//
// Nothing here allocates, so it may run for every record produced. A null key
// is not hashed by any client, and an empty one not by librdkafka: callers
// leave both out.
package partitioner

import (
	"fmt"
	"hash/crc32"
	"strings"
)

// Hash is one way of turning a key into a partition. Its number and its ID are
// stored and shown to scripts: add new ones at the end, and never change one.
type Hash uint8

// The known hashes, the most widely used first.
const (
	Murmur2         Hash = iota // the top bit cleared
	CRC32                       // unsigned
	FNV1a                       // signed, then its absolute value
	KafkaJSLegacy               // murmur2 with floating-point multiplication
	FNV1aMasked                 // the top bit cleared
	Murmur2Unmasked             // unsigned

	count = iota
)

var descriptions = [count]struct{ id, clients string }{
	Murmur2:         {"murmur2", "Java, franz-go, kafkajs 2"},
	CRC32:           {"crc32", "librdkafka, kcat, confluent-kafka"},
	FNV1a:           {"fnv1a", "sarama, kafka-go's Hash"},
	KafkaJSLegacy:   {"kafkajs-legacy", "kafkajs 1, kafkajs 2's LegacyPartitioner"},
	FNV1aMasked:     {"fnv1a-masked", "sarama's and kafka-go's reference hash"},
	Murmur2Unmasked: {"murmur2-unmasked", "hand-written partitioners"},
}

// String returns the hash's ID, such as "murmur2".
func (h Hash) String() string {
	if h >= count {
		return fmt.Sprintf("hash-%d", uint8(h))
	}
	return descriptions[h].id
}

// Clients names the clients that use the hash, for people to read.
func (h Hash) Clients() string {
	if h >= count {
		return "unknown clients"
	}
	return descriptions[h].clients
}

// Parse returns the hash with the given ID, in any letter case.
func Parse(id string) (Hash, error) {
	for h := range All.Hashes() {
		if strings.EqualFold(id, h.String()) {
			return h, nil
		}
	}
	return 0, fmt.Errorf("unknown key hash %q; use one of %s", id, All)
}

// MarshalText returns the hash's ID.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads a hash's ID.
func (h *Hash) UnmarshalText(id []byte) (err error) {
	*h, err = Parse(string(id))
	return err
}

// Sum returns the number whose remainder is the key's partition, whatever the
// partition count. h must be one of All.
func (h Hash) Sum(key []byte) uint32 {
	const lowBits = 1<<31 - 1
	switch h {
	case Murmur2:
		return murmur2(key) & lowBits
	case CRC32:
		return crc32.ChecksumIEEE(key)
	case FNV1a:
		sum := fnv1a(key)
		if sum > lowBits {
			return -sum
		}
		return sum
	case KafkaJSLegacy:
		return roundedMurmur2(key) & lowBits
	case FNV1aMasked:
		return fnv1a(key) & lowBits
	case Murmur2Unmasked:
		return murmur2(key)
	}
	panic("keyhash: no such hash: " + h.String())
}

// Partition returns where the key goes in a topic of one or more partitions.
func (h Hash) Partition(key []byte, partitions int32) int32 {
	return int32(h.Sum(key) % uint32(partitions))
}
