package log

import (
	"fmt"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// clean seals the log and compacts it for as long as that is due. It returns the number of passes.
func (r *rig) clean(mapBytes int64) (passes int) {
	r.t.Helper()
	r.seal()
	for ; new(r.Summary()).CleaningDue(&r.policy) <= r.now; passes++ {
		if passes == 100 {
			r.t.Fatalf("compaction stays due: %+v", r.Summary())
		}
		r.compact(mapBytes)
	}
	return passes
}

func (r *rig) compact(mapBytes int64) {
	r.t.Helper()
	out := r.newPack()
	r.must(r.Compact(r.t.Context(), &r.policy, mapBytes, r.now, out))
	if !out.apply() {
		r.t.Fatal("a rewrite was refused")
	}
}

const roomyMap = 1 << 20

func TestCompactionKeepsEachCodec(t *testing.T) {
	for codec := range batch.Zstd + 1 {
		r := newRig(t)
		r.commit(r.batchOf(codec, "a=1", "b=1", "c=1"))
		r.commit(r.batchOf(codec, "b=2", "c=2", "c"))
		r.clean(roomyMap)
		r.reopen()
		r.wantRecords("0:a=1 3:b=2 5:c")
		if h := r.fetch(0); h.Attributes.Codec() != codec || h.End() != 3 {
			t.Errorf("a batch of codec %d became %+v", codec, h)
		}
	}
}

func TestATombstoneStaysUntilItsHorizon(t *testing.T) {
	r := newRig(t)
	r.put("a=1", "a", "b=1")
	written := r.now
	r.now += 5000 // it ages from the pass that finds it, not from its own time
	r.clean(roomyMap)
	r.reopen()
	r.now += 99
	r.clean(roomyMap)
	r.wantRecords("1:a 2:b=1")
	if found, err := r.FindNewest(); err != nil || found.Timestamp != written {
		t.Errorf("the horizon changed a record's time: %+v, %v", found, err)
	}
	r.now++
	r.clean(roomyMap)
	r.wantRecords("2:b=1")
}

func TestTheMinimumLagProtectsRecords(t *testing.T) {
	r := newRig(t)
	r.policy.MinCompactionLagMs = 1000
	r.put("a=1", "a=2")
	r.seal()
	r.now += 999
	r.put("a=3", "a=4")
	r.clean(roomyMap)
	r.wantRecords("0:a=1 1:a=2 2:a=3 3:a=4")
	r.now++
	r.clean(roomyMap)
	r.wantRecords("1:a=2 2:a=3 3:a=4")
	r.now += 999
	r.clean(roomyMap)
	r.wantRecords("3:a=4")
}

func TestTheRatioDelaysAPassUntilTheMaximumLag(t *testing.T) {
	r := newRig(t)
	r.policy.MinCleanableRatio, r.policy.MaxCompactionLagMs = 0.5, 1000
	r.put("a=" + strings.Repeat("v", 500))
	r.clean(roomyMap)
	r.put("a=2")
	r.now += 999
	if passes := r.clean(roomyMap); passes != 0 {
		t.Fatalf("%d passes ran below the ratio", passes)
	}
	r.now++
	r.clean(roomyMap)
	r.wantRecords("1:a=2")

	r.put("a=3", "a=4") // the lag also ends the active segment
	r.now += 1000
	r.compact(roomyMap)
	r.wantRecords("3:a=4")
}

func TestCompactionStopsAtTheWatermark(t *testing.T) {
	r := newRig(t)
	r.policy.SegmentBytes = 1
	r.put("a=1")
	_, err := r.tryAppend(r.batchOf(batch.None, "a=2"))
	r.must(err)
	r.clean(roomyMap)
	r.wantRecords("0:a=1")
}

func TestATinyKeyMapTakesMorePasses(t *testing.T) {
	r := newRig(t)
	r.policy.DeleteRetentionMs = 0
	var values, tombstones []string
	for key := range 50 {
		values, tombstones = append(values, fmt.Sprint(key, "=v")), append(tombstones, fmt.Sprint(key))
	}
	r.put(values...)
	r.put(tombstones[1:]...)
	if passes := r.clean(1); passes < 7 {
		t.Errorf("99 keys took %d passes of 14", passes)
	}
	r.wantRecords("0:0=v")
}

func TestEmptyBatchesPinTheEndAndASequence(t *testing.T) {
	r := newRig(t)
	r.policy.DeleteRetentionMs = 0
	r.commit(r.batchOf(batch.Gzip, "a=1").From(7, 0, 0))
	r.put("a=2")
	r.put("b=1")
	r.put("a")
	r.clean(roomyMap)
	r.wantRecords("2:b=1")

	var stored []string
	r.must(r.eachHeader(0, func(d *Damage) { r.t.Error(d) }, func(b placed) bool {
		stored = append(stored, fmt.Sprint(b.Base, b.Count, b.Producer))
		return true
	}))
	if got := strings.Join(stored, ", "); got != "0 0 7, 2 1 -1, 3 0 -1" {
		t.Errorf("the batches' offsets, counts and producers are %s", got)
	}
	if first, last := r.fetch(0), r.fetch(3); first.Base != 2 || last.Count != 0 || last.End() != 4 {
		t.Errorf("a consumer gets %+v and then %+v", first, last)
	}
}

func TestTheTimeOfAnEmptyBatchIsNotTheNewest(t *testing.T) {
	r := newRig(t)
	r.commit(batch.NewBuilder(batch.None).From(7, 0, 0).Add(r.now+500, []byte("a"), []byte("1")))
	r.put("a=2")
	r.put("b=1")
	r.clean(roomyMap)
	if found, err := r.FindNewest(); err != nil || found != (Found{1, r.now, kafka.Epoch(0)}) {
		t.Errorf("got %+v and error %v", found, err)
	}
}
