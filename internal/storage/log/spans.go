package log

import (
	"iter"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// Span is what the index knows of a batch. After compaction the batch may begin above From.
type Span struct {
	From, To kafka.Offset
	Size     int
	Empty    bool // it has no record
}

func (r *run) span(i int) Span {
	return Span{r.index.Slice(i, i).Base, r.index.End(i), r.index.Size(i), r.index.IsEmpty(i)}
}

func (b *Batches) runs() iter.Seq[*run] {
	return func(yield func(*run) bool) {
		more := b.Length > 0 && yield(&b.first)
		for i := 0; more && i < len(b.rest); i++ {
			more = yield(&b.rest[i])
		}
	}
}

// Spans yields one for each batch, in order. It reads nothing.
func (b *Batches) Spans() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for r := range b.runs() {
			for i := range r.index.Len() {
				if !yield(r.span(i)) {
					return
				}
			}
		}
	}
}

// Select returns the batches that keep approves, which is asked about each once and in order. It reads nothing.
func (b *Batches) Select(keep func(Span) bool) Batches {
	kept := Batches{host: b.host}
	for r := range b.runs() {
		first, size := 0, 0
		for i := 0; i <= r.index.Len(); i++ {
			if i < r.index.Len() && keep(r.span(i)) {
				size += r.index.Size(i)
				continue
			}
			if size > 0 {
				kept.add(run{r.file, r.index.Slice(first, i), r.object}, size)
			}
			first, size = i+1, 0
		}
	}
	return kept
}

// Headers reads and verifies the batches a few at a time, and leaves b as it was.
func (b *Batches) Headers() (headers []batch.Header, _ error) {
	var buffer []byte
	for unread := *b; unread.Length > 0; {
		size := max(min(unread.Length, bulkReadBytes), unread.NextSize())
		buffer = slices.Grow(buffer[:0], size)[:size]
		read, err := unread.Read(buffer)
		if err != nil {
			return nil, err
		}
		for rest := buffer[:read]; len(rest) > 0; {
			h, err := batch.ParseHeader(rest)
			if err != nil {
				return nil, err
			}
			headers, rest = append(headers, h), rest[h.Size:]
		}
	}
	return headers, nil
}
