package batch

import (
	"math"

	"github.com/partita-log/partita/internal/kafka"
)

// Payload is a record's key, value and headers as they are encoded, which is the same in any batch.
type Payload []byte

// Payload returns the record's. That of an uncompressed batch is part of the batch's bytes, and lasts as long.
func (r *Record) Payload() Payload { return r.payload }

// Key is nil for null.
func (p Payload) Key() []byte {
	key, _ := field(p, 0)
	return key
}

// AddPayload appends a record without encoding it again.
func (b *Builder) AddPayload(at kafka.Timestamp, payload Payload) *Builder {
	return b.Copy(&Record{Timestamp: at, payload: payload})
}

// Size is that of the batch so far, before compression.
func (b *Builder) Size() int { return HeaderBytes + len(b.records) }

// Grow makes room for that many more bytes, in few steps. Appending alone adds a quarter at a time.
func (b *Builder) Grow(bytes int) {
	if needed := len(b.records) + bytes; needed > cap(b.records) {
		b.records = append(make([]byte, 0, max(needed, 4*cap(b.records))), b.records...)
	}
}

// QuickBytes is Bytes for batches in bulk. It uses the caller's buffer if that has room, and favours speed over size.
func (b *Builder) QuickBytes(buffer []byte) ([]byte, error) {
	quick := Compression{Codec: b.header.Attributes.Codec()}
	if quick.Codec == Zstd {
		quick.Level = quickZstdLevel
	}
	return quick.assemble(buffer, &b.header, b.records, math.MaxInt)
}

// Reset starts another batch, in the same memory.
func (b *Builder) Reset(codec Codec) *Builder {
	b.header, b.records = NewBuilder(codec).header, b.records[:0]
	return b
}
