package log

import (
	"errors"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

const (
	// A walk's reads begin small, since most walks end soon, and double up to bulkReadBytes.
	firstReadBytes = 8 << 10
	bulkReadBytes  = 256 << 10
	// maxRestarts bounds how often a read starts again because its extent was replaced under it.
	maxRestarts = 8
)

// errMoved means that an extent was truncated, rewritten or dropped under a reader, who should start again.
var errMoved = errors.New("the extent changed during the read")

// view is an extent as it was at one moment, and can be read without the log's lock.
type view struct {
	extent
	reader datafile.Reader
	limit  kafka.Offset // reading stops before the first batch that ends above it
}

func (l *Log) view(i int, limit kafka.Offset) view {
	return view{extent: l.extents[i], reader: l.host.Reader(), limit: limit}
}

// viewsAbove returns the next one or more extents, local or archived, that have a batch which ends above an offset.
func (l *Log) viewsAbove(offset, limit kafka.Offset) ([]view, error) {
	l.mu.Lock()
	offset = max(offset, l.Start)
	offloadedTo, err := l.offloadedTo, l.failure
	var views []view
	if i := l.firstAbove(offset); i < len(l.extents) && l.extents[i].base < limit {
		views = append(views, l.view(i, limit))
	}
	l.mu.Unlock()
	switch {
	case err != nil:
		return nil, err
	case offset < min(offloadedTo, limit):
		return l.archivedViews(offset, offloadedTo, limit)
	}
	return views, nil
}

// readError is a failure to read the batches between two offsets from a file.
type readError struct {
	from, to kafka.Offset
	at       datafile.Position
	cause    error
}

func (e *readError) Error() string { return fmt.Sprintf("at byte %d: %v", e.at.Byte(), e.cause) }
func (e *readError) Unwrap() error { return e.cause }

// badBatch describes a failure to read one batch of an index.
func badBatch(file datafile.ID, index datafile.Index, i int, cause error) *readError {
	one := index.Slice(i, i+1)
	return &readError{from: one.Base, to: one.End(0), at: file.At(one.Position(0)), cause: cause}
}

// between returns the index of the batches that end above an offset, and not above the limit.
func (v *view) between(from kafka.Offset) (datafile.Index, error) {
	if v.damaged {
		return datafile.Index{}, v.damage(v.reader, errKnownDamage)
	}
	index, err := v.index(v.reader)
	if err != nil {
		return index, &readError{from: v.base, to: v.end, at: v.file().At(v.ref.Position), cause: err}
	}
	to := index.FirstAbove(v.limit)
	return index.Slice(min(index.FirstAbove(from), to), to), nil
}

// cursor is a batch that a walk has reached, and verified.
type cursor struct {
	batch.Header
	data []byte // lasts until the walk goes on
	err  error
}

// records visits the batch's records until visit returns false. It reports whether they could be read.
func (c *cursor) records(visit func(*batch.Record) bool) bool {
	return c.check(batch.Each(&c.Header, c.data, visit))
}

// check ends the walk with damage at this batch, unless err is nil.
func (c *cursor) check(err error) bool {
	if err != nil {
		c.err = datafile.Malformed{Cause: err}
	}
	return err == nil
}

// walkFrom visits the batches that end above an offset, until visit returns false.
func (v *view) walkFrom(offset kafka.Offset, visit func(*cursor) bool) error {
	index, err := v.between(offset)
	if err != nil {
		return err
	}
	return v.walk(index, visit)
}

// walk visits the batches of a part of the view's index, until visit returns false.
func (v *view) walk(index datafile.Index, visit func(*cursor) bool) error {
	var buffer []byte
	var c cursor
	for readBytes := firstReadBytes; index.Len() > 0; readBytes = min(2*readBytes, bulkReadBytes) {
		count, size := index.Fit(max(readBytes, index.Size(0)))
		buffer = slices.Grow(buffer[:0], size)[:size]
		good, err := v.reader.Batches(v.file(), index.Slice(0, count), buffer)
		for i, rest := 0, buffer; i < good; i++ {
			c.data, rest = rest[:index.Size(i)], rest[index.Size(i):]
			c.Header, c.err = batch.ParseHeader(c.data)
			more := c.check(c.err) && visit(&c)
			if c.err != nil {
				return badBatch(v.file(), index, i, c.err)
			}
			if !more {
				return nil
			}
		}
		if err != nil {
			return badBatch(v.file(), index, good, err)
		}
		index = index.Slice(count, index.Len())
	}
	return nil
}

// conclude follows a read without the lock, and explains its error.
func (l *Log) conclude(err error) error {
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.explain(err)
}

// explain turns a failure to read into errMoved, or into a *Damage, which it notes. It passes other errors on.
func (l *Log) explain(err error) error {
	failed, ok := errors.AsType[*readError](err)
	if !ok {
		return err
	}
	if l.failure != nil {
		return l.failure
	}
	if failed.at.File() == datafile.Object {
		return archiveError(failed)
	}
	// After a truncation, the same offsets may be in the same file again, but further on.
	i := l.firstAbove(failed.to - 1)
	if i == len(l.extents) || l.extents[i].file() != failed.at.File() || l.extents[i].at > failed.at {
		return errMoved
	}
	if !datafile.IsDamage(failed.cause) {
		return failed.cause
	}
	return l.isolate(i, failed)
}
