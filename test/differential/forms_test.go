package differential

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/partita-log/partita/test/internal/raw"
)

// form is one way, right or wrong, to compress the records of formed.
type form struct {
	codec raw.Codec
	name  string
	body  []byte
}

// formed holds records that end in a run of zeros, so that a hand-made block can end in a match.
var formed = records(3).with(func(b *batch) { b.records[2].Value = make([]byte, 300) })

func (f form) label() string { return fmt.Sprintf("%s: %s", f.codec, f.name) }

func (f form) bytes() []byte { return f.holding(formed) }

func (f form) holding(b *batch) []byte {
	header := b.RecordBatch
	header.Attributes, header.Records = int16(slices.Index(raw.Codecs, f.codec)), f.body
	return raw.Seal(header)
}

func allForms() []form {
	payload := formed.payload()
	return slices.Concat(gzipForms(payload), snappyForms(payload), lz4Forms(payload), zstdForms(payload))
}

// forms collects the forms of one codec.
type forms struct {
	codec raw.Codec
	list  []form
}

func (f *forms) add(name string, parts ...[]byte) {
	f.list = append(f.list, form{f.codec, name, slices.Concat(parts...)})
}

// addDamaged adds what can befall any stream.
func (f *forms) addDamaged(good []byte) {
	f.add("nothing")
	f.add("cut by a byte", good[:len(good)-1])
	f.add("cut by four bytes", good[:len(good)-4])
	f.add("the records twice", good, good)
	f.add("then a byte", good, []byte{0})
	f.add("then text", good, []byte("some text that is no part of the stream"))
}

var (
	le             = binary.LittleEndian
	skippableFrame = []byte("\x50\x2a\x4d\x18\x03\x00\x00\x00abc") // the same in LZ4 and zstd
)

// written returns what an encoder makes of data. Memory takes every write, so an error is a mistake in the test.
func written(data []byte, encoder func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	w := encoder(&out)
	_, err := w.Write(data)
	must(errors.Join(err, w.Close()))
	return out.Bytes()
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// flipped returns data with some bits of one byte inverted. A negative position counts from the end.
func flipped(data []byte, at int, bits byte) []byte {
	data = bytes.Clone(data)
	data[(at+len(data))%len(data)] ^= bits
	return data
}

func gzipForms(payload []byte) []form {
	const flagsAt, headerBytes, headerChecksumFlag = 3, 10, 2
	member := func(data []byte, header gzip.Header) []byte {
		return written(data, func(out io.Writer) io.WriteCloser {
			w := gzip.NewWriter(out)
			w.Header = header
			return w
		})
	}
	good, empty := member(payload, gzip.Header{}), member(nil, gzip.Header{})
	head, tail := member(payload[:20], gzip.Header{}), member(payload[20:], gzip.Header{})
	checked := flipped(good[:headerBytes], flagsAt, headerChecksumFlag)
	checked = le.AppendUint16(checked, uint16(crc32.ChecksumIEEE(checked)))

	f := forms{codec: raw.Gzip}
	f.add("plain", good)
	f.add("a name, a comment and an extra field",
		member(payload, gzip.Header{Name: "n", Comment: "c", Extra: []byte("xy\x00\x00")}))
	f.add("a name of 600 bytes", member(payload, gzip.Header{Name: string(bytes.Repeat([]byte("n"), 600))}))
	f.add("a header checksum", checked, good[headerBytes:])
	f.add("a wrong header checksum", flipped(checked, -1, 1), good[headerBytes:])
	f.add("a reserved flag", flipped(good, flagsAt, 0x80))
	f.add("a wrong checksum", flipped(good, -5, 1))
	f.add("a wrong size", flipped(good, -1, 1))
	f.add("two members", head, tail)
	f.add("an empty member between two", head, empty, tail)
	f.add("then an empty member", good, empty)
	f.add("40,000 empty members between two", head, bytes.Repeat(empty, 40_000), tail)
	f.add("zlib's wrapper", written(payload, func(out io.Writer) io.WriteCloser { return zlib.NewWriter(out) }))
	f.add("no wrapper", good[headerBytes:len(good)-8])
	f.addDamaged(good)
	return f.list
}

func snappyForms(payload []byte) []form {
	be := binary.BigEndian
	header := func(version, compatible int32) []byte {
		return be.AppendUint32(be.AppendUint32([]byte("\x82SNAPPY\x00"), uint32(version)), uint32(compatible))
	}
	sized := func(block []byte) []byte { return append(be.AppendUint32(nil, uint32(len(block))), block...) }
	chunk := func(data []byte) []byte { return sized(snappy.Encode(nil, data)) }
	bare, usual := snappy.Encode(nil, payload), header(1, 1)

	// In S2 a copy from offset 0 repeats the last offset. Here two copies of 4 bytes end the records.
	literals := payload[:len(payload)-8]
	repeating := append(binary.AppendUvarint(nil, uint64(len(payload))), 61<<2)
	repeating = slices.Concat(le.AppendUint16(repeating, uint16(len(literals)-1)), literals, []byte{1, 1, 1, 0})
	_, err := s2.Decode(nil, repeating)
	must(err)

	f := forms{codec: raw.Snappy}
	f.add("a bare block", bare)
	f.add("a bare block and a byte", bare, []byte{0})
	f.add("a bare block, cut", bare[:len(bare)-1])
	f.add("two bare blocks", snappy.Encode(nil, payload[:20]), snappy.Encode(nil, payload[20:]))
	f.add("a bare block of S2", repeating)
	f.add("plain", usual, chunk(payload))
	f.add("a chunk of S2", usual, sized(repeating))
	f.add("two chunks", usual, chunk(payload[:20]), chunk(payload[20:]))
	f.add("an empty chunk between two", usual, chunk(payload[:20]), chunk(nil), chunk(payload[20:]))
	f.add("a chunk of no bytes between two", usual, chunk(payload[:20]), sized(nil), chunk(payload[20:]))
	f.add("two streams", usual, chunk(payload[:20]), usual, chunk(payload[20:]))
	for _, v := range [][2]int32{{0, 0}, {0, 1}, {-1, 1}, {1, 0}, {2, 1}, {2, 2}, {1 << 24, 1 << 24}} {
		f.add(fmt.Sprintf("version %d, compatible with %d", v[0], v[1]), header(v[0], v[1]), chunk(payload))
	}
	f.add("the framing format",
		written(payload, func(out io.Writer) io.WriteCloser { return snappy.NewBufferedWriter(out) }))
	f.addDamaged(slices.Concat(usual, chunk(payload)))
	return f.list
}

// The descriptor of an LZ4 frame.
const (
	lz4Version1    = 0x40
	lz4Independent = 0x20
	lz4Sized       = 0x08
	lz4Dictionary  = 0x01
	lz4Usual       = lz4Version1 | lz4Independent
	lz4Blocks64K   = 0x40
)

var lz4End = make([]byte, 4)

// lz4Header puts the magic number before a descriptor, and finds the checksum that follows it.
func lz4Header(descriptor ...byte) []byte {
	header := slices.Concat([]byte("\x04\x22\x4d\x18"), descriptor, []byte{0})
	for range 256 {
		if _, err := lz4.ValidFrameHeader(header); !errors.Is(err, lz4.ErrInvalidHeaderChecksum) {
			break
		}
		header[len(header)-1]++
	}
	return header
}

func lz4Stored(data []byte) []byte {
	return append(le.AppendUint32(nil, 1<<31|uint32(len(data))), data...)
}

func lz4Block(sequences ...[]byte) []byte {
	block := slices.Concat(sequences...)
	return append(le.AppendUint32(nil, uint32(len(block))), block...)
}

// lz4Sequence encodes literals, and then so many copies of the byte before, if any.
func lz4Sequence(literals []byte, copies int) []byte {
	const shortestMatch, longest = 4, 15
	beyond := func(length int) []byte {
		if length < longest {
			return nil
		}
		return append(bytes.Repeat([]byte{255}, (length-longest)/255), byte((length-longest)%255))
	}
	match := max(copies-shortestMatch, 0)
	token := byte(min(len(literals), longest)<<4 | min(match, longest))
	sequence := slices.Concat([]byte{token}, beyond(len(literals)), literals)
	if copies == 0 {
		return sequence
	}
	return slices.Concat(sequence, []byte{1, 0}, beyond(match))
}

// lz4Ending makes a block of data, which must end in zeros, whose last match and last literals have these lengths.
func lz4Ending(data []byte, match, literals int) []byte {
	end := len(data) - literals
	return lz4Block(lz4Sequence(data[:end-match], match), lz4Sequence(data[end:], 0))
}

func lz4Forms(payload []byte) []form {
	frame := func(data []byte, options ...lz4.Option) []byte {
		return written(data, func(out io.Writer) io.WriteCloser {
			w := lz4.NewWriter(out)
			must(w.Apply(append([]lz4.Option{lz4.ChecksumOption(false), lz4.BlockSizeOption(lz4.Block64Kb)},
				options...)...))
			return w
		})
	}
	good := frame(payload)
	usual := lz4Header(lz4Usual, lz4Blocks64K)
	linked := lz4Header(lz4Version1, lz4Blocks64K)
	blocks := good[len(usual):]
	sized := func(size int) []byte {
		return lz4Header(le.AppendUint64([]byte{lz4Usual | lz4Sized, lz4Blocks64K}, uint64(size))...)
	}
	head, tail := lz4Stored(payload[:100]), lz4Stored(payload[100:])
	reachingBack := lz4Block(lz4Sequence(nil, len(payload)-105), lz4Sequence(make([]byte, 5), 0))

	f := forms{codec: raw.LZ4}
	f.add("plain", good)
	f.add("two stored blocks", usual, head, tail, lz4End)
	f.add("linked, one block", linked, blocks)
	f.add("linked, two blocks", linked, head, reachingBack, lz4End)
	f.add("linked without saying so", usual, head, reachingBack, lz4End)
	for size := range byte(8) {
		f.add(fmt.Sprint("block size ", size), lz4Header(lz4Usual, size<<4), blocks)
	}
	for _, version := range []byte{0, 2, 3} {
		f.add(fmt.Sprint("version ", version), lz4Header(version<<6|lz4Independent, lz4Blocks64K), blocks)
	}
	f.add("a reserved flag", lz4Header(lz4Usual|2, lz4Blocks64K), blocks)
	f.add("a reserved low bit", lz4Header(lz4Usual, lz4Blocks64K|1), blocks)
	f.add("a reserved high bit", lz4Header(lz4Usual, lz4Blocks64K|0x80), blocks)
	f.add("a dictionary id", lz4Header(lz4Usual|lz4Dictionary, lz4Blocks64K, 7, 0, 0, 0), blocks)
	f.add("a wrong header checksum", flipped(usual, -1, 1), blocks)
	f.add("block checksums", frame(payload, lz4.BlockChecksumOption(true)))
	f.add("a wrong block checksum", flipped(frame(payload, lz4.BlockChecksumOption(true)), -5, 1))
	f.add("a content checksum", frame(payload, lz4.ChecksumOption(true)))
	f.add("a wrong content checksum", flipped(frame(payload, lz4.ChecksumOption(true)), -1, 1))
	f.add("a content size", sized(len(payload)), blocks)
	f.add("a content size of 0", sized(0), blocks)
	f.add("a wrong content size", sized(len(payload)+1), blocks)
	f.add("every option",
		frame(payload, lz4.ChecksumOption(true), lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(payload)))))
	f.add("the legacy format", frame(payload, lz4.LegacyOption(true)))
	f.add("after a skippable frame", skippableFrame, good)
	f.add("then a skippable frame", good, skippableFrame)
	f.add("two frames", frame(payload[:20]), frame(payload[20:]))
	f.add("after an empty frame", frame(nil), good)
	f.add("then an empty frame", good, frame(nil))
	f.add("an empty stored block between two", usual, head, lz4Stored(nil), tail, lz4End)
	f.add("an empty block between two", usual, head, lz4Block(lz4Sequence(nil, 0)), tail, lz4End)
	f.add("a block that ends in a match", usual, lz4Block(lz4Sequence(payload[:100], len(payload)-100)), lz4End)
	for literals := range 6 {
		f.add(fmt.Sprintf("a block that ends in %d literals", literals), usual, lz4Ending(payload, 8, literals), lz4End)
	}
	f.add("a late last match", usual, lz4Ending(payload, 4, 5), lz4End)
	f.addDamaged(good)
	return f.list
}

func zstdForms(payload []byte) []form {
	const singleSegment, reserved, sizeOf2Bytes, sizeOf8Bytes = 0x20, 0x08, 0x40, 0xc0
	frame := func(data []byte, options ...zstd.EOption) []byte {
		w, err := zstd.NewWriter(nil, append([]zstd.EOption{zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true)},
			options...)...)
		must(err)
		return w.EncodeAll(data, nil)
	}
	header := func(fields ...byte) []byte { return append([]byte("\x28\xb5\x2f\xfd"), fields...) }
	window := func(log, eighths byte) byte { return (log-10)<<3 | eighths }
	stored := func(data []byte, last uint32) []byte {
		return append(le.AppendUint32(nil, uint32(len(data))<<3|last)[:3], data...)
	}
	sizeOf := func(size int) []byte { return le.AppendUint16(nil, uint16(size-256)) }
	good, whole := frame(payload), stored(payload, 1)
	head, tail := frame(payload[:20]), frame(payload[20:])

	f := forms{codec: raw.Zstd}
	f.add("plain", good)
	for _, log := range []byte{10, 20, 23, 26, 27, 28, 31, 41} {
		f.add(fmt.Sprint("a window of 2^", log), header(0, window(log, 0)), whole)
	}
	f.add("a window just above 2^27", header(0, window(27, 1)), whole)
	f.add("a size and a window of 2^27", header(sizeOf2Bytes, window(27, 0)), sizeOf(len(payload)), whole)
	f.add("a size and a window of 2^28", header(sizeOf2Bytes, window(28, 0)), sizeOf(len(payload)), whole)
	f.add("a second frame with a window of 2^28", head, header(0, window(28, 0)), stored(payload[20:], 1))
	f.add("a single segment", header(singleSegment|sizeOf2Bytes), sizeOf(len(payload)), whole)
	f.add("too large a size", header(singleSegment|sizeOf2Bytes), sizeOf(len(payload)+1), whole)
	f.add("too small a size", header(singleSegment|sizeOf2Bytes), sizeOf(len(payload)-1), whole)
	f.add("a size of 2^40", header(singleSegment|sizeOf8Bytes), le.AppendUint64(nil, 1<<40), whole)
	f.add("a reserved flag", header(reserved, window(20, 0)), whole)
	f.add("a dictionary id of 0", header(1, window(20, 0), 0), whole)
	f.add("a dictionary id", header(1, window(20, 0), 7), whole)
	f.add("a dictionary without an id", frame(payload, zstd.WithEncoderDictRaw(0, payload)))
	f.add("a checksum", frame(payload, zstd.WithEncoderCRC(true)))
	f.add("a wrong checksum", flipped(frame(payload, zstd.WithEncoderCRC(true)), -1, 1))
	f.add("an empty block between two",
		header(0, window(20, 0)), stored(payload[:20], 0), stored(nil, 0), stored(payload[20:], 1))
	f.add("no last block", header(0, window(20, 0)), stored(payload, 0))
	f.add("two frames", head, tail)
	f.add("an empty frame between two", head, frame(nil), tail)
	f.add("then an empty frame", good, frame(nil))
	f.add("after a skippable frame", skippableFrame, good)
	f.add("a skippable frame between two", head, skippableFrame, tail)
	f.add("then a skippable frame", good, skippableFrame)
	f.addDamaged(good)
	return f.list
}
