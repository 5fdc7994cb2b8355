package log

import (
	"cmp"
	"context"
	"errors"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// ErrUnsettled means that work on the records below an offset must wait for the last stable offset to get there.
var ErrUnsettled = errors.New("some of the records are not replicated yet, or in an open transaction")

// Walk asks for the records from one offset up to another, without markers.
type Walk struct {
	From, To kafka.Offset
	// Committed leaves out aborted records. Otherwise To may be as high as the log's end.
	Committed bool
	// Skip, if set, passes over batches without decoding them.
	Skip func(*batch.Header) bool
}

// Levels are a log's offsets at one moment.
type Levels struct {
	Bounds
	Stable kafka.Offset
	// Compacted is an offset below which no key has two records.
	Compacted kafka.Offset
}

// Levels returns them as they are now.
func (l *Log) Levels() (Levels, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Levels{l.head.Bounds, l.stable(), l.cleanedTo}, l.failure
}

// Walk visits records in order and once, until visit returns false, which it must do without waiting for anything.
// Even after an error, it returns where to go on: To if it is done, and otherwise at the record that visit turned down
// or did not get. It stops at damage.
func (l *Log) Walk(ctx context.Context, w Walk, visit func(*batch.Record) bool) (next kafka.Offset, _ error) {
	walker := walker{Walk: w, visit: visit}
	for restarts := 0; walker.From < w.To && !walker.stopped; {
		from := walker.From
		err := cmp.Or(ctx.Err(), walker.step(l))
		if walker.From > from {
			restarts = 0
		}
		if errors.Is(err, errMoved) && restarts < maxRestarts {
			restarts++
		} else if err != nil {
			return walker.From, err
		}
	}
	return walker.From, nil
}

// walker is a walk under way. Its From moves past what has been visited.
type walker struct {
	Walk
	visit   func(*batch.Record) bool
	stopped bool
}

// step goes through one extent.
func (w *walker) step(l *Log) error {
	v, aborted, found, err := w.plan(l)
	if err == nil && w.From < min(aborted.view.offloadedTo, w.To) {
		var views []view
		views, err = l.archivedViews(w.From, aborted.view.offloadedTo, noLimit)
		if err == nil {
			v, found = views[0], true
		}
	}
	if err != nil {
		return err
	}
	if !found {
		w.From = w.To
		return nil
	}
	err = v.walkFrom(w.From, func(c *cursor) bool {
		if c.Base >= w.To {
			return false
		}
		skips := c.Attributes.Has(batch.Control) || w.Committed && aborted.isAborted(&c.Header) ||
			w.Skip != nil && w.Skip(&c.Header)
		if aborted.err != nil || !skips && !c.records(w.take) || w.stopped {
			return false
		}
		w.From = min(c.End(), w.To)
		return true
	})
	err = cmp.Or(l.conclude(err), aborted.err)
	if err == nil && !w.stopped {
		w.From = min(v.end, w.To)
	}
	return err
}

// plan takes the next extent and the aborts at one moment, since compaction removes aborted records and aborts as one.
func (w *walker) plan(l *Log) (v view, aborted abortFilter, found bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil && w.Committed && w.To > l.stable() {
		return v, aborted, false, ErrUnsettled
	}
	w.From = min(max(w.From, l.Start), w.To)
	aborted = abortFilter{log: l, view: l.abortView()}
	i := l.firstAbove(w.From)
	if l.failure != nil || i == len(l.extents) || l.extents[i].base >= w.To {
		return v, aborted, false, l.failure
	}
	return l.view(i, noLimit), aborted, true, nil
}

func (w *walker) take(r *batch.Record) bool {
	if r.Offset < w.From || r.Offset >= w.To {
		return true
	}
	w.stopped = !w.visit(r)
	w.From = r.Offset
	if !w.stopped {
		w.From++
	}
	return !w.stopped
}
