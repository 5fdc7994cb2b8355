package producer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Format says how a line becomes a record.
type Format struct {
	Envelopes     bool // each line is a record as `consume --json` writes it
	KeepPartition bool // and goes to the partition that it names
	AsLines       bool // lines are stored as they are, even if they look like envelopes

	KeySeparator string  // empty when lines hold no key
	Key          []byte  // the key of every record, when lines hold none
	NullMarker   *string // the text that stands for a null key or value
	Headers      []kmsg.Header
}

// framingBytes is at least what a batch adds around one record's key and
// value, and headerFramingBytes what it adds around each header.
const (
	framingBytes       = 100
	headerFramingBytes = 10
)

// maxLineBytes returns the longest line whose record may fit in a batch.
func (f *Format) maxLineBytes(batchBytes int) int {
	if f.Envelopes {
		return maxEnvelopeBytes(batchBytes)
	}
	room := batchBytes - framingBytes - len(f.Key)
	for _, header := range f.Headers {
		room -= headerFramingBytes + len(header.Key) + len(header.Value)
	}
	return max(room, 0)
}

func (f *Format) nullable(field []byte) []byte {
	if f.NullMarker != nil && string(field) == *f.NullMarker {
		return nil
	}
	return field
}

// recordReader turns lines into records.
type recordReader struct {
	lines      lineReader
	format     Format
	partitions int  // of the topic
	begun      bool // a line that is not blank has been read
}

var errEnvelopes = render.Invalid("the input is records as `partita consume --json` writes them; add --from-json " +
	"to send them with their keys, headers and timestamps, or --as-lines to store each line as a value")

// Preview waits for the input's first record, and refuses envelopes that a run would. It returns all of the input.
func (f Format) Preview(input io.Reader) (io.Reader, error) {
	if f.Envelopes || f.AsLines {
		return input, nil
	}
	var taken bytes.Buffer
	opening := io.TeeReader(io.LimitReader(input, maxBatchBytes), &taken)
	lines := lineReader{input: bufio.NewReaderSize(opening, readBufferBytes), maxBytes: maxBatchBytes}
	// The run meets any other fault again, and words it.
	if err := (&recordReader{lines: lines, format: f}).next(&record{}); errors.Is(err, errEnvelopes) {
		return nil, err
	}
	return io.MultiReader(&taken, input), nil
}

// next fills in a record. It returns io.EOF after the last.
func (r *recordReader) next(into *record) error {
	for {
		line, err := r.lines.next()
		if err != nil {
			return err
		}
		switch {
		case r.format.Envelopes && len(bytes.TrimSpace(line)) == 0:
		case r.format.Envelopes:
			return r.fromEnvelope(line, into)
		case r.format.KeySeparator != "" && len(line) == 0: // neither a key nor a value, so nothing is lost
		case r.beginsWithEnvelope(line):
			return errEnvelopes
		default:
			return r.fromText(line, into)
		}
	}
}

// explain puts an error of next into words.
func (r *recordReader) explain(err error) error {
	if !errors.Is(err, errTooLong) {
		return err
	}
	fault := fmt.Sprintf("line %d is longer than the %d bytes that fit in a record", r.lines.number, r.lines.maxBytes)
	if r.format.Envelopes {
		fault = fmt.Sprintf("line %d is longer than any record of this topic could be as JSON", r.lines.number)
	}
	if r.lines.endsInReturns() {
		return render.Invalid("%s, as the input's lines end in CR alone: %s", fault, bareReturnsRemedy)
	}
	return render.Invalid("%s; shorten it, or raise the topic's max.message.bytes with `partita topic config`", fault)
}

// beginsWithEnvelope judges the input by its first line that is not blank.
func (r *recordReader) beginsWithEnvelope(line []byte) bool {
	if r.begun || r.format.AsLines {
		return false
	}
	r.begun = len(bytes.TrimSpace(line)) > 0
	if !r.begun {
		line = r.lines.ahead() // a blank line is a record too, and none may be sent
	}
	return isEnvelope(line)
}

func (r *recordReader) fromText(line []byte, into *record) error {
	into.key, into.headers = r.format.Key, r.format.Headers
	if r.format.KeySeparator != "" {
		key, value, found := bytes.Cut(line, []byte(r.format.KeySeparator))
		if !found {
			return render.Invalid("line %d has no key separator %q; add one, or change --key-separator",
				r.lines.number, r.format.KeySeparator)
		}
		into.key, line = r.format.nullable(key), value
	}
	into.value = r.format.nullable(line)
	return nil
}

func (r *recordReader) fromEnvelope(line []byte, into *record) error {
	e, err := parseEnvelope(line)
	if err == nil {
		err = e.fill(into)
	}
	if err == nil && r.format.KeepPartition {
		into.partition, err = e.partition(r.partitions)
	}
	if err != nil {
		return render.Invalid("line %d: %w", r.lines.number, err)
	}
	into.headers = append(into.headers, r.format.Headers...)
	return nil
}
