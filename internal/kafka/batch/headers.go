package batch

import (
	"encoding/binary"
	"iter"
)

// Headers yields the name and the value, nil for null, of each of the record's headers.
func (r *Record) Headers() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		_, at := field(r.payload, 0) // all of this was checked when the record was parsed
		_, at = field(r.payload, at)
		count, at := varint(r.payload, at, binary.MaxVarintLen32)
		for range count {
			var name, value []byte
			name, at = field(r.payload, at)
			value, at = field(r.payload, at)
			if !yield(name, value) {
				return
			}
		}
	}
}
