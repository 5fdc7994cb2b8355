package datafile

import (
	"encoding/binary"
	"math"
	"sort"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

const (
	// MaxBatches bounds an extent, so that a read can afford to load its whole index.
	MaxBatches = 4096
	// MaxOffsets is the widest span of offsets that an extent may have, because an entry keeps 32 bits of its offset.
	MaxOffsets = math.MaxUint32

	// EntryBytes is the size of one batch's entry.
	EntryBytes = 24
	// Where each field of an entry starts.
	atEnd, atPosition, atSize, atCheck, atMaxTimestamp = 0, 4, 8, 12, 16
	// emptyBit is set in the size of a batch without records.
	emptyBit = 1 << 31
)

var be = binary.BigEndian

// Index says where an extent's batches are, in the order of their offsets and of their positions.
// It has the same bytes in memory as in a file.
type Index struct {
	Base    kafka.Offset // below the end of each batch, by at most MaxOffsets
	Entries []byte
}

// AppendEntry adds a batch that is at a position. Data begins with its header.
func AppendEntry(entries []byte, h *batch.Header, data []byte, position uint32) []byte {
	size := uint32(h.Size)
	if h.Count == 0 {
		size |= emptyBit
	}
	var entry [EntryBytes]byte
	be.PutUint32(entry[atEnd:], uint32(h.End()))
	be.PutUint32(entry[atPosition:], position)
	be.PutUint32(entry[atSize:], size)
	be.PutUint32(entry[atCheck:], headerCheck(data))
	be.PutUint64(entry[atMaxTimestamp:], uint64(h.MaxTimestamp))
	return append(entries, entry[:]...)
}

// headerCheck covers what Kafka's checksum leaves out: the offset, the length and the epoch. It also covers that
// checksum, and so tells a batch from any other.
func headerCheck(data []byte) uint32 { return envelope.Checksum(data[:batch.HeaderBytes]) }

// Len returns the number of batches.
func (x Index) Len() int { return len(x.Entries) / EntryBytes }

func (x Index) field(i, at int) uint32 { return be.Uint32(x.Entries[i*EntryBytes+at:]) }

// End returns the offset that follows a batch.
func (x Index) End(i int) kafka.Offset {
	return x.Base + kafka.Offset(x.field(i, atEnd)-uint32(x.Base))
}

// Position returns where a batch begins in its file.
func (x Index) Position(i int) uint32 { return x.field(i, atPosition) }

// Size returns a batch's length.
func (x Index) Size(i int) int { return int(x.field(i, atSize) &^ emptyBit) }

// IsEmpty reports whether compaction has left a batch without records.
func (x Index) IsEmpty(i int) bool { return x.field(i, atSize)&emptyBit != 0 }

// Check returns the checksum of a batch's header. Batches with equal checks and offsets are copies of each other.
func (x Index) Check(i int) uint32 { return x.field(i, atCheck) }

// MaxTimestamp returns a batch's largest timestamp.
func (x Index) MaxTimestamp(i int) kafka.Timestamp {
	return kafka.Timestamp(be.Uint64(x.Entries[i*EntryBytes+atMaxTimestamp:]))
}

// FirstAbove returns the number of the first batch that ends above an offset, or Len.
func (x Index) FirstAbove(offset kafka.Offset) int {
	return sort.Search(x.Len(), func(i int) bool { return x.End(i) > offset })
}

// Slice returns the index of the batches from one number up to another. Appending to it leaves x alone.
func (x Index) Slice(from, to int) Index {
	part := Index{Base: x.Base, Entries: x.Entries[from*EntryBytes : to*EntryBytes : to*EntryBytes]}
	if from > 0 {
		part.Base = x.End(from - 1)
	}
	return part
}

// Fit returns how many of the first batches fit in maxBytes, and their size.
func (x Index) Fit(maxBytes int) (count, size int) {
	for count < x.Len() && size+x.Size(count) <= maxBytes {
		size += x.Size(count)
		count++
	}
	return count, size
}

// Bytes returns the size of all the batches.
func (x Index) Bytes() int {
	_, size := x.Fit(math.MaxInt)
	return size
}

// IndexRef says where in its file an index is stored. The zero value names none.
type IndexRef struct {
	Position uint32
	Sum      uint32 // of the entries
	Batches  uint16
}
