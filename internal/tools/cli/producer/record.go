package producer

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// record is what one line becomes. Its bytes last until the next line is read.
type record struct {
	key, value []byte
	headers    []kmsg.Header
	timestamp  *kafka.Timestamp // nil for the present time
	partition  int32            // the one that its envelope names
}

// contentBytes is less than what the record takes in a batch.
func (r *record) contentBytes() int {
	size := len(r.key) + len(r.value)
	for _, header := range r.headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}

// maxBytes is at least what the record takes in a batch.
func (r *record) maxBytes() int {
	return r.contentBytes() + framingBytes - batch.HeaderBytes + headerFramingBytes*len(r.headers)
}
