package log

import (
	"cmp"
	"errors"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// CommittedEnd returns the end of the last record below an offset that is neither a marker nor aborted, or 0 if there
// is none. Some consumers commit no further than that. It is known only once the last stable offset has reached below.
func (l *Log) CommittedEnd(below kafka.Offset) (end kafka.Offset, settled bool, err error) {
	if l.Stable() < below {
		return 0, false, nil
	}
	end, err = l.lastEnd(below)
	return end, err == nil, err
}

// lastEnd looks back in spans that double, since the answer is most often in the last batch.
func (l *Log) lastEnd(below kafka.Offset) (kafka.Offset, error) {
	for span, restarts := kafka.Offset(4), 0; ; {
		l.mu.Lock()
		below = min(below, l.End)
		from, start, err := max(below-span, l.Start), l.Start, l.failure
		var views []view
		for i := l.firstAbove(from); i < len(l.extents) && l.extents[i].base < below; i++ {
			views = append(views, l.view(i, noLimit))
		}
		filter := abortFilter{log: l, view: l.abortView()}
		l.mu.Unlock()

		if to := filter.view.offloadedTo; err == nil && from < min(to, below) {
			views, err = l.withArchived(views, from, to, below)
		}
		var end kafka.Offset
		for i := 0; i < len(views) && err == nil; i++ {
			err = views[i].walkFrom(from, func(c *cursor) bool {
				if c.Base >= below || c.Attributes.Has(batch.Control) || filter.isAborted(&c.Header) {
					return c.Base < below
				}
				return c.lastRecord(start, below, &end)
			})
			err = cmp.Or(l.conclude(err), filter.err)
		}
		switch {
		case errors.Is(err, errMoved) && restarts < maxRestarts:
			restarts++
		case err != nil:
			return 0, err
		case end > 0 || from == start:
			return end, nil
		default:
			below, span = from, 2*span
		}
	}
}

// withArchived puts the offloaded extents between two offsets, as far as they begin below a third, before local views.
func (l *Log) withArchived(local []view, from, to, below kafka.Offset) (views []view, _ error) {
	for from < min(to, below) {
		next, err := l.archivedViews(from, to, noLimit)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(next) && from < below; i++ {
			views, from = append(views, next[i]), next[i].end
		}
	}
	return append(views, local...), nil
}

// lastRecord moves end past the batch's last record between two offsets, if it has one.
// It reports whether that could be read.
func (c *cursor) lastRecord(from, below kafka.Offset, end *kafka.Offset) bool {
	if last := min(c.End(), below); c.Count > c.LastDelta { // compaction has taken none
		if last > from {
			*end = last
		}
		return true
	}
	return c.records(func(r *batch.Record) bool {
		if r.Offset >= from && r.Offset < below {
			*end = r.Offset + 1
		}
		return true
	})
}
