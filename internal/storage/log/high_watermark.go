package log

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// maxPendingBatches bounds the headers kept in memory while the high watermark lags.
// The rest are read again when it arrives.
const maxPendingBatches = 1024

// pending is the part of a log above its high watermark, which a truncation may yet take away.
// Keeping its producers apart leaves a state that is true as of the high watermark, and
// that is the one to store: otherwise the retry of a batch that was truncated would be
// acknowledged as a duplicate.
type pending struct {
	batches    []placed  // the first ones; empty only if there are none
	overflowed bool      // more follow them
	producers  producers // the latest state of those that wrote any
	// unseen is the first damage that kept batches from being read, or nil. It may hide a marker, or the first batch of
	// a transaction.
	unseen *Damage
}

// placed is a batch that has its offsets.
type placed struct {
	batch.Header
	verdict // of a marker
}

// latest returns a producer's state as of the log's end.
func (l *Log) latest(id kafka.ProducerID) *producer {
	if p := l.pending.producers.find(id); p != nil {
		return p
	}
	return l.producers.find(id)
}

// track notes a batch above the high watermark.
func (l *Log) track(b placed, now kafka.Timestamp) {
	if b.Idempotent() {
		l.entry(&l.pending.producers, b.Producer).record(&b, now)
	}
	l.pending.push(b)
}

func (p *pending) push(b placed) {
	p.overflowed = p.overflowed || len(p.batches) == maxPendingBatches
	if !p.overflowed {
		p.batches = append(p.batches, b)
	}
}

// AdvanceHighWatermark moves the high watermark up to an offset, or as near below it as
// whole batches allow. It returns the high watermark, and whether it moved.
func (l *Log) AdvanceHighWatermark(to kafka.Offset, now kafka.Timestamp) (kafka.Offset, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		return l.HighWatermark, false, l.failure
	}
	before := l.HighWatermark
	err := l.advanceHighWatermark(to, l.hasTransactions, now)
	l.checkBounds()
	return l.HighWatermark, l.HighWatermark > before, err
}

// hasTransactions reports whether the log shows any sign of a transactional producer.
func (l *Log) hasTransactions() bool {
	transactional := func(p producer) bool { return p.open || p.markerEnd > 0 }
	return l.abortedTo > 0 || slices.ContainsFunc(l.producers, transactional) ||
		slices.ContainsFunc(l.pending.producers, transactional)
}

// advanceHighWatermark stops before batches that could not be read, if heedsUnseen says so. Passing a marker unseen
// would leave its transaction open, and the producer's next commit would then cover aborted records.
func (l *Log) advanceHighWatermark(to kafka.Offset, heedsUnseen func() bool, now kafka.Timestamp) error {
	p := &l.pending
	limit := func() kafka.Offset {
		if p.unseen != nil && p.unseen.To > l.HighWatermark && heedsUnseen() {
			return min(to, p.unseen.From)
		}
		return to
	}
	for to = limit(); len(p.batches) > 0 && p.batches[0].End() <= to; to = limit() {
		// The batches that follow are read first, so that a failure changes nothing.
		var following pending
		if last := p.batches[len(p.batches)-1].End(); p.overflowed && last <= to {
			err := l.eachHeader(last, l.noteUnseen, func(b placed) bool {
				following.push(b)
				return !following.overflowed
			})
			if err != nil {
				return err
			}
		}
		passed := 0
		for ; passed < len(p.batches) && p.batches[passed].End() <= to; passed++ {
			l.pass(&p.batches[passed], now)
		}
		p.batches = slices.Delete(p.batches, 0, passed)
		if len(p.batches) == 0 && p.overflowed {
			p.batches, p.overflowed = following.batches, following.overflowed
		}
	}
	ceiling := l.End
	if len(p.batches) > 0 {
		ceiling = p.batches[0].Base
	}
	l.HighWatermark = max(l.HighWatermark, min(to, ceiling))
	return nil
}

func (l *Log) noteUnseen(damage *Damage) {
	if p := &l.pending; p.unseen == nil || p.unseen.To <= l.HighWatermark {
		p.unseen = damage
	}
}

// pass moves the high watermark over one batch.
func (l *Log) pass(b *placed, now kafka.Timestamp) {
	l.HighWatermark = b.End()
	if first, ended := l.settle(b, now); ended && !b.commit {
		l.noteAbort(Abort{Producer: b.Producer, First: first, Marker: b.Base, Stable: l.firstOpen()})
	}
	if p := l.pending.producers.find(b.Producer); p != nil && p.end() == b.End() {
		l.pending.producers.forget(b.Producer)
	}
}

// retrack reads the batches above the high watermark again.
func (l *Log) retrack(now kafka.Timestamp) error {
	l.pending = pending{}
	return l.eachHeader(l.HighWatermark, l.noteUnseen, func(b placed) bool {
		l.track(b, now)
		return true
	})
}
