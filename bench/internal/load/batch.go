package load

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions in a record batch's header.
const (
	lengthAt     = 8
	epochAt      = 12 // the length counts from here
	crcAt        = 17
	attributesAt = 21 // the CRC covers everything from here
	lastDeltaAt  = 23
	headerBytes  = 61
)

const zstdCodec = 4

var (
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
	compressor, _ = zstd.NewWriter(nil) // only an option can make it fail
)

// batch is one whole record batch, as on the wire.
type batch []byte

// newBatch encodes records with random values, which tell it from every other batch.
func newBatch(random *rand.ChaCha8, shape Shape, now time.Time) batch {
	header := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: now.UnixMilli(), MaxTimestamp: now.UnixMilli(),
		LastOffsetDelta: int32(shape.PerBatch - 1), NumRecords: int32(shape.PerBatch),
	}
	value := make([]byte, shape.RecordBytes)
	for i := range shape.PerBatch {
		_, _ = random.Read(value) // never fails
		for j := 0; shape.Zstd && j < len(value); j++ {
			value[j] = "0123456789abcdef"[value[j]%16]
		}
		record := kmsg.Record{OffsetDelta: int32(i), Value: value}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of zero takes one byte
		header.Records = record.AppendTo(header.Records)
	}
	if shape.Zstd {
		header.Attributes, header.Records = zstdCodec, compressor.EncodeAll(header.Records, nil)
	}
	header.Length = int32(headerBytes - epochAt + len(header.Records))
	b := batch(header.AppendTo(nil))
	binary.BigEndian.PutUint32(b[crcAt:], b.checksum())
	return b
}

// cutBatch splits off the first batch. It returns none if data ends inside it, as a fetch reply may.
func cutBatch(data []byte) (first batch, rest []byte, err error) {
	if len(data) < epochAt {
		return nil, nil, nil
	}
	size := epochAt + int(int32(binary.BigEndian.Uint32(data[lengthAt:])))
	if size < headerBytes {
		return nil, nil, fmt.Errorf("a batch claims %d bytes, less than its header", size)
	}
	if size > len(data) {
		return nil, nil, nil
	}
	return data[:size], data[size:], nil
}

func (b batch) baseOffset() int64 { return int64(binary.BigEndian.Uint64(b)) }

func (b batch) nextOffset() int64 {
	return b.baseOffset() + int64(binary.BigEndian.Uint32(b[lastDeltaAt:])) + 1
}

func (b batch) checksum() uint32 { return crc32.Checksum(b.content(), castagnoli) }

func (b batch) intact() bool { return b.checksum() == binary.BigEndian.Uint32(b[crcAt:]) }

// content is the part that a broker must not change.
func (b batch) content() []byte { return b[attributesAt:] }
