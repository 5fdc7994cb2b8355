package log

import (
	"bytes"
	"errors"
	"syscall"
	"testing"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

func TestALackOfDescriptorsHarmsNothing(t *testing.T) {
	r := newRig(t)
	r.put("a=1")
	found, err := r.Read(Query{MaxBytes: everything})
	r.must(err)
	r.reopen()
	r.files.Close()
	r.fs.openErr = syscall.EMFILE
	_, err = r.Read(Query{MaxBytes: everything})
	r.wantErr(err, syscall.EMFILE)
	_, err = found.Bytes()
	r.wantErr(err, syscall.EMFILE)

	r.fs.openErr = nil
	r.wantRecords("0:a=1")
	if len(r.found) > 0 {
		t.Errorf("it passed for damage: %v", r.found)
	}
}

func TestDamageThatAReadFindsCostsOnlyItsBatch(t *testing.T) {
	for name, harm := range map[string]func(r *rig, at datafile.Position){
		"a bad checksum": func(r *rig, at datafile.Position) { r.writeAt(at+batch.HeaderBytes, []byte{0xff}) },
		"a bad header":   func(r *rig, at datafile.Position) { r.writeAt(at, make([]byte, 20)) },
		"a bad offset":   func(r *rig, at datafile.Position) { r.writeAt(at+7, []byte{9}) },
		"a bad epoch":    func(r *rig, at datafile.Position) { r.writeAt(at+15, []byte{9}) },
		"a short file": func(r *rig, at datafile.Position) {
			r.must(r.create(at.File()).Truncate(int64(at.Byte()) + 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put("a=1")
			at := r.written
			r.put("b=1")
			harm(r, at)
			slice, err := r.Read(Query{MaxBytes: everything})
			r.must(err)
			_, found := slice.Bytes()
			for _, err := range []error{found, r.Scan(func(*batch.Record) bool { return true })} {
				damage, ok := errors.AsType[*Damage](err)
				if !ok || damage.File != at.File().Name() || damage.Position != at.Byte() || damage.From != 1 ||
					damage.To != 2 {
					t.Errorf("got error %v, want damage to offset 1 at byte %d", err, at.Byte())
				}
			}
			r.put("c=1")
			if before, after := r.fetch(0), r.fetch(2); before.Base != 0 || after.Base != 2 {
				t.Errorf("its neighbours are %+v and %+v", before, after)
			}
		})
	}
}

// repackAll writes every batch to a pack, and applies nothing.
func (r *rig) repackAll() *pack {
	r.t.Helper()
	out := r.newPack()
	r.must(r.Repack(r.t.Context(), func(datafile.ID) bool { return true }, &r.policy, out))
	return out
}

func TestAReplyOutlivesItsFiles(t *testing.T) {
	r := newRig(t)
	var files []datafile.ID
	for range maxRuns {
		r.put("a=1")
		files = append(files, r.written.File())
		r.store()
	}
	slice, err := r.Read(Query{MaxBytes: everything})
	r.must(err)
	want, err := slice.Bytes()
	r.must(err)

	r.repackAll().apply()
	r.must(r.files.Remove(files...))
	if got, err := slice.Bytes(); err != nil || !bytes.Equal(got, want) || slice.Next != maxRuns {
		t.Errorf("the reply up to offset %d has changed, with error %v", slice.Next, err)
	}
}

func TestAReplyNeverGetsOtherBatchesAtItsOffsets(t *testing.T) {
	r := newRig(t)
	r.put("a=1")
	r.store()
	slice, err := r.Read(Query{MaxBytes: everything})
	r.must(err)
	r.truncateAt(0)
	r.put("a=2")
	r.must(r.files.Remove(datafile.FirstJournal))
	_, err = slice.Bytes()
	r.wantErr(err, errMoved)
	r.wantRecords("0:a=2")
}

func TestARewriteYieldsToWhatHappenedMeanwhile(t *testing.T) {
	rewrites := map[string]func(*rig) *pack{
		"repack": (*rig).repackAll,
		"compaction": func(r *rig) *pack {
			out := r.newPack()
			r.must(r.Compact(r.t.Context(), &r.policy, roomyMap, r.now, out))
			return out
		},
	}
	for name, c := range map[string]struct {
		meanwhile func(*rig)
		want      string
	}{
		"truncation":    {func(r *rig) { r.truncateAt(3); r.put("x=1") }, "1:a=1 2:b=1 3:x=1"},
		"append":        {func(r *rig) { r.put("x=1") }, "1:a=1 2:b=1 3:c=1 4:x=1"},
		"deletion":      {func(r *rig) { r.deleteBefore(3) }, "3:c=1"},
		"half a batch":  {func(r *rig) { r.deleteBefore(2) }, "2:b=1 3:c=1"},
		"total erasure": {func(r *rig) { r.deleteBefore(4); r.put("x=1") }, "4:x=1"},
	} {
		for kind, rewrite := range rewrites {
			t.Run(kind+" "+name, func(t *testing.T) {
				r := newRig(t)
				r.put("z=1")
				r.store()
				r.put("a=1", "b=1")
				r.store()
				r.put("c=1")
				r.deleteBefore(1)
				r.seal()
				r.store()
				out := rewrite(r)
				c.meanwhile(r)
				out.apply()
				r.wantRecords(c.want)
				r.reopen()
				r.wantRecords(c.want)
			})
		}
	}
}

func TestMergingDelaysNoDeletionByMoreThanAnEighthOfTheRetention(t *testing.T) {
	const batches, gap = 40, 100
	r := newRig(t)
	r.policy.Compact, r.policy.Delete = false, true
	r.policy.RetentionMs, r.policy.RetentionBytes = 8*3*gap, -1
	first := r.now
	for range batches {
		r.put("a=1")
		r.store()
		r.now += gap
	}
	for range 3 { // as at each level
		r.repackAll().apply()
	}
	if len(r.extents) >= batches/2 {
		t.Errorf("%d extents are left of %d", len(r.extents), batches)
	}
	for offset := range kafka.Offset(batches) {
		due := first + kafka.Timestamp(offset)*gap + kafka.Timestamp(r.policy.RetentionMs)
		early, late := r.Expired(&r.policy, due), r.Expired(&r.policy, due+3*gap+1)
		if early > offset || late <= offset {
			t.Fatalf("when offset %d is due the start is %d, and an eighth later %d", offset, early, late)
		}
	}
}
