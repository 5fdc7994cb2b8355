package log

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// transactor writes the transactions of one producer.
type transactor struct {
	*rig
	id    kafka.ProducerID
	epoch kafka.ProducerEpoch
	next  kafka.Sequence
}

func (r *rig) transactor(id kafka.ProducerID) *transactor { return &transactor{rig: r, id: id} }

// guard is one for which the coordinator is asked now.
func (r *rig) guard(proof kafka.Verification) kafka.VerificationGuard {
	return kafka.VerificationGuard{Verification: proof, Since: r.End}
}

func (p *transactor) try(guard kafka.VerificationGuard, records ...string) error {
	p.t.Helper()
	_, err := p.tryGuarded(p.batchOf(batch.None, records...).From(p.id, p.epoch, p.next).InTransaction(), guard)
	if err == nil {
		p.next += kafka.Sequence(len(records))
	}
	return err
}

func (p *transactor) write(records ...string) {
	p.t.Helper()
	p.must(p.try(p.guard(kafka.Verified), records...))
	p.publish(p.End)
}

func (r *rig) tryMarker(m kafka.Marker) error {
	b, err := batch.NewMarker(m, r.now)
	r.must(err)
	_, err = r.AppendMarker(&b, m, 0, &r.policy, r.now)
	return err
}

const aborting, committing = false, true

func (p *transactor) end(commit bool) {
	p.t.Helper()
	p.must(p.tryMarker(kafka.Marker{Producer: p.id, ProducerEpoch: p.epoch, Commit: commit}))
	p.publish(p.End)
}

func (r *rig) wantErr(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got error %v, want %v", got, want)
	}
}

// wantCommitted describes a read_committed fetch by where it ends, and by the producer and first offset of each abort.
func (r *rig) wantCommitted(from kafka.Offset, maxBytes int, want string) {
	r.t.Helper()
	slice, err := r.Read(Query{Offset: from, MaxBytes: maxBytes, AtLeastOne: true, Committed: true})
	r.must(err)
	got := fmt.Append(nil, "to ", slice.Next)
	for _, a := range slice.Aborted {
		got = fmt.Appendf(got, " %d@%d", a.Producer, a.First)
	}
	if string(got) != want {
		r.t.Fatalf("a read at %d gave %q, want %q", from, got, want)
	}
}

func (r *rig) wantBatchesAt(want ...kafka.Offset) {
	r.t.Helper()
	var got []kafka.Offset
	r.must(r.Scan(func(record *batch.Record) bool {
		got = append(got, record.Offset)
		return true
	}))
	if !slices.Equal(got, want) {
		r.t.Fatalf("the log has records at %v, want %v", got, want)
	}
}

const everything = 1 << 20

func TestReadCommittedStopsAtTheFirstOpenTransaction(t *testing.T) {
	r := newRig(t)
	long, short := r.transactor(1), r.transactor(2)
	r.put("a=1")
	long.write("b=1")
	short.write("c=1")
	short.end(aborting)
	r.wantCommitted(0, everything, "to 1")
	r.wantCommitted(1, everything, "to 1")

	r.must(r.tryMarker(kafka.Marker{Producer: 1}))
	r.wantCommitted(0, everything, "to 1") // a truncation could still take the marker
	r.publish(5)
	for range 2 {
		r.wantCommitted(0, everything, "to 5 1@1 2@2")
		r.wantCommitted(0, 1, "to 1")
		r.wantCommitted(1, 1, "to 2 1@1")
		r.wantCommitted(4, everything, "to 5 1@1")
		r.reopen()
	}
	r.deleteBefore(4)
	r.store()
	if len(r.storedAborts) != 1 || len(r.aborts.recent) != 0 {
		t.Errorf("the archive has %v and memory %v, want only the archive to have the last abort",
			r.storedAborts, r.aborts.recent)
	}
}

// KIP-890
func TestAWriteThatItsMarkerOvertakesIsRefused(t *testing.T) {
	r := newRig(t)
	p := r.transactor(1)
	r.wantErr(p.try(kafka.VerificationGuard{}, "a=1"), kerr.InvalidTxnState)
	verified := r.guard(kafka.Verified)
	p.end(aborting)
	r.wantErr(p.try(verified, "a=1"), kerr.InvalidTxnState)

	r.ExpireProducers(Never)
	r.wantErr(p.try(verified, "a=1"), kerr.NotEnoughReplicas)
	p.write("a=1")
	r.must(p.try(kafka.VerificationGuard{}, "a=2"))
	_, err := r.tryAppend(r.batchOf(batch.None, "a=3").From(p.id, p.epoch, p.next))
	r.wantErr(err, kerr.InvalidTxnState)
	p.end(committing)
	r.wantErr(p.try(kafka.VerificationGuard{}, "a=3"), kerr.InvalidTxnState)
}

// KIP-890
func TestTheSecondGenerationFencesByEpoch(t *testing.T) {
	r := newRig(t)
	p := r.transactor(1)
	p.next = 1
	r.wantErr(p.try(r.guard(kafka.PartitionAdded), "a=1"), kerr.OutOfOrderSequenceNumber)
	p.next = 0
	r.must(p.try(r.guard(kafka.PartitionAdded), "a=1"))

	added, marker := r.guard(kafka.PartitionAdded), kafka.Marker{Producer: 1, ProducerEpoch: 1, Bumped: true}
	r.must(r.tryMarker(marker))
	r.must(r.tryMarker(marker))
	r.wantErr(p.try(added, "a=2"), kerr.InvalidProducerEpoch)
	p.epoch = 1
	r.wantErr(p.try(added, "a=2"), kerr.OutOfOrderSequenceNumber)
	p.next = 0
	r.must(p.try(added, "a=2")) // the marker that came meanwhile was the last transaction's
	r.wantErr(r.tryMarker(marker), kerr.InvalidProducerEpoch)
}

func TestLateMarkersAreFenced(t *testing.T) {
	r := newRig(t)
	r.must(r.tryMarker(kafka.Marker{Producer: 1, ProducerEpoch: 3, CoordinatorEpoch: 5}))
	for range 2 {
		r.wantErr(r.tryMarker(kafka.Marker{Producer: 1, ProducerEpoch: 2, CoordinatorEpoch: 5}),
			kerr.InvalidProducerEpoch)
		r.wantErr(r.tryMarker(kafka.Marker{Producer: 1, ProducerEpoch: 3, CoordinatorEpoch: 4}),
			kerr.TransactionCoordinatorFenced)
		r.publish(1)
		r.reopen()
	}
}

func TestAnOpenTransactionIsNeverForgotten(t *testing.T) {
	r := newRig(t)
	p := r.transactor(0)
	p.write("a=1")
	for id := range kafka.ProducerID(maxProducers) {
		r.commit(r.batchOf(batch.None, "b=1").From(id+1, 0, 0))
	}
	r.deleteBefore(5)
	r.now += 1e9
	r.ExpireProducers(r.now)
	r.reopen()
	described, err := r.Producers(&r.policy, r.now)
	if err != nil || len(described) != 1 || described[0].Transaction != 0 || r.Stable() != 5 {
		t.Fatalf("the last stable offset is %d, and the producers are %+v; error %v", r.Stable(), described, err)
	}
	p.end(aborting)
	if r.Stable() != r.End {
		t.Errorf("the last stable offset stays at %d", r.Stable())
	}
}

func TestCompactionOfTransactions(t *testing.T) {
	r := newRig(t)
	p, open := r.transactor(1), r.transactor(2)
	p.write("a=1") // 0
	p.end(committing)
	p.write("b=1") // 2
	p.end(committing)
	p.write("a=2") // 4
	p.end(aborting)
	p.write("b=2") // 6
	p.end(committing)
	r.seal()
	open.write("a=3") // 8
	r.put("b=3")
	r.clean(roomyMap)
	r.wantBatchesAt(0, 1, 3, 5, 6, 7, 8, 9)
	r.wantCommitted(0, everything, "to 8")

	r.now += 100
	r.reopen()
	r.clean(roomyMap)
	r.wantBatchesAt(0, 1, 6, 7, 8, 9)
	r.store()
	if len(r.storedAborts) > 0 {
		t.Errorf("the archive still has %v", r.storedAborts)
	}

	open.end(aborting) // 10
	for range 3 {
		r.clean(roomyMap)
		r.now += 100
	}
	r.wantBatchesAt(0, 1, 7, 9, 10) // each producer's last marker stays
	r.wantCommitted(10, everything, "to 11")
}

func TestTheEndsThatConsumersReach(t *testing.T) {
	r := newRig(t)
	want := func(below kafka.Offset, want string) {
		t.Helper()
		committed, settled, err := r.CommittedEnd(below)
		r.must(err)
		if got := fmt.Sprint(committed, settled); got != want {
			t.Errorf("below %d the end is %s, want %s", below, got, want)
		}
	}
	want(0, "0 true")
	p := r.transactor(1)
	p.write("a=1", "b=1")
	want(2, "0 false")
	p.end(committing)
	for range 10 {
		p.write("c=1")
		p.end(aborting)
	}
	r.put("d=1")
	want(1, "1 true")
	want(23, "2 true")
	want(24, "24 true")
	r.deleteBefore(2)
	want(23, "0 true")
}

func TestAPinKeepsMarkers(t *testing.T) {
	r := newRig(t)
	p := r.transactor(1)
	for range 4 {
		p.write("a=1")
		p.end(aborting)
	}
	r.seal()
	r.clean(roomyMap)
	r.now += 100

	var pin MarkerPin
	out := r.newPack()
	r.must(r.Compact(t.Context(), &r.policy, roomyMap, r.now, out))
	r.PinMarkers(&pin, 0)
	if out.apply() {
		t.Fatal("a pass took markers that were pinned while it ran")
	}
	pin.Move(3)
	r.clean(roomyMap)
	r.wantBatchesAt(3, 5, 7)

	pin.Release()
	r.put("b=1")
	r.seal()
	for range 2 {
		r.clean(roomyMap)
		r.now += 100
	}
	r.wantBatchesAt(7, 8)
}
