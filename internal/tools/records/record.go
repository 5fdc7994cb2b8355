package records

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka"
)

// Record is one record of a partition. One that is visited lasts only for that call, and so do its bytes.
type Record struct {
	Topic      string
	Partition  int32
	Offset     kafka.Offset
	Timestamp  kafka.Timestamp
	Key, Value []byte // nil for null
	Headers    []Header
	Aborted    bool // known only under Marked
}

// Header is one of a record's headers. Its Value is nil for null.
type Header struct{ Name, Value []byte }

// Clone returns a record that lasts.
func (r *Record) Clone() *Record {
	clone := *r
	clone.Key, clone.Value, clone.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
	for _, header := range r.Headers {
		clone.Headers = append(clone.Headers, Header{bytes.Clone(header.Name), bytes.Clone(header.Value)})
	}
	return &clone
}

// Size is about what the record takes in memory.
func (r *Record) Size() int {
	const recordBytes, headerBytes = 128, 48
	size := recordBytes + len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += headerBytes + len(header.Name) + len(header.Value)
	}
	return size
}

// Set makes r the client library's record, whose bytes it shares.
func (r *Record) Set(from *kgo.Record) {
	*r = Record{
		Topic: from.Topic, Partition: from.Partition, Offset: kafka.Offset(from.Offset),
		Timestamp: kafka.Timestamp(from.Timestamp.UnixMilli()), Key: from.Key, Value: from.Value,
		Headers: r.Headers[:0],
	}
	for _, header := range from.Headers {
		r.Headers = append(r.Headers, Header{[]byte(header.Key), header.Value})
	}
}
