package log

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

// maxRestarts bounds how often a read starts again because its segment was replaced under it.
const maxRestarts = 8

// Query asks for the batches from an offset up to the high watermark.
type Query struct {
	Offset   kafka.Offset
	MaxBytes int
	// AtLeastOne returns the first batch even if it exceeds MaxBytes, so that a consumer always advances.
	AtLeastOne bool
	// Committed stops at the last stable offset, and asks for the aborted transactions.
	Committed bool
}

// Slice is whole batches from one segment, not yet read, and the log's bounds at the time.
type Slice struct {
	Bounds
	disk.Extent
	Next    kafka.Offset // where to read on
	Stable  kafka.Offset // the last stable offset
	Aborted []Abort      // those that may have records among the batches, by their first offsets
}

// Ceiling returns the offset at which reading stops.
func (s *Slice) Ceiling(committed bool) kafka.Offset {
	if committed {
		return s.Stable
	}
	return s.HighWatermark
}

// readPlan is where a read starts, as of one moment.
type readPlan struct {
	view           // with limit 0 if there is nothing to read
	position int64 // -1 if that must be looked up
	aborts   abortView
}

// resumePoint is where the last read ended, which is most often where the next begins.
type resumePoint struct {
	offset   kafka.Offset
	segment  *segment
	position int64
}

// Read finds the batches that answer a query. It passes over gaps, and over the
// empty batches that compaction leaves, which some clients cannot parse. Only
// the last batch below the high watermark is returned even when empty: it carries a
// consumer to the end.
func (l *Log) Read(q Query) (Slice, error) {
	for restarts := 0; ; {
		slice, plan, err := l.planRead(q.Offset)
		v, ceiling := &plan.view, slice.Ceiling(q.Committed)
		if err != nil || v.limit == 0 || q.Offset >= ceiling || (q.MaxBytes < batch.HeaderBytes && !q.AtLeastOne) {
			return slice, err
		}
		var from, to int64
		var next kafka.Offset
		if ceiling < min(slice.HighWatermark, v.End) {
			err = v.endAt(ceiling)
		}
		if err == nil {
			from, to, next, err = v.span(q, plan.position, ceiling)
		}
		err = l.conclude(v, err)
		if err == nil && q.Committed && to > from {
			slice.Aborted, err = l.overlapping(&plan.aborts, q.Offset, next)
		}
		switch {
		case errors.Is(err, errMoved) && restarts < maxRestarts:
			restarts++
		case err != nil:
			return slice, err
		case from == v.limit && v.limit == v.Size: // nothing but empty batches
			q.Offset = v.End
		case to == from:
			return slice, nil
		default:
			slice.Extent = disk.Extent{Cache: l.files, Name: v.name, Position: from, Length: int(to - from)}
			slice.Next = next
			l.mu.Lock()
			l.resume = resumePoint{next, v.origin, to}
			l.mu.Unlock()
			return slice, nil
		}
	}
}

// planRead also returns a slice without batches.
func (l *Log) planRead(offset kafka.Offset) (empty Slice, plan readPlan, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	empty = Slice{Bounds: l.head.Bounds, Next: offset, Stable: l.stable()}
	switch {
	case l.failure != nil:
		return empty, plan, l.failure
	case offset < l.Start || offset > l.End:
		return empty, plan, ErrOutOfRange
	}
	plan.view, _ = l.readable(offset)
	plan.position, plan.aborts = -1, l.abortView()
	switch {
	case plan.HasEmpty:
	case offset <= plan.ID.Base:
		plan.position = 0
	case offset == l.resume.offset && plan.origin == l.resume.segment:
		plan.position = l.resume.position
	}
	return empty, plan, nil
}

// endAt lowers the view's limit to the first batch that ends above an offset.
func (v *view) endAt(offset kafka.Offset) error {
	return v.walkFrom(offset, func(c *cursor) bool {
		v.limit = c.position
		return false
	})
}

// readable returns the first segment with batches between offset and the high watermark, limited to the watermark.
func (l *Log) readable(offset kafka.Offset) (view, bool) {
	i := l.firstAbove(offset)
	if offset >= l.HighWatermark || i == len(l.segments) {
		return view{}, false
	}
	seg := l.segments[i]
	if seg.End <= l.HighWatermark {
		return l.view(seg, seg.Size), true
	}
	if first := l.pending.batches[0]; first.segment == seg && first.position > 0 {
		return l.view(seg, first.position), true
	}
	return view{}, false
}

// span returns the positions between which the answer to q lies, and the offset that follows it.
func (v *view) span(q Query, known int64, watermark kafka.Offset) (from, to int64, next kafka.Offset, err error) {
	from = known
	if from < 0 {
		from = v.limit
		err = v.walkFrom(q.Offset, func(c *cursor) bool {
			if c.Count > 0 || !v.HasEmpty || c.End() >= watermark {
				from = c.position
			}
			return from == v.limit
		})
		if err != nil {
			return 0, 0, 0, err
		}
	}
	goal := from + int64(q.MaxBytes)
	if v.limit <= goal && !v.HasEmpty {
		return from, v.limit, min(v.End, watermark), nil
	}
	to = from
	if !v.HasEmpty && q.MaxBytes > readAheadBytes {
		if entry := v.lookup(func(e indexEntry) bool { return e.Position <= goal }); entry.Position > from {
			to, next = entry.Position, entry.Offset
		}
	}
	err = v.walk(to, func(c *cursor) bool {
		first, end := c.position == from, c.position+int64(c.Size)
		if end > goal && (!first || !q.AtLeastOne) || c.Count == 0 && v.HasEmpty && !first {
			return false
		}
		to, next = end, c.End()
		return true
	})
	return from, to, next, err
}

// Recheck follows a failure to read a slice's bytes. It takes the log offline
// if they should be there and are not, and returns that damage.
func (l *Log) Recheck(e disk.Extent) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seg := range l.segments {
		if l.failure == nil && seg.name == e.Name && e.Position+int64(e.Length) <= seg.Size {
			if _, err := e.Bytes(); err != nil {
				return l.blame(seg, e.Position, err)
			}
		}
	}
	return nil
}

// eachReadable visits the segments that hold records between the start and the
// watermark, until visit is done. Visit is told where the unvisited records
// begin, and sees a range again if its segment was replaced under it.
func (l *Log) eachReadable(visit func(v *view, from kafka.Offset) (done bool, err error)) error {
	var from kafka.Offset
	for restarts := 0; ; {
		l.mu.Lock()
		from = max(from, l.Start)
		v, ok := l.readable(from)
		err := l.failure
		l.mu.Unlock()
		if err != nil || !ok {
			return err
		}
		done, err := visit(&v, from)
		err = l.conclude(&v, err)
		switch {
		case errors.Is(err, errMoved) && restarts < maxRestarts:
			restarts++
		case err != nil || done:
			return err
		default:
			from = v.End
		}
	}
}

// Scan visits every record below the high watermark, markers and aborted ones too, in order and once,
// until visit returns false.
func (l *Log) Scan(visit func(*batch.Record) bool) error {
	var next kafka.Offset
	more := true
	return l.eachReadable(func(v *view, from kafka.Offset) (bool, error) {
		next = max(next, from)
		err := v.walkFrom(next, func(c *cursor) bool {
			return c.records(func(r *batch.Record) bool {
				if r.Offset >= next {
					next, more = r.Offset+1, visit(r)
				}
				return more
			}) && more
		})
		return !more, err
	})
}
