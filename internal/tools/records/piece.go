package records

import (
	"cmp"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// Piece is what one fetch got of a partition.
type Piece struct {
	Log
	From                         kafka.Offset
	Start, Stable, HighWatermark kafka.Offset // of the log

	isolation Isolation
	err       error
	batches   []byte // whole ones
	end       kafka.Offset
	cutOff    bool // a part of a batch came after those
	aborted   []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// Bytes is the size of the piece's whole batches.
func (p *Piece) Bytes() int { return len(p.batches) }

// End returns the offset after the last whole batch, or From if there is none.
func (p *Piece) End() kafka.Offset { return max(p.end, p.From) }

// visible is the end of what the log shows at the piece's isolation.
func (p *Piece) visible() kafka.Offset {
	if p.isolation == Uncommitted {
		return p.HighWatermark
	}
	return p.Stable
}

func (p *Piece) fill(answer *kmsg.FetchResponseTopicPartition) {
	p.err = kerr.ErrorForCode(answer.ErrorCode)
	p.Start = kafka.Offset(answer.LogStartOffset)
	p.Stable = kafka.Offset(answer.LastStableOffset)
	p.HighWatermark = kafka.Offset(answer.HighWatermark)
	p.aborted = answer.AbortedTransactions
	rest := answer.RecordBatches
	for entry := firstEntry(rest); entry != nil; entry = firstEntry(rest) {
		p.end, rest = endOf(entry), rest[len(entry):]
	}
	p.batches, p.cutOff = answer.RecordBatches[:len(answer.RecordBatches)-len(rest)], len(rest) > 0
}

// firstEntry returns the first batch, or message of Kafka 0.10 and earlier, unless it is cut off.
// Both begin with an offset and a length.
func firstEntry(data []byte) []byte {
	const offsetBytes, frameBytes = 8, 12
	if len(data) < frameBytes {
		return nil
	}
	size := frameBytes + int64(binary.BigEndian.Uint32(data[offsetBytes:]))
	if size > int64(len(data)) {
		return nil
	}
	return data[:size]
}

func endOf(entry []byte) kafka.Offset {
	if h, err := batch.ParseHeader(entry); err == nil {
		return h.End()
	}
	return kafka.Offset(binary.BigEndian.Uint64(entry)) + 1 // an old message has the last offset of those that it wraps
}

// Each visits the records from From up to until, and returns the first offset that it has not looked at. It stops
// after a record for which visit returns false. visit must not block: in a node it holds one of the few inflaters.
func (p *Piece) Each(until kafka.Offset, visit func(*Record) bool) (kafka.Offset, error) {
	return p.walk(until, sieve{}, visit)
}

// sieve is what a walk can settle before it builds a Record.
type sieve struct {
	notBefore kafka.Timestamp       // if above 0, a batch that is wholly older is not even inflated
	key       func(key []byte) bool // nil for all
	mayBlock  bool                  // the visitor must not be called with an inflater held
	seen      *int64                // counts records, if it is not nil
}

// walker is one pass over a piece.
type walker struct {
	sieve
	visit       func(*Record) bool
	next, until kafka.Offset
	stopped     bool
	record      Record

	aborts       *Aborts
	keepsAborted bool
}

func (p *Piece) walk(until kafka.Offset, s sieve, visit func(*Record) bool) (kafka.Offset, error) {
	s.seen = cmp.Or(s.seen, new(int64))
	w := &walker{
		sieve: s, visit: visit, next: p.From, until: until, record: Record{Topic: p.Topic, Partition: p.Partition},
	}
	w.aborts, w.keepsAborted = NewAborts(p.aborted), p.isolation == Marked
	for rest := p.batches; len(rest) > 0 && w.next < until && !w.stopped; {
		entry := firstEntry(rest)
		rest = rest[len(entry):]
		if err := w.entry(entry); err != nil {
			return w.next, err
		}
		if !w.stopped {
			w.next = max(w.next, min(endOf(entry), until))
		}
	}
	return w.next, nil
}

func (w *walker) entry(data []byte) error {
	h, err := batch.ParseHeader(data)
	if err != nil {
		return w.byLibrary(data)
	}
	if err := batch.Verify(data); err != nil {
		return err
	}
	w.record.Aborted = w.aborts.Covers(&h, data)
	if h.Attributes.Has(batch.Control) || w.record.Aborted && !w.keepsAborted {
		return nil
	}
	return w.batch(&h, data)
}

func (w *walker) batch(h *batch.Header, data []byte) error {
	if h.Count == 0 || h.End() <= w.next || h.MaxTimestamp >= 0 && h.MaxTimestamp < w.notBefore {
		return nil
	}
	if h.Attributes.Codec() == batch.None {
		return w.inPlace(h, data)
	}
	inflate := w.inPlace
	if w.mayBlock {
		inflate = w.detached
	}
	if inflate(h, data) != nil { // Kafka takes batches that inflate to more than Partita does
		return w.byLibrary(data)
	}
	return nil
}

func (w *walker) inPlace(h *batch.Header, data []byte) error {
	return batch.Each(h, data, func(r *batch.Record) bool {
		if !w.admits(r.Offset, r.Key) {
			return r.Offset < w.until
		}
		w.stopped = !w.visit(w.build(r))
		return !w.stopped
	})
}

// detached copies records out of their batch before it visits them, and inflates a large one more than once.
func (w *walker) detached(h *batch.Header, data []byte) error {
	const mostCopiedBytes = 16 << 20
	for room := 0; room <= 0 && !w.stopped; {
		room = mostCopiedBytes
		var copies []*Record
		err := batch.Each(h, data, func(r *batch.Record) bool {
			if r.Offset >= w.next && r.Offset < w.until {
				copies = append(copies, w.build(r).Clone())
				room -= w.record.Size()
			}
			return room > 0
		})
		if err != nil {
			return err
		}
		for _, r := range copies {
			if !w.stopped && w.admits(r.Offset, r.Key) {
				w.stopped = !w.visit(r)
			}
		}
	}
	return nil
}

func (w *walker) build(r *batch.Record) *Record {
	record := &w.record
	record.Offset, record.Timestamp = r.Offset, r.Timestamp
	record.Key, record.Value, record.Headers = r.Key, r.Value, record.Headers[:0]
	for name, value := range r.Headers() {
		record.Headers = append(record.Headers, Header{name, value})
	}
	return record
}

// admits passes an offset, and reports whether its record is to be visited.
func (w *walker) admits(offset kafka.Offset, key []byte) bool {
	if offset < w.next || offset >= w.until {
		return false
	}
	w.next = offset + 1
	*w.seen++
	return w.key == nil || w.key(key)
}

// byLibrary leaves an entry to the client library, which is slower but reads every format, into memory of its own.
func (w *walker) byLibrary(entry []byte) error {
	parsed, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: int64(w.next), Topic: w.record.Topic, Partition: w.record.Partition,
	}, &kmsg.FetchResponseTopicPartition{Partition: w.record.Partition, RecordBatches: entry}, decompressor, nil)
	aborted := w.record.Aborted
	for _, r := range parsed.Records {
		if !w.stopped && w.admits(kafka.Offset(r.Offset), r.Key) {
			w.record.Set(r)
			w.record.Aborted = aborted
			w.stopped = !w.visit(&w.record)
		}
	}
	return parsed.Err
}

var decompressor = kgo.DefaultDecompressor()
