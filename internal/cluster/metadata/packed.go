package metadata

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/kafka"
)

const kindCreatePackedTopic recordKind = 35

// createPackedTopic is CreateTopic in another encoding: a partition that equals an earlier one is just the distance
// to it. That is about a byte, and never less, so a record's size still bounds what decoding it allocates.
type createPackedTopic struct{ CreateTopic }

// For returns the record in the shortest encoding that a level knows.
func (r CreateTopic) For(level Level) Record {
	if level >= SecondLevel {
		return createPackedTopic{r}
	}
	return r
}

func (createPackedTopic) kind() recordKind { return kindCreatePackedTopic }

func (r createPackedTopic) appendBody(dst []byte) []byte {
	dst = r.appendHead(dst)
	// The key is the encoding, because the bytes must not depend on which cells happen to share their pointers.
	latest := map[string]*kafka.Partition{}
	var encoded []byte
	for number, p := range r.Topic.Partitions.All() {
		if number%chunkSize == 0 {
			clear(latest) // which bounds it
		}
		encoded = appendPartition(encoded[:0], p)
		if equal := latest[string(encoded)]; equal != nil {
			dst = kbin.AppendUvarint(dst, uint32(number-*equal))
			*equal = number
		} else {
			dst = append(kbin.AppendUvarint(dst, 0), encoded...)
			latest[string(encoded)] = new(number)
		}
	}
	return dst
}

func (d *decoder) createPackedTopic() (Record, error) {
	topic := d.topicHead()
	var partitions partitionsEditor
	for number := range kafka.Partition(d.CompactArrayLen()) {
		switch distance := d.Uvarint(); {
		case distance == 0:
			partitions.set(number, d.cell())
		case distance <= uint32(number):
			partitions.set(number, partitions.cell(number-kafka.Partition(distance)))
		default:
			return nil, fmt.Errorf("%w: partition %d repeats one before the first", errMalformed, number)
		}
	}
	topic.Partitions = partitions.Partitions
	return createPackedTopic{CreateTopic{topic}}, nil
}
