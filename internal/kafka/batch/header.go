// Package batch reads, checks and writes Kafka's record batches (format 2),
// which are the same bytes on the wire and in a segment.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
)

// Where each field of a header starts. The checksum covers the attributes and
// all that follows, so the base offset and the epoch can be patched without it.
const (
	atBase          = 0
	atLength        = 8
	atEpoch         = 12
	atMagic         = 16
	atCRC           = 17
	atAttributes    = 21
	atLastDelta     = 23
	atBaseTimestamp = 27
	atMaxTimestamp  = 35
	atProducer      = 43
	atProducerEpoch = 51
	atBaseSequence  = 53
	atCount         = 57

	// HeaderBytes is the size of a batch without records.
	HeaderBytes = 61

	magic = 2
)

// Attributes are a batch's codec and flags.
type Attributes uint16

// The flags of a batch.
const (
	LogAppendTime Attributes = 1 << (3 + iota) // every record has the batch's MaxTimestamp
	Transactional
	Control
	DeleteHorizon // BaseTimestamp is when compaction may drop the batch's tombstones, or its marker

	codecMask Attributes = 7
)

// Has reports whether a flag is set.
func (a Attributes) Has(flag Attributes) bool { return a&flag != 0 }

// Codec returns how the records are compressed.
func (a Attributes) Codec() Codec { return Codec(a & codecMask) }

// ErrChecksum means that a batch's bytes are not those that its producer sent.
var ErrChecksum = errors.New("the batch does not match its checksum")

// Header is the fixed part of a batch.
type Header struct {
	Base          kafka.Offset
	BaseTimestamp kafka.Timestamp
	MaxTimestamp  kafka.Timestamp
	Producer      kafka.ProducerID
	Size          int // of the whole batch
	Epoch         kafka.Epoch
	LastDelta     int32 // kept by compaction, so it may exceed Count-1
	BaseSequence  kafka.Sequence
	Count         int32
	Attributes    Attributes
	ProducerEpoch kafka.ProducerEpoch
}

var be = binary.BigEndian

// ParseHeader reads the header of a stored batch from its first HeaderBytes.
func ParseHeader(data []byte) (Header, error) {
	if len(data) < HeaderBytes {
		return Header{}, fmt.Errorf("%d bytes are too few for a batch", len(data))
	}
	h := decodeHeader(data)
	if data[atMagic] != magic || h.Size < HeaderBytes || h.Base < 0 || h.End() <= h.Base || h.Count < 0 {
		return Header{}, errors.New("the bytes are not a batch header")
	}
	return h, nil
}

func declaredSize(data []byte) int { return atEpoch + int(int32(be.Uint32(data[atLength:]))) }

func decodeHeader(data []byte) Header {
	_ = data[HeaderBytes-1]
	return Header{
		Base:          kafka.Offset(be.Uint64(data[atBase:])),
		Size:          declaredSize(data),
		Epoch:         kafka.Epoch(be.Uint32(data[atEpoch:])),
		Attributes:    Attributes(be.Uint16(data[atAttributes:])),
		LastDelta:     int32(be.Uint32(data[atLastDelta:])),
		BaseTimestamp: kafka.Timestamp(be.Uint64(data[atBaseTimestamp:])),
		MaxTimestamp:  kafka.Timestamp(be.Uint64(data[atMaxTimestamp:])),
		Producer:      kafka.ProducerID(be.Uint64(data[atProducer:])),
		ProducerEpoch: kafka.ProducerEpoch(be.Uint16(data[atProducerEpoch:])),
		BaseSequence:  kafka.Sequence(be.Uint32(data[atBaseSequence:])),
		Count:         int32(be.Uint32(data[atCount:])),
	}
}

// seal writes h over the start of data, which is the whole batch, with a fresh size and checksum.
func (h *Header) seal(data []byte) {
	h.Size = len(data)
	h.Place(data, h.Base, h.Epoch)
	be.PutUint32(data[atLength:], uint32(len(data)-atEpoch))
	data[atMagic] = magic
	be.PutUint16(data[atAttributes:], uint16(h.Attributes))
	be.PutUint32(data[atLastDelta:], uint32(h.LastDelta))
	be.PutUint64(data[atBaseTimestamp:], uint64(h.BaseTimestamp))
	be.PutUint64(data[atMaxTimestamp:], uint64(h.MaxTimestamp))
	be.PutUint64(data[atProducer:], uint64(h.Producer))
	be.PutUint16(data[atProducerEpoch:], uint16(h.ProducerEpoch))
	be.PutUint32(data[atBaseSequence:], uint32(h.BaseSequence))
	be.PutUint32(data[atCount:], uint32(h.Count))
	be.PutUint32(data[atCRC:], envelope.Checksum(data[atAttributes:]))
}

// Place gives a batch its offset and leader epoch, in h and in its bytes.
func (h *Header) Place(data []byte, base kafka.Offset, epoch kafka.Epoch) {
	h.Base, h.Epoch = base, epoch
	be.PutUint64(data[atBase:], uint64(base))
	be.PutUint32(data[atEpoch:], uint32(epoch))
}

// End returns the offset that follows the batch.
func (h *Header) End() kafka.Offset { return h.Base + kafka.Offset(h.LastDelta) + 1 }

// Idempotent reports whether the batch has a producer id and sequence numbers.
func (h *Header) Idempotent() bool { return h.Producer > kafka.NoProducer }

// Verify checks the checksum of one whole batch.
func Verify(data []byte) error {
	if envelope.Checksum(data[atAttributes:]) != be.Uint32(data[atCRC:]) {
		return ErrChecksum
	}
	return nil
}

// HasMagic is a cheap first test of HeaderBytes, for those who search for a batch among other bytes.
func HasMagic(data []byte) bool { return data[atMagic] == magic }
