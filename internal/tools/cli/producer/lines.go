package producer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Format says how a line becomes a record.
type Format struct {
	KeySeparator string  // empty when lines hold no key
	Key          []byte  // the key of every record, when lines hold none
	NullMarker   *string // the text that stands for a null key or value
	Headers      []kgo.RecordHeader
}

// framingBytes is at least what a batch adds around one record's key and
// value, and headerFramingBytes what it adds around each header.
const (
	framingBytes       = 100
	headerFramingBytes = 10
)

// maxLineBytes returns the longest line whose record fits in a batch.
func (f Format) maxLineBytes(batchBytes int) int {
	room := batchBytes - framingBytes - len(f.Key)
	for _, header := range f.Headers {
		room -= headerFramingBytes + len(header.Key) + len(header.Value)
	}
	return max(room, 0)
}

func (f Format) nullable(field []byte) []byte {
	if f.NullMarker != nil && string(field) == *f.NullMarker {
		return nil
	}
	return field
}

var byteOrderMark = []byte("\ufeff")

// lineReader turns input into records.
type lineReader struct {
	input    *bufio.Reader
	format   Format
	maxBytes int
	number   int // of the last line read
}

// next returns the next record, or io.EOF after the last.
func (r *lineReader) next() (*kgo.Record, error) {
	for {
		line, err := r.readLine()
		if err != nil {
			return nil, err
		}
		if r.format.KeySeparator == "" {
			return &kgo.Record{Key: r.format.Key, Value: r.format.nullable(line), Headers: r.format.Headers}, nil
		}
		if len(line) == 0 {
			continue // neither a key nor a value, so nothing is lost
		}
		key, value, found := bytes.Cut(line, []byte(r.format.KeySeparator))
		if !found {
			return nil, render.Invalid("line %d has no key separator %q; add one, or change --key-separator",
				r.number, r.format.KeySeparator)
		}
		return &kgo.Record{Key: r.format.nullable(key), Value: r.format.nullable(value), Headers: r.format.Headers}, nil
	}
}

// readLine returns a new, non-nil slice without the line ending. Only the end
// of the input completes an unfinished line: after an error it may be cut short.
func (r *lineReader) readLine() ([]byte, error) {
	r.number++
	line, err := []byte{}, bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) {
		if len(line) > r.maxBytes+len(byteOrderMark)+len("\r") {
			return nil, r.tooLong()
		}
		var part []byte
		part, err = r.input.ReadSlice('\n')
		line = append(line, part...)
	}
	if r.number == 1 {
		line = bytes.TrimPrefix(line, byteOrderMark)
	}
	switch {
	case err == nil:
		line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	case !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("stopped reading at line %d: %w", r.number, render.Cause(err))
	case len(line) == 0:
		return nil, io.EOF
	}
	if len(line) > r.maxBytes {
		return nil, r.tooLong()
	}
	return line, nil
}

func (r *lineReader) tooLong() error {
	return render.Invalid("line %d is longer than the %d bytes that fit in a record; shorten it, "+
		"or raise the topic's max.message.bytes with `partita topic config`", r.number, r.maxBytes)
}
