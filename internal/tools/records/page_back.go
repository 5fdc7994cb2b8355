package records

import (
	"context"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// Before returns the page that ends just before an offset, or before the nearest within the log.
//
// A log can only be read forwards, and an offset says little about how many records or bytes follow it. So each
// fetch is aimed a guessed distance before the page, and counts only if it reaches the page.
func (p Pager) Before(ctx context.Context, offset kafka.Offset) (*Page, error) {
	f := p.begin(offset)
	a := aim{distance: 1} // the first fetch is sure to reach the page
	for f.From > p.Start && f.open() {
		s, err := f.fetch(ctx, a.next(p.Start, f.From))
		if err != nil {
			return nil, err
		}
		if s.to < f.From {
			a.fellShort(s)
			continue
		}
		edge, had := f.From, len(f.Records)
		bytes, err := f.takeOlder(s)
		if err != nil {
			return nil, err
		}
		a.reached(yield{offsets: edge - f.From, records: len(f.Records) - had, bytes: bytes},
			p.Limits.Records-len(f.Records), p.Limits.FetchBytes)
	}
	f.Spent = f.From > p.Start && len(f.Records) < p.Limits.Records
	return &f.Page, nil
}

// takeOlder inflates only the batches that the page needs. It returns the size of those that it has looked at.
func (f *filling) takeOlder(s stretch) (bytes int, err error) {
	for _, h := range slices.Backward(s.batches) {
		if h.Base >= f.From {
			continue
		}
		bytes += h.Size
		if h.Count == 0 || h.Attributes.Has(batch.Control) {
			continue
		}
		if err := f.takeLast(s, max(h.Base, s.from), min(h.End(), f.From)); err != nil || f.closed {
			return bytes, err
		}
	}
	f.From = s.from
	return bytes, nil
}

// takeLast takes as many of the last records between two offsets as there is room for.
func (f *filling) takeLast(s stretch, from, to kafka.Offset) error {
	var last []*Record
	f.From = from
	err := s.each(from, to, func(r *Record) bool {
		last = append(last, r.Clone())
		f.held += r.Size()
		for len(last) > 0 && !f.fits(len(f.Records)+len(last), f.held) {
			f.closed, f.From = true, last[0].Offset+1
			f.held -= last[0].Size()
			last[0], last = nil, last[1:]
		}
		return true
	})
	f.Records = append(last, f.Records...)
	return err
}

// maxGrowth is how many times further back each fetch aims while it finds nothing.
const maxGrowth = 32

// aim guesses where the records before a page begin. It crosses a gap in a number of fetches that grows with the
// logarithm of its width: first by ever longer leaps, and by halves once one has gone too far.
type aim struct {
	distance kafka.Offset // at least 1
	floor    kafka.Offset // a fetch from further back has ended here, short of the page
	stride   kafka.Offset // the offsets that it covered
	inGap    bool         // the last fetch that reached the page had no batch for it
}

// yield is what a fetch has added to a page.
type yield struct {
	offsets        kafka.Offset
	records, bytes int
}

// next returns the offset to fetch from, for a page that begins at edge.
func (a *aim) next(start, edge kafka.Offset) kafka.Offset {
	from := edge - min(a.distance, edge-start)
	switch left := edge - a.floor; {
	case left <= 0 || from >= a.floor:
		return from
	case left <= a.stride:
		return a.floor
	default:
		return a.floor + left/2
	}
}

func (a *aim) fellShort(s stretch) {
	a.floor, a.stride = s.to, s.to-s.from
	if !a.inGap {
		a.distance = a.stride
	}
}

// reached aims the next fetch at twice the records that are still wanted, but at less than it can carry.
func (a *aim) reached(y yield, wanted, fetchBytes int) {
	growth := float64(maxGrowth)
	if y.bytes > 0 {
		growth = min(growth, max(0.75*float64(fetchBytes)/float64(y.bytes), 0.75))
	}
	if y.records > 0 {
		growth = min(growth, 2*float64(wanted)/float64(y.records))
	}
	a.inGap = y.bytes == 0
	a.distance = kafka.Offset(min(max(float64(y.offsets)*growth, 1), 1<<62))
}
