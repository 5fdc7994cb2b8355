// Package extra stores the fields of a coordinator's record that Kafka's layouts have no place for.
//
// They go in the record's headers. Lag monitors and Kafka's formatters parse only keys and values, so they never see
// them. And as part of the record they are written, replicated and compacted away with it.
package extra

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/metadata"
)

// Layout is where the fields are written. Both are always read.
type Layout uint8

const (
	// InHeaders leaves a value as Kafka writes it.
	InHeaders Layout = iota
	// InTags is the first release's layout, with tagged fields in the value. That release reads no headers.
	InTags
)

// LayoutAt returns the layout that every node of a cluster at this level reads.
func LayoutAt(level metadata.Level) Layout {
	if level < metadata.SecondLevel {
		return InTags
	}
	return InHeaders
}

// Field names a field in both layouts. Its bytes are the same in each.
type Field struct {
	Header string
	Tag    uint32 // far above those that Kafka assigns, counting up from zero
}

// Put adds a field to a value's tags or to a record's headers.
func (f Field) Put(layout Layout, tags *kmsg.Tags, headers *[]kmsg.Header, data []byte) {
	if layout == InTags {
		tags.Set(f.Tag, data)
		return
	}
	*headers = append(*headers, kmsg.Header{Key: f.Header, Value: data})
}

// Find returns a field from wherever it is.
func (f Field) Find(tags *kmsg.Tags, headers []kmsg.Header) (data []byte, found bool) {
	for _, header := range headers {
		if header.Key == f.Header {
			return header.Value, true
		}
	}
	tags.Each(func(tag uint32, value []byte) {
		if tag == f.Tag {
			data, found = value, true
		}
	})
	return data, found
}
