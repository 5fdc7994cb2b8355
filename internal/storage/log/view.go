package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	// readAheadBytes spans the usual distance between index entries.
	readAheadBytes = 8 << 10
	// bulkReadBytes is the read size of a walk that wants whole batches.
	bulkReadBytes = 256 << 10
)

var readBuffers = sync.Pool{New: func() any { return new([readAheadBytes]byte) }}

// errMoved means that a segment was truncated, compacted or dropped under a reader, who should start again.
var errMoved = errors.New("the segment changed during the read")

// view is a segment as it was at one moment, and can be read without the log's lock.
type view struct {
	segment
	files           *disk.Cache
	origin          *segment
	truncationEpoch TruncationEpoch // the log's
	limit           int64           // reading stops at this position
	badIndex        bool
}

func (l *Log) view(seg *segment, limit int64) view {
	return view{segment: *seg, files: l.files, origin: seg, truncationEpoch: l.truncationEpoch, limit: limit}
}

// cursor is a batch that a walk has reached.
type cursor struct {
	batch.Header
	position int64

	view     *view
	buffer   []byte // the file from bufferAt on
	bufferAt int64
	err      error
}

// readError is a failure to make sense of a segment's bytes.
type readError struct {
	position int64
	cause    error
}

func (e *readError) Error() string { return fmt.Sprintf("at byte %d: %v", e.position, e.cause) }
func (e *readError) Unwrap() error { return e.cause }

// malformed is a cause that no retry can cure.
type malformed struct{ error }

func (m malformed) Unwrap() error { return m.error }

// isDamage tells bad or missing bytes from passing trouble, such as a lack of descriptors.
func isDamage(err error) bool {
	return errors.As(err, new(malformed)) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, syscall.EIO)
}

// walk visits the batches from a position to the limit, until visit returns false.
func (v *view) walk(from int64, visit func(*cursor) bool) error {
	buffer := readBuffers.Get().(*[readAheadBytes]byte)
	defer readBuffers.Put(buffer)
	c := cursor{view: v, buffer: buffer[:0], position: from}
	for floor := v.ID.Base; c.position < v.limit; c.position += int64(c.Size) {
		more := c.readHeader(floor) && visit(&c)
		if c.err != nil {
			return &readError{c.position, c.err}
		}
		if !more {
			break
		}
		floor = c.End()
	}
	return nil
}

func (c *cursor) readHeader(floor kafka.Offset) bool {
	data := c.read(batch.HeaderBytes)
	if data == nil {
		return false
	}
	var err error
	c.Header, err = batch.ParseHeader(data)
	switch {
	case err != nil:
		c.err = malformed{err}
	case c.position+int64(c.Size) > c.view.limit:
		c.err = malformed{fmt.Errorf("a batch of %d bytes runs past the end", c.Size)}
	case c.Base < floor || c.End() > c.view.End:
		c.err = malformed{fmt.Errorf("a batch with offset %d is out of order", c.Base)}
	}
	return c.err == nil
}

// read returns n bytes from the cursor's position, or nil after an error.
func (c *cursor) read(n int) []byte {
	if skip := c.position - c.bufferAt; skip+int64(n) <= int64(len(c.buffer)) {
		return c.buffer[skip:][:n]
	}
	left := c.view.limit - c.position
	if left < int64(n) {
		c.err = io.ErrUnexpectedEOF
		return nil
	}
	c.buffer = slices.Grow(c.buffer[:0], n)
	c.buffer, c.bufferAt = c.buffer[:min(int64(cap(c.buffer)), left)], c.position
	c.err = c.view.files.ReadAt(c.view.name, c.buffer, c.position)
	if errors.Is(c.err, io.ErrUnexpectedEOF) && len(c.buffer) > n { // perhaps only the read-ahead is missing
		c.buffer = c.buffer[:n]
		c.err = c.view.files.ReadAt(c.view.name, c.buffer, c.position)
	}
	if c.err != nil {
		return nil
	}
	return c.buffer[:n]
}

// data returns the whole batch, checked, or nil after an error that will end the walk.
func (c *cursor) data() []byte {
	if cap(c.buffer) < bulkReadBytes && c.view.limit-c.position > int64(cap(c.buffer)) {
		c.buffer = make([]byte, 0, min(bulkReadBytes, c.view.limit-c.position))
	}
	data := c.read(c.Size)
	if data == nil || !c.check(batch.Verify(data)) {
		return nil
	}
	return data
}

// records visits the batch's records until visit returns false. It reports whether they could be read.
func (c *cursor) records(visit func(*batch.Record) bool) bool {
	data := c.data()
	return data != nil && c.check(batch.Each(&c.Header, data, visit))
}

// check ends the walk with damage at this batch, unless err is nil.
func (c *cursor) check(err error) bool {
	if err != nil {
		c.err = malformed{err}
	}
	return err == nil
}

// walkFrom is walk from the first batch that ends above an offset.
func (v *view) walkFrom(offset kafka.Offset, visit func(*cursor) bool) error {
	var from int64
	if offset > v.ID.Base {
		from = v.lookup(func(e indexEntry) bool { return e.Offset <= offset }).Position
	}
	return v.walk(from, func(c *cursor) bool { return c.End() <= offset || visit(c) })
}

// isCurrent reports whether the view's segment is still in the log, and not truncated.
func (l *Log) isCurrent(v *view) bool {
	return l.truncationEpoch == v.truncationEpoch && slices.Contains(l.segments, v.origin)
}

// explain turns the error of a walk into errMoved, or into damage that takes the log offline.
func (l *Log) explain(v *view, err error) error {
	failed, ok := errors.AsType[*readError](err)
	switch {
	case !ok:
		return err
	case l.failure != nil:
		return l.failure
	case !l.isCurrent(v):
		return errMoved
	}
	return l.blame(v.origin, failed.position, failed.cause)
}

// blame takes the log offline if cause shows that a segment is damaged.
func (l *Log) blame(seg *segment, position int64, cause error) error {
	if !isDamage(cause) {
		return cause
	}
	l.failure = &Damage{File: l.files.FS().Path(seg.name), Position: position, Cause: cause}
	return l.failure
}

// conclude follows the reading of a view without the lock. It rebuilds an index that proved bad.
func (l *Log) conclude(v *view, err error) error {
	if err == nil && !v.badIndex {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.failure == nil && l.isCurrent(v) {
		return l.reindex(v.origin)
	}
	return l.explain(v, err)
}
