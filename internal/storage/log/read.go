package log

import (
	"errors"
	"math"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

const (
	noLimit kafka.Offset = math.MaxInt64
	// maxRuns bounds the extents that one read finds batches in, since each may cost a read of its index.
	maxRuns = 32
)

// Query asks for the batches from an offset up to the high watermark.
type Query struct {
	Offset   kafka.Offset
	MaxBytes int
	// AtLeastOne returns the first batch even if it exceeds MaxBytes, so that a consumer always advances.
	AtLeastOne bool
	// Committed stops at the last stable offset, and asks for the aborted transactions.
	Committed bool
	// Below, if it is positive, stops before the first batch that ends above it.
	Below kafka.Offset
	// Until, if it is positive, stops after the first batch that ends at or above it.
	Until kafka.Offset
	// Waits lets the read wait for the bucket. Otherwise it finds nothing until offloaded batches have been loaded.
	Waits bool
	// Memo may be nil.
	Memo *IndexMemo
}

// Slice is the batches that answer a query, and the log's bounds at the time.
type Slice struct {
	Bounds
	Batches
	Next    kafka.Offset // where to read on
	Stable  kafka.Offset // the last stable offset
	Aborted []Abort      // those that may have records among the batches, by their first offsets
	Loading bool         // the batches are on their way from the bucket
}

// Ceiling returns the offset at which reading stops.
func (s *Slice) Ceiling(committed bool) kafka.Offset {
	if committed {
		return s.Stable
	}
	return s.HighWatermark
}

// Read finds the batches that answer a query. It passes over gaps, and over the empty batches that compaction leaves,
// which some clients cannot parse. Only the last batch below the high watermark is returned even when empty: it carries
// a consumer to the end. It stops before damaged batches, and returns a *Damage if those come first.
func (l *Log) Read(q Query) (Slice, error) {
	for restarts := 0; ; restarts++ {
		slice, err := l.read(q)
		if !errors.Is(err, errMoved) || restarts == maxRestarts {
			return slice, err
		}
	}
}

func (l *Log) read(q Query) (Slice, error) {
	l.mu.Lock()
	slice := Slice{Bounds: l.head.Bounds, Next: q.Offset, Stable: l.stable()}
	s := search{Query: q, limit: slice.Ceiling(q.Committed), skipsEmpty: true, truncationEpoch: l.truncationEpoch}
	if q.Below > 0 {
		s.limit = min(s.limit, q.Below)
	}
	aborts, err := l.abortView(), l.failure
	if err == nil && (q.Offset < l.Start || q.Offset > l.End) {
		err = ErrOutOfRange
	}
	if err != nil || q.Offset >= s.limit || q.MaxBytes < batch.HeaderBytes && !q.AtLeastOne {
		l.mu.Unlock()
		return slice, err
	}
	if q.Offset < aborts.offloadedTo {
		l.mu.Unlock()
		slice.Loading, err = l.findArchived(&s, aborts.offloadedTo)
		if s.found.Length == 0 && s.Offset > q.Offset {
			q.Offset = s.Offset
			return l.read(q)
		}
	} else {
		err = l.find(&s)
	}
	if err != nil || s.found.Length == 0 {
		return slice, err
	}
	if q.Committed {
		slice.Aborted, err = l.overlapping(&aborts, q.Offset, s.Offset)
		if err != nil {
			return slice, err
		}
	}
	slice.Batches, slice.Next = s.found, s.Offset
	return slice, nil
}

// search is a query under way. Its Offset moves past what has been found.
type search struct {
	Query
	limit           kafka.Offset
	skipsEmpty      bool
	truncationEpoch TruncationEpoch
	found           Batches
}

// find gathers batches extent by extent. It is called with l.mu held, and releases it.
func (l *Log) find(s *search) error {
	s.found.host = l.host
	began := s.Offset
	for from := began; ; l.mu.Lock() {
		i := l.firstAbove(from)
		// Batches that were deleted or offloaded since the search began must not pass for a gap.
		moved := l.truncationEpoch != s.truncationEpoch || from > began && from < l.localStart()
		if moved || i == len(l.extents) || l.extents[i].base >= s.limit {
			l.mu.Unlock()
			return nil
		}
		v := l.view(i, s.limit)
		l.mu.Unlock()

		index, err := s.Memo.between(&v, from)
		if err := l.conclude(err); err != nil {
			if s.found.Length > 0 { // the next read will meet it
				return nil
			}
			return err
		}
		if !s.take(run{file: v.file(), index: index}) || v.end >= s.limit || len(s.found.rest) == maxRuns-1 {
			return nil
		}
		from = v.end
	}
}

// take adds the batches of one extent that belong to the answer, and reports whether more may follow them.
func (s *search) take(r run) (more bool) {
	index, first := r.index, 0
	for s.skipsEmpty && s.found.Length == 0 && first < index.Len() && index.IsEmpty(first) &&
		index.End(first) < s.limit {
		first++
	}
	next, size := first, 0
	for ; next < index.Len(); next++ {
		leads := s.found.Length+size == 0
		fits := s.found.Length+size+index.Size(next) <= s.MaxBytes || leads && s.AtLeastOne
		enough := next > first && s.reaches(index.End(next-1))
		if !fits || enough || s.skipsEmpty && index.IsEmpty(next) && !leads {
			break
		}
		size += index.Size(next)
	}
	if next > first {
		s.found.add(run{r.file, index.Slice(first, next), r.object}, size)
		s.Offset = index.End(next - 1)
	}
	return next == index.Len() && (s.found.Length == 0 || !s.reaches(s.Offset))
}

func (q *Query) reaches(end kafka.Offset) bool { return q.Until > 0 && end >= q.Until }
