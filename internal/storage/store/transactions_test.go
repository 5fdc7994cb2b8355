package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
)

// The transactional producers of TestCrashes. Their ids are above those of its other producers.
const (
	firstTransactor kafka.ProducerID = 1 << 40
	transactors                      = 3
)

func (c *crashRun) transactor() kafka.ProducerID {
	return firstTransactor + kafka.ProducerID(c.rng.IntN(transactors))
}

// endTransaction writes a marker, whether or not its producer has a transaction open.
func (c *crashRun) endTransaction(m *model) bool {
	marker := kafka.Marker{Producer: c.transactor(), Commit: c.rng.IntN(2) == 0}
	accepted, err := batch.NewMarker(marker, c.now)
	c.must(err)
	b := &modelBatch{base: m.end, end: m.end + 1, epoch: m.epoch, producer: marker.Producer, marker: &marker}
	c.must(batch.Each(&accepted.Header, accepted.Data, func(r *batch.Record) bool {
		b.records = []modelRecord{{key: slices.Clone(r.Key), value: slices.Clone(r.Value), timestamp: c.now}}
		return true
	}))
	_, err = m.log.AppendMarker(&accepted, marker, m.epoch, &c.policy, c.now)
	if errors.Is(err, ErrFull) && !c.fs.Stopped() {
		return true
	}
	m.batches, m.end = append(m.batches, b), b.end
	return c.ok(err)
}

// decide gives each transactional batch the marker below a watermark that ends it, and returns the last stable offset.
func (m *model) decide(watermark kafka.Offset) (stable kafka.Offset) {
	stable = watermark
	next := map[kafka.ProducerID]*modelBatch{}
	for _, b := range slices.Backward(m.batches) {
		b.endedBy = nil
		switch {
		case b.end > watermark || b.producer < firstTransactor:
		case b.marker != nil:
			next[b.producer] = b
		default:
			b.endedBy = next[b.producer]
			if b.endedBy == nil {
				stable = b.base
			}
		}
	}
	return max(stable, m.start)
}

func (b *modelBatch) isAborted() bool { return b.endedBy != nil && !b.endedBy.marker.Commit }
func (b *modelBatch) isOpen() bool {
	return b.producer >= firstTransactor && b.marker == nil && b.endedBy == nil
}

// verifyCommitted compares what a read_committed consumer gets with the records that the log holds.
func (c *crashRun) verifyCommitted(m *model, held []log.Found, watermark kafka.Offset) bool {
	records, earliest := m.log.Records(), m.decide(watermark)
	stable := records.Stable()
	if stable < earliest || stable > watermark {
		c.t.Fatalf("log %d: the last stable offset is %d, want %d to %d", m.number, stable, earliest, watermark)
	}
	holds := map[kafka.Offset]bool{}
	for _, f := range held {
		holds[f.Offset] = true
	}
	from := m.start + kafka.Offset(c.rng.Int64N(int64(stable-m.start)+1)*pick(c.rng, int64(0), 1))
	var want []kafka.Offset
	var wantEnd kafka.Offset
	for _, b := range m.batches {
		for offset := b.base; offset < b.end; offset++ {
			switch {
			case !holds[offset] || b.marker != nil:
			case b.isOpen() && offset < stable:
				c.t.Fatalf("log %d: offset %d is below the last stable offset, %d, and its transaction is open",
					m.number, offset, stable)
			case b.endedBy != nil && !holds[b.endedBy.base]:
				c.t.Fatalf("log %d: offset %d has outlasted its marker at %d", m.number, offset, b.endedBy.base)
			case offset < stable && !b.isAborted():
				wantEnd = offset + 1
				if offset >= from {
					want = append(want, offset)
				}
			}
		}
	}
	got, err := consumeCommitted(records, from, pick(c.rng, 1, 400, 1<<20))
	gotEnd, settled, errEnd := records.CommittedEnd(stable)
	if !c.ok(errors.Join(err, errEnd)) {
		return false
	}
	if !slices.Equal(got, want) || gotEnd != wantEnd || !settled {
		c.t.Fatalf("log %d: from %d a consumer got %v, want %v; the committed records end at %d, want %d",
			m.number, from, got, want, gotEnd, wantEnd)
	}
	return true
}

// consumeCommitted filters as clients do: in each reply, a producer is aborted from a listed offset
// until its next abort marker.
func consumeCommitted(records log.Reader, offset kafka.Offset, maxBytes int) (got []kafka.Offset, _ error) {
	for {
		slice, err := records.Read(log.Query{Offset: offset, MaxBytes: maxBytes, AtLeastOne: true, Committed: true})
		if err != nil || slice.Length == 0 {
			return got, err
		}
		data, err := slice.Bytes()
		aborted, listed := map[kafka.ProducerID]bool{}, slice.Aborted
		for err == nil && len(data) > 0 {
			h, _ := batch.ParseHeader(data)
			for ; len(listed) > 0 && listed[0].First < h.End(); listed = listed[1:] {
				aborted[listed[0].Producer] = true
			}
			err = batch.Each(&h, data[:h.Size], func(r *batch.Record) bool {
				if marker, _ := r.Marker(); h.Attributes.Has(batch.Control) {
					aborted[h.Producer] = aborted[h.Producer] && marker.Commit
				} else if !aborted[h.Producer] && r.Offset >= offset {
					got = append(got, r.Offset)
				}
				return true
			})
			data, offset = data[h.Size:], h.End()
		}
		if err != nil {
			return nil, err
		}
		if offset > slice.Stable {
			return nil, fmt.Errorf("a read went to %d, past the last stable offset, %d", offset, slice.Stable)
		}
	}
}
