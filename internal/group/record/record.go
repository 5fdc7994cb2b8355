// Package record reads and writes the records of __consumer_offsets.
//
// Keys and values have Kafka's own layouts, so its tools can print them. What
// those layouts have no place for goes in tagged fields, which other readers skip.
package record

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// A key starts with its kind, and a value with its version.
const (
	kindCommit int16 = 1
	kindGroup  int16 = 2

	valueVersion int16 = 4 // the first with tagged fields, for both kinds
)

// Our tags, far above those that Kafka assigns counting up from zero.
const (
	tagFirstUse uint32 = 20_000 // in a group's value
	tagExpiry   uint32 = 20_001 // in a commit's value
	tagHolds    uint32 = 20_003 // in a group's value
)

// ErrUnknownFormat marks a record that this release cannot interpret. Skipping
// it could lose a group's state, so the reader must stop.
var ErrUnknownFormat = errors.New("unknown record format; run the release that wrote it, or a newer one")

// Raw is a record as the log holds it. A nil Value is a tombstone.
type Raw struct {
	Key, Value []byte
	Txn        *Txn          // the same for all records of a batch
	Marker     *kafka.Marker // instead of the rest, in a batch of its own
}

// Entry is a decoded record: a Commit, a Group, a transaction's, or one of the consumer protocol's.
type Entry interface {
	Encode() Raw
}

// Decode interprets a record. The result shares no memory with raw.
func Decode(raw Raw) (Entry, error) {
	switch {
	case raw.Marker != nil:
		return End(*raw.Marker), nil
	case raw.Txn != nil:
		return decodePending(raw)
	}
	key := kbin.Reader{Src: raw.Key}
	kind := key.Int16()
	if err := key.Complete(); err != nil {
		return nil, fmt.Errorf("read a record's kind: %w", err)
	}
	if kind != kindCommit && kind != kindGroup {
		return decodeConsumer(kind, raw)
	}
	if raw.Value != nil {
		value := kbin.Reader{Src: raw.Value}
		if version := value.Int16(); version != valueVersion {
			return nil, fmt.Errorf("value version %d: %w", version, ErrUnknownFormat)
		}
	}
	if kind == kindCommit {
		return decodeCommit(raw)
	}
	return decodeGroup(raw)
}

func findTag(tags *kmsg.Tags, want uint32) (field []byte, found bool) {
	tags.Each(func(tag uint32, value []byte) {
		if tag == want {
			field, found = value, true
		}
	})
	return field, found
}
