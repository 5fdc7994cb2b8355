package raw

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Codec is the compression of a batch, by its name in Kafka's settings.
type Codec string

// The codecs.
const (
	None   Codec = "none"
	Gzip   Codec = "gzip"
	Snappy Codec = "snappy"
	LZ4    Codec = "lz4"
	Zstd   Codec = "zstd"
)

// Codecs lists the codecs in the order of their numbers in a batch's attributes.
var Codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

// Bits of a batch's attributes.
const (
	CodecMask     = 0x07
	LogAppendTime = 0x08
	Transactional = 0x10
	Control       = 0x20
)

// Positions in a batch.
const (
	lengthAt  = 8
	lengthEnd = 12
	crcAt     = 17
	crcEnd    = 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// AppendRecord encodes a record, with the right length, onto a batch's records.
func AppendRecord(records []byte, record kmsg.Record) []byte {
	record.Length = 0
	body := record.AppendTo(nil)[1:]
	return append(binary.AppendVarint(records, int64(len(body))), body...)
}

// Seal encodes a batch with the right length and CRC, whatever its other fields say.
func Seal(batch kmsg.RecordBatch) []byte {
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[lengthAt:], uint32(len(data)-lengthEnd))
	binary.BigEndian.PutUint32(data[crcAt:], crc32.Checksum(data[crcEnd:], castagnoli))
	return data
}

// Batches decodes the whole batches in a fetched range and checks their CRCs.
// It ignores a last batch that the size limit cut off, as consumers do.
func Batches(data []byte) ([]kmsg.RecordBatch, error) {
	var batches []kmsg.RecordBatch
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break
		}
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(data[:size]); err != nil {
			return nil, fmt.Errorf("decode batch %d: %w", len(batches), err)
		}
		if uint32(batch.CRC) != crc32.Checksum(data[crcEnd:size], castagnoli) {
			return nil, fmt.Errorf("the batch at offset %d has a wrong CRC", batch.FirstOffset)
		}
		batches, data = append(batches, batch), data[size:]
	}
	return batches, nil
}
