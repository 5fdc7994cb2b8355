package log

import (
	"errors"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// send appends a batch of two records from producer 7.
func (r *rig) send(epoch kafka.ProducerEpoch, first kafka.Sequence) (Appended, error) {
	r.t.Helper()
	return r.tryAppend(r.batchOf(batch.None, "a=1", "b=1").From(7, epoch, first))
}

func (r *rig) wantSent(first kafka.Sequence, base kafka.Offset, duplicate bool) {
	r.t.Helper()
	if at, err := r.send(1, first); err != nil || at.Base != base || at.Duplicate != duplicate {
		r.t.Fatalf("sequence %d gave %+v and error %v, want offset %d and duplicate %t",
			first, at, err, base, duplicate)
	}
}

func TestTheLastFiveBatchesAreKnownAfterARestart(t *testing.T) {
	r := newRig(t)
	for n := range 6 {
		r.wantSent(kafka.Sequence(2*n), kafka.Offset(2*n), false)
	}
	r.publish(6)
	r.reopen()
	for n := 1; n < 6; n++ {
		r.wantSent(kafka.Sequence(2*n), kafka.Offset(2*n), true)
	}
	for _, c := range []struct {
		epoch kafka.ProducerEpoch
		first kafka.Sequence
		want  error
	}{
		{1, 0, kerr.OutOfOrderSequenceNumber}, {1, 13, kerr.OutOfOrderSequenceNumber},
		{0, 12, kerr.InvalidProducerEpoch}, {2, 12, kerr.OutOfOrderSequenceNumber}, {2, 0, nil},
	} {
		if _, err := r.send(c.epoch, c.first); !errors.Is(err, c.want) {
			t.Errorf("epoch %d and sequence %d gave %v, want %v", c.epoch, c.first, err, c.want)
		}
	}
}

func TestSequencesWrap(t *testing.T) {
	r := newRig(t)
	r.wantSent(math.MaxInt32, 0, false)
	r.wantSent(1, 2, false)
	r.wantSent(math.MaxInt32, 0, true)
}

func TestAnExpiredProducerStartsAfresh(t *testing.T) {
	r := newRig(t)
	r.wantSent(0, 0, false)
	r.wantSent(2, 2, false)
	r.publish(4)
	r.now += 1000
	r.wantSent(2, 2, true)
	r.now++
	r.wantSent(0, 4, false)
	r.wantSent(2, 6, false)
}

func TestShortLivedProducersDoNotPileUp(t *testing.T) {
	r := newRig(t)
	for id := range kafka.ProducerID(100) {
		r.commit(r.batchOf(batch.None, "a=1").From(id, 0, 0))
		r.now += 400
	}
	if len(r.producers) != 3 {
		t.Errorf("%d producers are remembered, of which 3 have not expired", len(r.producers))
	}
}

func TestTheWatermarkMayLagFarBehind(t *testing.T) {
	const batches = 3*maxPendingBatches + 1
	r := newRig(t)
	r.policy.SegmentBytes = 50_000
	for n := range batches {
		r.wantSent(kafka.Sequence(2*n), kafka.Offset(2*n), false)
	}
	for _, to := range []kafka.Offset{2, 2 * maxPendingBatches, 5000} {
		r.publish(to)
		slice, err := r.Read(Query{Offset: to - 1, MaxBytes: 1 << 20})
		if err != nil || slice.Next != to || len(r.pending.batches) > maxPendingBatches {
			t.Fatalf("a read below %d gave %+v and error %v, with %d headers in memory",
				to, slice, err, len(r.pending.batches))
		}
	}

	r.truncateAt(6001)
	r.reopen()
	r.wantSent(5998, 5998, true)
	r.wantSent(6000, 6000, false)
	r.publish(6002)
}

func TestATruncationBelowTheHighWatermarkForgetsItsBatches(t *testing.T) {
	r := newRig(t)
	r.wantSent(0, 0, false)
	r.wantSent(2, 2, false)
	r.publish(4)
	r.truncateAt(2)
	r.wantSent(0, 0, true)
	r.wantSent(2, 2, false)
}
