package producer

import (
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

const (
	noLeader = -1
	// reusedBytes is the size from which a batch's memory is worth using again.
	reusedBytes = 32 << 10

	backoffStep = 100 * time.Millisecond
	maxBackoff  = 2 * time.Second
)

// pack is one batch, from its first record until it is delivered.
type pack struct {
	*packMemory
	opened time.Time
	sealed bool // it has been sent, and must be the same if it is sent again
}

type packMemory struct {
	builder *batch.Builder
	lines   []int  // the number of each record's
	data    []byte // the batch as it is sent
}

var spareMemory sync.Pool

// lane is one partition's batches. Only the first is ever on its way, so none can overtake another.
type lane struct {
	partition, leader int32
	packs             []*pack
	flying            bool
	large             bool // its last batch was

	epoch    kafka.ProducerEpoch // brokers keep it for each partition, and a new producer id has 0
	sequence kafka.Sequence      // of the first pack

	advanced time.Time // when the last batch was delivered
	excused  time.Time // until then it only waited its turn, at a leader that was storing other batches
	failures int       // since then
	retryAt  time.Time
	doubtful bool // the first batch may have been stored by a try that failed
}

// open returns the batch for a record of that size.
func (l *lane) open(size, limit int, codec batch.Codec) *pack {
	if len(l.packs) > 0 {
		if last := l.packs[len(l.packs)-1]; !last.sealed && last.builder.Size()+size <= limit {
			return last
		}
		l.large = l.packs[len(l.packs)-1].builder.Size() >= reusedBytes
	}
	var memory *packMemory
	if l.large {
		memory, _ = spareMemory.Get().(*packMemory)
	}
	if memory == nil {
		memory = &packMemory{builder: batch.NewBuilder(codec)}
	}
	memory.builder.Reset(codec)
	memory.lines = memory.lines[:0]
	l.packs = append(l.packs, &pack{packMemory: memory})
	return l.packs[len(l.packs)-1]
}

// waitingSince is when the first batch came to the front. A slow cluster that makes progress thus fails nothing.
func (l *lane) waitingSince() time.Time { return later(l.advanced, l.packs[0].opened) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// advance takes away the first batch, which has been delivered.
func (l *lane) advance(now time.Time) {
	first := l.packs[0]
	l.sequence = kafka.Sequence((int64(l.sequence) + int64(len(first.lines))) & math.MaxInt32)
	l.advanced, l.failures, l.doubtful = now, 0, false
	l.packs[0], l.packs = nil, l.packs[1:]
	l.large = first.builder.Size() >= reusedBytes
	if l.large && first.builder.Size() <= fullBatchBytes {
		spareMemory.Put(first.packMemory)
	}
}

func (l *lane) backOff(now time.Time) {
	l.failures++
	l.retryAt = now.Add(min(time.Duration(l.failures)*backoffStep, maxBackoff))
}

// renew begins the sequence again after a broker has forgotten it, and reports whether that was the refusal's cause.
// The broker has not stored the batch.
func (l *lane) renew(code *kerr.Error) bool {
	if code != kerr.UnknownProducerID && code != kerr.OutOfOrderSequenceNumber || l.epoch == math.MaxInt16 {
		return false
	}
	l.epoch++
	l.sequence = 0
	return true
}

// encode gives the same bytes each time, unless the batch's place in the sequence has changed.
func (p *pack) encode(limit int) (err error) {
	p.data, err = p.builder.QuickBytes(p.data)
	if err != nil || len(p.data) <= max(limit, p.builder.Size()) {
		return err
	}
	// The codec has made the records larger, and too large.
	header, err := batch.ParseHeader(p.data)
	if err != nil {
		return err
	}
	plain := batch.NewBuilder(batch.None).From(header.Producer, header.ProducerEpoch, header.BaseSequence)
	err = batch.Each(&header, p.data, func(r *batch.Record) bool { return plain.Copy(r) != nil })
	if err == nil {
		p.data, err = plain.Bytes()
	}
	return err
}

// halves divides the records of a batch that has been encoded.
func (p *pack) halves(codec batch.Codec) (halves [2]*pack, err error) {
	for i := range halves {
		halves[i] = &pack{packMemory: &packMemory{builder: batch.NewBuilder(codec)}, opened: p.opened}
	}
	header, err := batch.ParseHeader(p.data)
	if err != nil {
		return halves, err
	}
	taken := 0
	err = batch.Each(&header, p.data, func(r *batch.Record) bool {
		half := halves[2*taken/len(p.lines)]
		half.builder.Copy(r)
		half.lines = append(half.lines, p.lines[taken])
		taken++
		return true
	})
	return halves, err
}
