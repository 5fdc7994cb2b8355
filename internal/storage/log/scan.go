package log

import (
	"errors"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// eachReadable visits the extents that hold records between the start and the high watermark, until visit is done.
// Visit is told where the unvisited records begin, and sees a range again if its extent was replaced under it.
func (l *Log) eachReadable(visit func(v *view, from kafka.Offset) (done bool, err error)) error {
	return l.eachReadableAround(visit, func(d *Damage) error { return d })
}

// eachReadableAround is eachReadable, but goes on after damage unless around returns an error.
func (l *Log) eachReadableAround(
	visit func(v *view, from kafka.Offset) (done bool, err error), around func(*Damage) error,
) error {
	var from kafka.Offset
	var views []view
	for restarts := 0; ; {
		bounds, err := l.Bounds()
		from = max(from, bounds.Start)
		if len(views) == 0 && err == nil {
			views, err = l.viewsAbove(from, bounds.HighWatermark)
		}
		if len(views) == 0 || err != nil {
			return err
		}
		v := &views[0]
		done, err := visit(v, from)
		views = views[1:]
		if err != nil {
			views, err = nil, l.conclude(err)
		}
		switch damage, damaged := errors.AsType[*Damage](err); {
		case damaged:
			if err := around(damage); err != nil {
				return err
			}
			from = damage.To
		case errors.Is(err, errMoved) && restarts < maxRestarts:
			restarts++
		case err != nil || done:
			return err
		default:
			from, restarts = max(from, v.end), 0
		}
	}
}

// Scan visits every record below the high watermark, markers and aborted ones too, in order and once,
// until visit returns false.
func (l *Log) Scan(visit func(*batch.Record) bool) error {
	return l.ScanAround(visit, func(*Damage) bool { return false })
}

// ScanAround is Scan, but goes on after damage if skip says so. It visits the markers that were there all the same.
func (l *Log) ScanAround(visit func(*batch.Record) bool, skip func(*Damage) bool) error {
	var next kafka.Offset
	more := true
	each := func(c *cursor) bool {
		return more && c.records(func(r *batch.Record) bool {
			if r.Offset >= next {
				next, more = r.Offset+1, visit(r)
			}
			return more
		}) && more
	}
	return l.eachReadableAround(func(v *view, from kafka.Offset) (bool, error) {
		next = max(next, from)
		err := v.walkFrom(next, each)
		return !more, err
	}, func(d *Damage) error {
		if !skip(d) {
			return d
		}
		lost := Range{d.From, d.To}
		markers, err := l.missingMarkers(lost, nil, []Range{lost}, 0)
		slices.SortFunc(markers, byOffset)
		for i := range markers {
			each(&markers[i])
		}
		return err
	})
}

// eachHeader visits the batches that end above an offset, under the lock, until visit returns false.
// It notes damaged batches, tells skipped of them, and goes on after them.
func (l *Log) eachHeader(from kafka.Offset, skipped func(*Damage), visit func(placed) bool) error {
	for more := true; more; {
		i := l.firstAbove(from)
		if i == len(l.extents) {
			return nil
		}
		v := l.view(i, noLimit)
		err := v.walkHeaders(from, func(b placed) bool {
			from, more = b.End(), visit(b)
			return more
		})
		switch damage, damaged := errors.AsType[*Damage](l.explain(err)); {
		case damaged:
			skipped(damage)
			from = damage.To
		case err != nil:
			return err
		default:
			from = v.end
		}
	}
	return nil
}

// walkHeaders is walkFrom for those who need no records. Of a large batch, which is never a marker, it reads no more.
func (v *view) walkHeaders(from kafka.Offset, visit func(placed) bool) error {
	index, err := v.between(from)
	for more := true; more && err == nil && index.Len() > 0; {
		count, _ := index.Fit(firstReadBytes)
		if count > 0 {
			err = v.walk(index.Slice(0, count), func(c *cursor) bool {
				verdict, err := readVerdict(&c.Header, c.data)
				more = c.check(err) && visit(placed{c.Header, verdict})
				return more
			})
		} else {
			h, err := v.reader.Header(v.file(), index, 0)
			if err != nil {
				return badBatch(v.file(), index, 0, err)
			}
			more = visit(placed{Header: h})
		}
		index = index.Slice(max(count, 1), index.Len())
	}
	return err
}
