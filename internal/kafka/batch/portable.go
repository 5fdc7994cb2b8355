package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Go's decoders take more than Java's, and one batch that Java cannot read stops every Java consumer of its partition.
// So a produced batch must also pass the checks in this file. A stored one need not: compaction and look-ups must
// get past whatever an earlier release let in.

// maxEmptyMembers is far below the few thousand empty gzip members that overflow the stack of Java's decoder.
const maxEmptyMembers = 16

// checkPortable refuses the records that were just inflated if Java could not read them.
func (in *inflater) checkPortable(codec Codec, compressed []byte) error {
	switch {
	case codec == LZ4:
		return checkLZ4Frame(compressed)
	case codec == Gzip && in.emptyMembers > maxEmptyMembers:
		return fmt.Errorf("%d gzip members are empty; write the records as one member", in.emptyMembers)
	}
	return nil
}

// The layout of an LZ4 frame.
const (
	lz4Magic       = "\x04\x22\x4d\x18"
	lz4FlagsAt     = 4
	lz4BlockSizeAt = 5
	lz4HeaderBytes = 7 // without a content size
	lz4WordBytes   = 4 // of a block's size, and of a checksum

	lz4ContentChecksum = 1 << 2
	lz4ContentSize     = 1 << 3
	lz4BlockChecksums  = 1 << 4
	lz4Independent     = 1 << 5

	lz4Uncompressed = 1 << 31 // in a block's size
)

// checkLZ4Frame demands exactly one frame, of independent blocks. The decoder has checked the rest of its header.
func checkLZ4Frame(frame []byte) error {
	if len(frame) < lz4HeaderBytes || !bytes.HasPrefix(frame, []byte(lz4Magic)) {
		return errors.New("they begin with a legacy or a skippable LZ4 frame; write one standard frame")
	}
	flags := frame[lz4FlagsAt]
	if flags&lz4Independent == 0 {
		return errors.New("the LZ4 frame has linked blocks; set the producer's encoder to independent blocks")
	}
	ifSet := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	maxBlockBytes := 1 << (8 + 2*(frame[lz4BlockSizeAt]>>4&7))

	at := lz4HeaderBytes + ifSet(lz4ContentSize, 8)
	for at+lz4WordBytes <= len(frame) {
		word := binary.LittleEndian.Uint32(frame[at:])
		size := int(word &^ lz4Uncompressed)
		at += lz4WordBytes
		switch {
		case word == 0 && at+ifSet(lz4ContentChecksum, lz4WordBytes) == len(frame):
			return nil
		case word == 0:
			return errors.New("bytes follow the LZ4 frame; write the records as one frame")
		case size == 0 || size == 1 && word&lz4Uncompressed == 0: // a lone token decodes to nothing
			return errors.New("an LZ4 block is empty, which Java takes for the end; leave it out")
		case size > len(frame)-at:
			return io.ErrUnexpectedEOF
		case word&lz4Uncompressed == 0 && !endsInLiterals(frame[at:at+size], maxBlockBytes):
			return errors.New("an LZ4 block has a match too near its end; upgrade the producer's LZ4 library")
		}
		at += size + ifSet(lz4BlockChecksums, lz4WordBytes)
	}
	return io.ErrUnexpectedEOF
}

// endsInLiterals reports whether a block keeps the format's two rules for its end, on which the reference decoder
// relies: its last 5 bytes are literals, and no match starts within 12 bytes of the end of the decoder's room.
func endsInLiterals(block []byte, roomBytes int) bool {
	const lastLiterals, matchMargin, shortestMatch, offsetBytes, continued = 5, 12, 4, 2, 15
	decoded, lastMatch := 0, -1
	for at := 0; at < len(block); {
		token := int(block[at])
		literals, match := token>>4, token&continued
		at++
		if literals == continued {
			literals, at = longLength(block, at)
		}
		at += literals
		if at >= len(block) {
			return lastMatch < 0 || literals >= lastLiterals && lastMatch <= roomBytes-matchMargin
		}
		at += offsetBytes
		if match == continued {
			match, at = longLength(block, at)
		}
		lastMatch = decoded + literals
		decoded = lastMatch + shortestMatch + match
	}
	return false
}

// longLength reads a length that did not fit into its token, and returns the position after it.
func longLength(block []byte, at int) (length, next int) {
	length = 15
	for at < len(block) {
		more := block[at]
		length += int(more)
		at++
		if more < 255 {
			break
		}
	}
	return length, at
}
