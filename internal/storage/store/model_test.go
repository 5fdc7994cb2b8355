package store

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
)

// model is what one log must hold, and what it may.
type model struct {
	number        int
	compacted     bool
	transactional bool
	log           *Log

	batches    []*modelBatch
	start, end kafka.Offset
	acked      kafka.Offset // everything below it must survive
	epoch      kafka.Epoch
	producer   kafka.ProducerID

	// What a call that failed may or may not have done. NoOffset if there was none.
	maybeTruncated, maybeStart kafka.Offset
	maybeRemoved               bool
	truncationEpoch            log.TruncationEpoch // before that truncation
}

type modelBatch struct {
	base, end kafka.Offset
	epoch     kafka.Epoch
	producer  kafka.ProducerID
	sequence  kafka.Sequence
	builder   *batch.Builder
	records   []modelRecord
	marker    *kafka.Marker
	endedBy   *modelBatch // set by decide
}

type modelRecord struct {
	key, value []byte
	timestamp  kafka.Timestamp
	expendable bool // compaction has had the right to drop it
	void       bool // and to do so without dropping what it supersedes
}

func (m *model) lastOfProducer() *modelBatch {
	for _, b := range slices.Backward(m.batches) {
		if b.producer == m.producer {
			return b
		}
	}
	return nil
}

func (m *model) truncate(end kafka.Offset) {
	m.batches = slices.DeleteFunc(m.batches, func(b *modelBatch) bool { return b.end > end })
	m.start, m.end, m.acked = min(m.start, end), end, min(m.acked, end)
}

// allowCompaction marks the tombstones, markers, and aborted and superseded records below the last stable offset.
func (m *model) allowCompaction(watermark, stable kafka.Offset) {
	m.decide(watermark)
	seen := map[string]bool{}
	for _, b := range slices.Backward(m.batches) {
		for i := len(b.records) - 1; i >= 0 && b.end <= stable; i-- {
			r := &b.records[i]
			if b.marker != nil || b.isAborted() {
				r.expendable, r.void = true, true
				continue
			}
			r.expendable = r.expendable || r.value == nil || seen[string(r.key)]
			seen[string(r.key)] = true
		}
	}
}

// adopt checks the bounds that a log was recovered with, and makes them the model's.
func (m *model) adopt(got log.Bounds, truncated bool) error {
	if truncated {
		m.truncate(m.maybeTruncated)
	}
	if got.Start == m.maybeStart {
		m.start = m.maybeStart
	}
	if got.Start != m.start || got.End < m.acked || got.End > m.end || got.HighWatermark > got.End ||
		got.HighWatermark < got.Start {
		return fmt.Errorf("recovered %+v; want start %d and an end from %d to %d", got, m.start, m.acked, m.end)
	}
	m.truncate(got.End)
	m.maybeTruncated = kafka.NoOffset
	m.maybeStart = kafka.NoOffset
	m.maybeRemoved = false
	return nil
}

// compare checks a log's readable batches against the model, and returns their records by offset.
func (m *model) compare(batches [][]byte, watermark kafka.Offset) ([]log.Found, error) {
	got := map[kafka.Offset]modelRecord{}
	var found []log.Found
	for i, data := range batches {
		h, _ := batch.ParseHeader(data)
		if err := batch.Verify(data); err != nil {
			return nil, err
		}
		if h.Count == 0 && i < len(batches)-1 {
			return nil, fmt.Errorf("the empty batch at %d was served", h.Base)
		}
		err := batch.Each(&h, data, func(r *batch.Record) bool {
			if r.Offset >= m.start {
				got[r.Offset] = modelRecord{
					key: bytes.Clone(r.Key), value: bytes.Clone(r.Value), timestamp: r.Timestamp,
				}
				found = append(found, log.Found{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: h.Epoch})
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}

	present := map[string]kafka.Offset{}
	matched := 0
	for _, b := range m.batches {
		for i, want := range b.records {
			offset := b.base + kafka.Offset(i)
			have, ok := got[offset]
			earlier, keyPresent := present[string(want.key)]
			switch {
			case offset < m.start || offset >= watermark:
			case ok && (!bytes.Equal(have.key, want.key) || !bytes.Equal(have.value, want.value) ||
				have.timestamp != want.timestamp):
				return nil, fmt.Errorf("offset %d holds %.40q, want %.40q", offset, have.value, want.value)
			case ok:
				present[string(want.key)] = offset
				matched++
			case !want.expendable:
				return nil, fmt.Errorf("offset %d is lost", offset)
			case want.value == nil && keyPresent && !want.void:
				return nil, fmt.Errorf("the tombstone at %d is gone, but not the record at %d that it deletes",
					offset, earlier)
			}
		}
	}
	if matched != len(found) {
		return nil, fmt.Errorf("the log has %d records, of which %d were written", len(found), matched)
	}
	return found, nil
}
