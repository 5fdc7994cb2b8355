package producer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

var (
	byteOrderMark  = []byte("\ufeff")
	carriageReturn = []byte("\r")
)

// errTooLong is for the caller to put into words, since what a line's limit means depends on its format.
var errTooLong = errors.New("the line is too long")

// bareReturnsRemedy follows a sentence that says that lines end in CR alone.
const bareReturnsRemedy = "only LF ends a line; for a record each, pipe the input through `tr '\\r' '\\n'`"

// lineReader splits input into lines.
type lineReader struct {
	input    *bufio.Reader
	maxBytes int
	number   int    // of the last line read
	long     []byte // room for a line that the input's buffer cannot hold

	ended, bareReturns int // how many lines have ended in LF, and how many CRs no LF has followed
}

// next reads a line, without its ending, which lasts until the next call. It returns io.EOF after the last.
// Only the end of the input completes an unfinished line: after an error it may be cut short.
func (r *lineReader) next() ([]byte, error) {
	r.number++
	part, err := r.input.ReadSlice('\n')
	if err == nil {
		return r.finish(part, nil)
	}
	r.long = append(r.long[:0], part...)
	for errors.Is(err, bufio.ErrBufferFull) {
		if len(r.long) > r.maxBytes+len(byteOrderMark)+len(carriageReturn) {
			return r.finish(r.long, io.EOF)
		}
		part, err = r.input.ReadSlice('\n')
		r.long = append(r.long, part...)
	}
	return r.finish(r.long, err)
}

func (r *lineReader) finish(line []byte, err error) ([]byte, error) {
	if r.number == 1 {
		line = bytes.TrimPrefix(line, byteOrderMark)
	}
	switch {
	case err == nil:
		line = bytes.TrimSuffix(line[:len(line)-1], carriageReturn)
		r.ended++
	case !errors.Is(err, io.EOF):
		return nil, r.stopped(err)
	case len(line) == 0:
		return nil, io.EOF
	}
	r.bareReturns += bytes.Count(line, carriageReturn)
	if len(line) > r.maxBytes {
		return nil, errTooLong
	}
	return line, nil
}

func (r *lineReader) stopped(err error) error {
	return fmt.Errorf("stopped reading at line %d: %w", r.number, render.Cause(err))
}

// endsInReturns tells such input from lines that merely hold a CR here and there.
func (r *lineReader) endsInReturns() bool { return r.bareReturns > r.ended }

// ahead returns the next line that is not blank, as far as it has arrived, without taking it.
func (r *lineReader) ahead() []byte {
	buffered, _ := r.input.Peek(r.input.Buffered())
	line, _, _ := bytes.Cut(bytes.TrimSpace(buffered), []byte("\n"))
	return line
}
