package differential

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/test/internal/raw"
)

var (
	started = time.Now()
	// baseTime is the origin of records' timestamps: well before the brokers' clocks, and well within retention.
	baseTime = started.Add(-time.Hour).UnixMilli()
)

// batch is a record batch under construction. Its header is sent as it stands, so a scenario can falsify any field.
type batch struct {
	kmsg.RecordBatch
	records []kmsg.Record
	codec   raw.Codec
	xerial  bool // whether snappy uses Java's framing
}

// records makes a valid batch of keyed records, a millisecond apart.
func records(count int) *batch {
	times := make([]int64, count)
	for i := range times {
		times[i] = int64(i)
	}
	return recordsAt(times...)
}

// recordsAt makes a valid batch with one record at each time after baseTime.
func recordsAt(times ...int64) *batch {
	b := &batch{codec: raw.None, RecordBatch: kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(times)), LastOffsetDelta: int32(len(times) - 1),
		FirstTimestamp: baseTime + times[0], MaxTimestamp: baseTime + slices.Max(times),
	}}
	for i, at := range times {
		b.records = append(b.records, kmsg.Record{
			OffsetDelta: int32(i), TimestampDelta64: at - times[0],
			Key: fmt.Appendf(nil, "key-%d", i), Value: fmt.Appendf(nil, "value-%d", i),
		})
	}
	return b
}

func (b *batch) compressed(codec raw.Codec) *batch {
	b.codec = codec
	b.Attributes |= int16(slices.Index(raw.Codecs, codec))
	return b
}

func (b *batch) by(producer int64, epoch int16, sequence int32) *batch {
	b.ProducerID = producer
	b.ProducerEpoch = epoch
	b.FirstSequence = sequence
	return b
}

func (b *batch) with(change func(*batch)) *batch {
	change(b)
	return b
}

// payload encodes the records, uncompressed.
func (b *batch) payload() []byte {
	var payload []byte
	for _, record := range b.records {
		payload = raw.AppendRecord(payload, record)
	}
	return payload
}

func (b *batch) bytes() []byte { return b.holding(b.payload()) }

// holding encodes the batch around any payload, which it compresses.
func (b *batch) holding(payload []byte) []byte {
	header := b.RecordBatch
	header.Records = b.compress(payload)
	return raw.Seal(header)
}

func (b *batch) compress(payload []byte) []byte {
	if b.codec == raw.None {
		return payload
	}
	if b.xerial {
		return xerial.Encode(nil, payload)
	}
	compressor, err := kgo.DefaultCompressor(map[raw.Codec]kgo.CompressionCodec{
		raw.Gzip: kgo.GzipCompression(), raw.Snappy: kgo.SnappyCompression(), raw.LZ4: kgo.Lz4Compression(),
		raw.Zstd: kgo.ZstdCompression(),
	}[b.codec])
	if err != nil {
		panic(err)
	}
	packed, _ := compressor.Compress(new(bytes.Buffer), payload)
	return packed
}
