package records

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// pagedLog is a partition that answers fetches as a broker does, and knows what a reader should meet.
type pagedLog struct {
	batches    []pagedBatch
	aborts     []pagedAbort
	open       map[kafka.ProducerID]kafka.Offset // where each open transaction begins
	start, end kafka.Offset

	fetches, fetched, largest int
}

type pagedBatch struct {
	batch.Header
	data    []byte
	records []kafka.Offset
	aborted bool
}

type pagedAbort struct {
	producer      kafka.ProducerID
	first, marker kafka.Offset
}

// met is a record as a reader meets it.
type met struct {
	offset  kafka.Offset
	aborted bool
}

func newPagedLog() *pagedLog { return &pagedLog{open: map[kafka.ProducerID]kafka.Offset{}} }

func (l *pagedLog) store(h batch.Header, data []byte, records []kafka.Offset) {
	l.batches = append(l.batches, pagedBatch{Header: h, data: bytes.Clone(data), records: records})
	l.end, l.largest = h.End(), max(l.largest, len(data))
}

// write appends a batch, of which compaction has left the records that keep approves. Each key is its offset.
func (l *pagedLog) write(b *batch.Builder, count, size int, keep func(index int) bool) {
	var kept []kafka.Offset
	for i := range count {
		b.Add(1, fmt.Append(nil, l.end+kafka.Offset(i)), make([]byte, size))
		if keep(i) {
			kept = append(kept, l.end+kafka.Offset(i))
		}
	}
	data := testutil.Get(b.Bytes())
	h := testutil.Get(batch.ParseHeader(data))
	h.Place(data, l.end, 0)
	h, data, err := new(batch.Filter).Apply(h, data, kafka.NoTimestamp, func(r *batch.Record) bool {
		return slices.Contains(kept, r.Offset)
	})
	if _, began := l.open[h.Producer]; !began && h.Attributes.Has(batch.Transactional) {
		l.open[h.Producer] = h.Base
	}
	l.store(h, testutil.Get(data, err), kept)
}

func (l *pagedLog) writeEach(count, size int) {
	for range count {
		l.write(batch.NewBuilder(batch.None), 1, size, func(int) bool { return true })
	}
}

func (l *pagedLog) finish(producer kafka.ProducerID, commit bool) {
	if first, began := l.open[producer]; began && !commit {
		l.aborts = append(l.aborts, pagedAbort{producer, first, l.end})
		for i := range l.batches {
			b := &l.batches[i]
			b.aborted = b.aborted || b.Producer == producer && b.Base >= first
		}
	}
	delete(l.open, producer)
	marker := testutil.Get(batch.NewMarker(kafka.Marker{Producer: producer, Commit: commit}, 1))
	marker.Place(marker.Data, l.end, 0)
	l.store(marker.Header, marker.Data, nil)
}

func (l *pagedLog) stable() kafka.Offset {
	stable := l.end
	for _, first := range l.open {
		stable = min(stable, first)
	}
	return max(stable, l.start)
}

func (l *pagedLog) between(from, to kafka.Offset) (all []met) {
	for _, b := range l.batches {
		for _, offset := range b.records {
			if max(from, l.start) <= offset && offset < min(to, l.stable()) {
				all = append(all, met{offset, b.aborted})
			}
		}
	}
	return all
}

func (l *pagedLog) fetch(_ context.Context, isolation Isolation, from kafka.Offset, maxBytes int) (*Piece, error) {
	if from < l.start || from > l.end {
		return nil, kerr.OffsetOutOfRange
	}
	answer := kmsg.FetchResponseTopicPartition{
		LogStartOffset: int64(l.start), LastStableOffset: int64(l.stable()), HighWatermark: int64(l.end),
	}
	to := from
	for _, b := range l.batches {
		room := maxBytes - len(answer.RecordBatches)
		if len(answer.RecordBatches) == 0 {
			room = max(room, b.Size)
		}
		if b.End() > from && room > 0 && (b.Base < l.stable() || isolation == Uncommitted) {
			answer.RecordBatches, to = append(answer.RecordBatches, b.data[:min(room, b.Size)]...), b.End()
		}
	}
	for _, a := range l.aborts {
		if a.marker >= from && a.first < to && isolation != Uncommitted {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{
					ProducerID: int64(a.producer), FirstOffset: int64(a.first),
				})
		}
	}
	l.fetches++
	l.fetched += len(answer.RecordBatches)
	piece := &Piece{From: from, isolation: isolation}
	piece.fill(&answer)
	return piece, nil
}

func (l *pagedLog) pager(limits PageLimits) Pager {
	return Pager{Fetch: l.fetch, Start: l.start, End: l.stable(), Limits: limits}
}

func drawPagedLog(t *rapid.T, widestGap int64) *pagedLog {
	l, producers := newPagedLog(), rapid.SampledFrom([]kafka.ProducerID{1, 2, 3})
	for range rapid.IntRange(0, 40).Draw(t, "batches") {
		if rapid.IntRange(0, 3).Draw(t, "gap") == 3 {
			l.end += kafka.Offset(widestGap >> rapid.IntRange(0, 40).Draw(t, "narrower"))
		}
		b := batch.NewBuilder(batch.Codec(rapid.IntRange(0, int(batch.Zstd)).Draw(t, "codec")))
		count, size := rapid.IntRange(1, 24).Draw(t, "count"), rapid.IntRange(0, 30).Draw(t, "size")
		removed := rapid.SampledFrom([]uint32{0, 0, 0x55555555, 0xfffffff0, 0xf0f, 1<<32 - 1}).Draw(t, "removed")
		switch rapid.SampledFrom([]string{"plain", "huge", "transactional", "marker", "empty"}).Draw(t, "kind") {
		case "huge":
			count, size = 1+count%3, 9000
		case "transactional":
			b.From(producers.Draw(t, "producer"), 0, 0).InTransaction()
		case "marker":
			l.finish(producers.Draw(t, "producer"), rapid.Bool().Draw(t, "commit"))
			continue
		case "empty":
			h, data := batch.NewEmpty(l.end, l.end+kafka.Offset(count*count), 0, 1)
			l.store(h, data, nil)
			continue
		}
		l.write(b, count, size, func(i int) bool { return removed>>i&1 == 0 })
	}
	for producer := range kafka.ProducerID(4) {
		if _, began := l.open[producer]; began && rapid.IntRange(0, 3).Draw(t, "left open") < 3 {
			l.finish(producer, rapid.Bool().Draw(t, "commit"))
		}
	}
	if rapid.Bool().Draw(t, "start has moved") {
		l.start = l.drawOffset(t)
	}
	return l
}

// drawOffset prefers those in or near a batch, which a wide gap would make rare.
func (l *pagedLog) drawOffset(t *rapid.T) kafka.Offset {
	if len(l.batches) == 0 {
		return 0
	}
	near := l.batches[rapid.IntRange(0, len(l.batches)-1).Draw(t, "near")].Base
	return min(max(near+kafka.Offset(rapid.IntRange(-3, 12).Draw(t, "beside")), 0), l.end)
}

// turn reads the page on one side of an offset, and checks all that holds of a single page.
func (l *pagedLog) turn(t rapid.TB, limits PageLimits, at kafka.Offset, older bool) (*Page, []met) {
	pager := l.pager(limits)
	read, atEdge := pager.From, at >= pager.End
	if older {
		read, atEdge = pager.Before, at <= pager.Start
	}
	l.fetches, l.fetched = 0, 0
	page := testutil.Get(read(context.Background(), at))
	var got []met
	held := 0
	for _, r := range page.Records {
		got, held = append(got, met{r.Offset, r.Aborted}), held+r.Size()
		if string(r.Key) != fmt.Sprint(r.Offset) {
			t.Fatalf("offset %d has the key %q", r.Offset, r.Key)
		}
	}
	near, reachesEdge := page.From, page.To == pager.End
	if older {
		near, reachesEdge = page.To, page.From == pager.Start
	}
	switch want := l.between(page.From, page.To); {
	case !slices.Equal(got, want):
		t.Fatalf("the page from %d to %d has %v, want %v", page.From, page.To, got, want)
	case near != at || page.From >= page.To && !atEdge:
		t.Fatalf("the page at %d goes from %d to %d", at, page.From, page.To)
	case len(got) > limits.Records || held > limits.HeldBytes && len(got) > 1:
		t.Fatalf("the page holds %d records of %d bytes", len(got), held)
	case page.Spent != (len(got) < limits.Records && !reachesEdge):
		t.Fatalf("the page from %d to %d has %d records, and Spent is %v", page.From, page.To, len(got), page.Spent)
	case l.fetches > max(limits.Fetches, 1)+1 || l.fetched > limits.FetchedBytes+max(limits.FetchBytes, l.largest):
		t.Fatalf("the page took %d fetches of %d bytes", l.fetches, l.fetched)
	}
	return page, got
}

// walk turns pages from an offset to one end of the log.
func (l *pagedLog) walk(t rapid.TB, limits PageLimits, at kafka.Offset, older bool) (all []met, pages int) {
	for ; older && at > l.start || !older && at < l.stable(); pages++ {
		if pages > 5000 {
			t.Fatalf("the pages creep through offset %d", at)
		}
		page, got := l.turn(t, limits, at, older)
		if older {
			all, at = append(got, all...), page.From
		} else {
			all, at = append(all, got...), page.To
		}
	}
	return all, pages
}

var roomy = PageLimits{
	Records: 50, HeldBytes: 16 << 20, FetchBytes: 256 << 10, Fetches: 256, FetchedBytes: 64 << 20, Time: time.Hour,
}

func TestPagingMeetsEveryRecordOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits, widestGap := roomy, int64(1<<55)
		limits.Records = rapid.IntRange(1, 50).Draw(t, "records")
		limits.HeldBytes = rapid.SampledFrom([]int{1 << 20, 20_000, 500}).Draw(t, "held bytes")
		limits.FetchBytes = rapid.SampledFrom([]int{1 << 20, 5000, 200, 1}).Draw(t, "fetch bytes")
		limits.Fetches = rapid.SampledFrom([]int{256, 32}).Draw(t, "fetches")
		if rapid.Bool().Draw(t, "starved") {
			limits.Fetches = rapid.IntRange(0, 4).Draw(t, "few fetches")
			limits.FetchedBytes, widestGap = rapid.IntRange(0, 30_000).Draw(t, "fetched bytes"), 100
		}
		l := drawPagedLog(t, widestGap)
		want := l.between(l.start, l.end)

		// Wander, and then page outwards in both directions from the page where that ends.
		at := min(max(l.drawOffset(t), l.start), l.stable())
		page, here := l.turn(t, limits, at, false)
		for _, older := range rapid.SliceOfN(rapid.Bool(), 0, 8).Draw(t, "turns") {
			at = page.To
			if older {
				at = page.From
			}
			page, here = l.turn(t, limits, at, older)
		}
		before, _ := l.walk(t, limits, page.From, true)
		after, _ := l.walk(t, limits, page.To, false)
		backwards, _ := l.walk(t, limits, l.stable(), true)
		forwards, _ := l.walk(t, limits, l.start, false)
		for _, got := range [][]met{backwards, forwards, slices.Concat(before, here, after)} {
			if !slices.Equal(got, want) {
				t.Fatalf("met %v, want %v", got, want)
			}
		}
	})
}

func TestPagesAreFull(t *testing.T) {
	for name, write := range map[string]func(*pagedLog){
		"small records": func(l *pagedLog) { l.writeEach(120, 10) },
		"large records": func(l *pagedLog) { l.writeEach(120, 250_000) },
		"large records, then small": func(l *pagedLog) {
			l.writeEach(110, 250_000)
			l.writeEach(10, 10)
		},
		"a gap of 2^60 between large records": func(l *pagedLog) {
			l.writeEach(116, 100_000)
			l.end += 1 << 60
			l.writeEach(4, 100_000)
		},
		"a gap before each record": func(l *pagedLog) {
			for i := range 120 {
				l.end += 1 << (i * 7 % 30)
				l.writeEach(1, 1000)
			}
		},
		"thousands of markers": func(l *pagedLog) {
			l.writeEach(100, 10)
			for range 8000 {
				l.finish(1, true)
			}
			l.writeEach(20, 10)
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newPagedLog()
			write(l)
			backwards, older := l.walk(t, roomy, l.end, true)
			forwards, newer := l.walk(t, roomy, 0, false)
			testutil.Equal(t, [...]int{len(backwards), older, len(forwards), newer}, [...]int{120, 3, 120, 3})
		})
	}
}

func TestPageKnowsAMarker(t *testing.T) {
	l := newPagedLog()
	l.writeEach(1, 10)
	l.end++
	l.finish(1, true)
	l.writeEach(1, 10)
	for offset, want := range []bool{false, false, true, false, false} {
		page := testutil.Get(l.pager(roomy).From(t.Context(), kafka.Offset(offset)))
		testutil.Equal(t, page.AtMarker, want)
	}
}

func TestSilenceIsNoGap(t *testing.T) {
	l := newPagedLog()
	l.writeEach(3, 10)
	l.batches = nil
	for _, read := range []func(context.Context, kafka.Offset) (*Page, error){
		l.pager(roomy).From, l.pager(roomy).Before,
	} {
		if page, err := read(t.Context(), 1); !errors.Is(err, ErrWithheld) {
			t.Errorf("got %+v and %v", page, err)
		}
	}
}
