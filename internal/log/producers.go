package log

import (
	"cmp"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/batch"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// rememberedBatches matches the five requests that an idempotent producer may have in flight.
	rememberedBatches = 5
	// maxProducers bounds the producers that one partition remembers. Past it, the longest silent is forgotten.
	maxProducers = 10_000
)

// producer is what a log remembers of an idempotent producer, to know a retry when it sees one.
type producer struct {
	id        kafka.ProducerID
	lastWrite kafka.Timestamp // by the broker's clock, so that old records do not expire their producer
	epoch     kafka.ProducerEpoch
	count     uint8
	batches   [rememberedBatches]sentBatch // the newest first
}

type sentBatch struct {
	base      kafka.Offset
	timestamp kafka.Timestamp
	first     kafka.Sequence
	lastDelta int32
}

// check returns the original if h repeats a recent batch, and an error if it is out of turn.
// A producer that is unknown (nil) or expired may start anywhere, as in Kafka.
func (p *producer) check(h *batch.Header, expiredBefore kafka.Timestamp) (Appended, error) {
	if p == nil || p.lastWrite < expiredBefore {
		return Appended{}, nil
	}
	var expected kafka.Sequence
	switch {
	case h.ProducerEpoch < p.epoch:
		return Appended{}, kafka.Errorf(kerr.InvalidProducerEpoch, "producer %d wrote with epoch %d after epoch %d", p.id, h.ProducerEpoch, p.epoch)
	case h.ProducerEpoch == p.epoch:
		for _, sent := range p.batches[:p.count] {
			if sent.first == h.BaseSequence && sent.lastDelta == h.LastDelta {
				return Appended{Base: sent.base, End: sent.base + kafka.Offset(sent.lastDelta) + 1, Timestamp: sent.timestamp, Duplicate: true}, nil
			}
		}
		expected = p.nextSequence()
	}
	if h.BaseSequence != expected {
		return Appended{}, kafka.Errorf(kerr.OutOfOrderSequenceNumber, "producer %d sent sequence %d where %d was due", p.id, h.BaseSequence, expected)
	}
	return Appended{}, nil
}

func (p *producer) nextSequence() kafka.Sequence {
	last := p.batches[0]
	return kafka.Sequence((int64(last.first) + int64(last.lastDelta) + 1) & math.MaxInt32)
}

func (p *producer) record(h *batch.Header, now kafka.Timestamp) {
	// A producer that had expired may start again anywhere, and its new batches must not pass for retries of old ones.
	if h.ProducerEpoch != p.epoch || h.BaseSequence != p.nextSequence() {
		p.epoch, p.count = h.ProducerEpoch, 0
	}
	copy(p.batches[1:], p.batches[:])
	p.batches[0] = sentBatch{h.Base, h.MaxTimestamp, h.BaseSequence, h.LastDelta}
	p.count, p.lastWrite = min(p.count+1, rememberedBatches), now
}

// producers is sorted by id. Most partitions have one or two, which a map would store at several times the size.
type producers []producer

func (ps producers) search(id kafka.ProducerID) (int, bool) {
	low, high := 0, len(ps)
	for low < high { // slices.BinarySearchFunc would copy each element that it looks at
		if middle := (low + high) / 2; ps[middle].id < id {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(ps) && ps[low].id == id
}

func (ps producers) find(id kafka.ProducerID) *producer {
	if i, found := ps.search(id); found {
		return &ps[i]
	}
	return nil
}

// record notes a batch. A producer that is new here continues from its entry in earlier, if it has one.
func (ps *producers) record(h *batch.Header, earlier producers, now kafka.Timestamp) {
	if !h.Idempotent() || h.Attributes.Has(batch.Control) {
		return
	}
	i, found := ps.search(h.Producer)
	if !found {
		if len(*ps) >= maxProducers {
			ps.forget(slices.MinFunc(*ps, func(a, b producer) int { return cmp.Compare(a.batches[0].base, b.batches[0].base) }).id)
			i, _ = ps.search(h.Producer)
		}
		fresh := producer{id: h.Producer}
		if known := earlier.find(h.Producer); known != nil {
			fresh = *known
		}
		*ps = slices.Insert(*ps, i, fresh)
	}
	(*ps)[i].record(h, now)
}

func (ps *producers) forget(id kafka.ProducerID) {
	if i, found := ps.search(id); found {
		*ps = slices.Delete(*ps, i, i+1)
	}
}

func (ps *producers) expire(before kafka.Timestamp) {
	*ps = slices.DeleteFunc(*ps, func(p producer) bool { return p.lastWrite < before })
}

// ExpireProducers forgets the producers whose last write was before a time.
func (l *Log) ExpireProducers(before kafka.Timestamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers.expire(before)
}

// Knows reports whether the log remembers a producer.
func (l *Log) Knows(id kafka.ProducerID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest(id) != nil
}
