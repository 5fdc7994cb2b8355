package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a batch's compression.
type Codec uint8

// Kafka's codecs, by their number in a batch's attributes.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// MaxDecompressedBytes bounds the records of one compressed batch.
const MaxDecompressedBytes = 64 << 20

var errExpands = fmt.Errorf("the batch decompresses to more than %d bytes; send smaller batches", MaxDecompressedBytes)

// inflater is what one decompression needs.
type inflater struct {
	records []byte
	source  bytes.Reader
	gzip    gzip.Reader
	lz4     *lz4.Reader
	zstd    *zstd.Decoder
}

var (
	inflaters = sync.Pool{New: func() any { return new(inflater) }}
	// inflating bounds the memory of all decompressions together. They only need a CPU, so more would gain nothing.
	inflating = make(chan struct{}, runtime.GOMAXPROCS(0)+1)
)

// withRecords calls use with a batch's uncompressed records, which last until it returns.
func withRecords(h *Header, data []byte, use func(records []byte) error) error {
	codec := h.Attributes.Codec()
	if codec == None {
		return use(data[HeaderBytes:])
	}
	inflating <- struct{}{}
	in := inflaters.Get().(*inflater)
	defer func() {
		in.source.Reset(nil)
		inflaters.Put(in)
		<-inflating
	}()
	if err := in.inflate(codec, data[HeaderBytes:]); err != nil {
		return fmt.Errorf("cannot decompress the records: %w", err)
	}
	return use(in.records)
}

func (in *inflater) inflate(codec Codec, compressed []byte) error {
	in.records = in.records[:0]
	in.source.Reset(compressed)
	switch codec {
	case Gzip:
		if err := in.gzip.Reset(&in.source); err != nil {
			return err
		}
		return in.readAll(&in.gzip)
	case Snappy:
		return in.snappy(compressed)
	case LZ4:
		if in.lz4 == nil {
			in.lz4 = lz4.NewReader(nil)
		}
		in.lz4.Reset(&in.source)
		return in.readAll(in.lz4)
	case Zstd:
		return in.unzstd(compressed)
	default:
		return fmt.Errorf("there is no codec %d", codec)
	}
}

func (in *inflater) readAll(r io.Reader) error {
	buffer := bytes.NewBuffer(in.records)
	_, err := buffer.ReadFrom(io.LimitReader(r, MaxDecompressedBytes+1))
	if in.records = buffer.Bytes(); len(in.records) > MaxDecompressedBytes {
		return errExpands
	}
	return err
}

func (in *inflater) unzstd(compressed []byte) (err error) {
	if in.zstd == nil {
		in.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxDecompressedBytes))
		if err != nil {
			return err
		}
	}
	in.records, err = in.zstd.DecodeAll(compressed, in.records)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return errExpands
	}
	return err
}

// Java frames snappy blocks behind this magic and two version numbers; librdkafka sends one bare block.
var xerialMagic = []byte("\x82SNAPPY\x00")

const xerialHeaderBytes = 16

// snappy does not use the xerial package's decoder, which accepts extensions that Java consumers cannot read.
func (in *inflater) snappy(compressed []byte) error {
	if !bytes.HasPrefix(compressed, xerialMagic) || len(compressed) < xerialHeaderBytes {
		return in.snappyBlock(compressed)
	}
	for blocks := compressed[xerialHeaderBytes:]; len(blocks) > 0; {
		if len(blocks) < 4 || int64(be.Uint32(blocks)) > int64(len(blocks)-4) {
			return io.ErrUnexpectedEOF
		}
		end := 4 + int(be.Uint32(blocks))
		if err := in.snappyBlock(blocks[4:end]); err != nil {
			return err
		}
		blocks = blocks[end:]
	}
	return nil
}

func (in *inflater) snappyBlock(block []byte) error {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	from := len(in.records)
	if size > MaxDecompressedBytes-from {
		return errExpands
	}
	in.records = slices.Grow(in.records, size)[:from+size]
	_, err = snappy.DecodeStrict(in.records[from:], block)
	return err
}

type resettableWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	lz4Writers  = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb)) // a valid option on a new writer
		return w
	}}
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
	})
)

// deflate appends records to dst, compressed in a form that every client reads.
func deflate(dst []byte, codec Codec, records []byte) ([]byte, error) {
	switch codec {
	case Gzip:
		return deflateStream(dst, &gzipWriters, records)
	case Snappy:
		return append(dst, xerial.Encode(nil, records)...), nil
	case LZ4:
		return deflateStream(dst, &lz4Writers, records)
	case Zstd:
		encoder, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		return encoder.EncodeAll(records, dst), nil
	default:
		return append(dst, records...), nil
	}
}

func deflateStream(dst []byte, writers *sync.Pool, records []byte) ([]byte, error) {
	w := writers.Get().(resettableWriter)
	defer writers.Put(w)
	buffer := bytes.NewBuffer(dst)
	w.Reset(buffer)
	_, err := w.Write(records)
	err = errors.Join(err, w.Close())
	return buffer.Bytes(), err
}
