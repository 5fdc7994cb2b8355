package records

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// PageLimits bound the work for one page. A batch comes whole, so the last fetch may overdraw them.
// However low they are, a page covers at least one offset.
type PageLimits struct {
	Records      int
	HeldBytes    int // of the records on the page, unless there is only one
	FetchBytes   int // of one fetch
	Fetches      int
	FetchedBytes int
	Time         time.Duration // after which no further fetch begins
}

// Page has every record from one offset up to another. Its neighbours are the pages before From, and from To.
type Page struct {
	Records  []*Record // the oldest first
	From, To kafka.Offset
	// Spent says that a limit other than the count of records has ended the page short of the log's start or end.
	Spent bool
	// AtMarker says that the offset which Pager.From was asked for is that of a transaction marker.
	AtMarker bool
}

// Pager reads one partition by pages of records, with those of aborted transactions marked.
type Pager struct {
	// Fetch is the function of that name, for the partition.
	Fetch func(ctx context.Context, isolation Isolation, from kafka.Offset, maxBytes int) (*Piece, error)
	// Pages stay from Start up to End, which is at most the last stable offset.
	Start, End kafka.Offset
	Limits     PageLimits
}

// filling is a page in the making.
type filling struct {
	Page
	pager                  Pager
	began                  time.Time
	fetches, fetched, held int
	closed                 bool // a record has found no room
}

func (p Pager) begin(at kafka.Offset) *filling {
	at = min(max(at, p.Start), p.End)
	return &filling{pager: p, Page: Page{From: at, To: at}, began: time.Now()}
}

// open reports whether the page may make another fetch.
func (f *filling) open() bool {
	limits := f.pager.Limits
	withinLimits := f.fetches < limits.Fetches && f.fetched < limits.FetchedBytes && time.Since(f.began) < limits.Time
	return !f.closed && len(f.Records) < limits.Records && (withinLimits || f.From == f.To)
}

func (f *filling) fits(records, bytes int) bool {
	return records <= f.pager.Limits.Records && (bytes <= f.pager.Limits.HeldBytes || records == 1)
}

// stretch is the answer to one fetch: all the batches from one offset up to another.
type stretch struct {
	piece    *Piece
	batches  []batch.Header
	from, to kafka.Offset
}

func (f *filling) fetch(ctx context.Context, from kafka.Offset) (stretch, error) {
	s, err := f.fetchAs(ctx, Marked, from)
	if err != nil || len(s.batches) > 0 {
		return s, err
	}
	// Either a gap reaches up to an open transaction, or the leader holds back. Only the next batch tells which.
	beyond, err := f.fetchAs(ctx, Uncommitted, from)
	if err != nil {
		return s, err
	}
	if len(beyond.batches) == 0 || beyond.batches[0].Base <= from {
		return s, ErrWithheld
	}
	s.to = beyond.batches[0].Base
	return s, nil
}

func (f *filling) fetchAs(ctx context.Context, isolation Isolation, from kafka.Offset) (stretch, error) {
	piece, err := f.pager.Fetch(ctx, isolation, from, f.pager.Limits.FetchBytes)
	if err != nil {
		return stretch{}, err
	}
	f.fetches++
	f.fetched += piece.Bytes()
	if piece.cutOff {
		f.fetched += max(f.pager.Limits.FetchBytes-piece.Bytes(), 0)
	}
	s := stretch{piece: piece, from: from, to: from}
	for rest := piece.batches; len(rest) > 0; {
		h, err := batch.ParseHeader(rest)
		if err != nil {
			return s, err
		}
		rest = rest[len(firstEntry(rest)):]
		if h.End() > from {
			s.batches = append(s.batches, h)
			s.from, s.to = max(min(s.from, h.Base), f.pager.Start), h.End()
		}
	}
	return s, nil
}

// each visits the records of a stretch from one offset up to another.
func (s stretch) each(from, to kafka.Offset, visit func(*Record) bool) error {
	part := *s.piece
	part.From = from
	_, err := part.Each(to, visit)
	return err
}

// From returns the page that begins at an offset, or at the nearest within the log.
func (p Pager) From(ctx context.Context, offset kafka.Offset) (*Page, error) {
	f := p.begin(offset)
	for f.To < p.End && f.open() {
		s, err := f.fetch(ctx, f.To)
		if err != nil {
			return nil, err
		}
		if len(s.batches) > 0 && s.batches[0].Base == offset {
			f.AtMarker = s.batches[0].Attributes.Has(batch.Control)
		}
		if err := f.takeNewer(s); err != nil {
			return nil, err
		}
	}
	f.Spent = f.To < p.End && len(f.Records) < p.Limits.Records
	return &f.Page, nil
}

// takeNewer goes on to the first record that has no room, so that no page is left with nothing but a marker.
func (f *filling) takeNewer(s stretch) error {
	to := min(s.to, f.pager.End)
	err := s.each(f.To, to, func(r *Record) bool {
		f.closed = !f.fits(len(f.Records)+1, f.held+r.Size())
		if f.closed {
			to = r.Offset
			return false
		}
		f.Records = append(f.Records, r.Clone())
		f.held += r.Size()
		return true
	})
	f.To = to
	return err
}
