package log

import (
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// uploaded is an archive with one pack. It implements Exporter, and as much of Archive as a fetch needs.
type uploaded struct {
	Archive
	*pack
	head    ArchiveHead
	extents []Archived
}

func (u *uploaded) Add(e *Archived, _ []Abort) { u.extents = append(u.extents, *e) }

// Loaded has each extent twice, as the loads of two consumers may.
func (u *uploaded) Loaded(from, _ kafka.Offset) (pieces []Piece, _ error) {
	for i := range u.extents {
		if e := &u.extents[i]; e.end > from {
			piece := Piece{testutil.Get(e.Index(from)), e.Object}
			pieces = append(pieces, piece, piece)
		}
	}
	return pieces, nil
}

func (r *rig) upload() *uploaded {
	file := r.create(r.nextPack)
	r.nextPack++
	u := &uploaded{pack: &pack{writer: datafile.NewWriter(file, datafile.Object.At(0))}}
	for testutil.Get(r.Export(&u.head, noLimit, &r.policy, r.now, u)) {
		u.extents[len(u.extents)-1].Object = file
	}
	r.must(u.writer.Finish())
	r.archive = u
	return u
}

// copyAt commits a batch of one record as a follower would.
func (r *rig) copyAt(offset kafka.Offset, epoch kafka.Epoch) {
	data := testutil.Get(r.batchOf(batch.None, "a=1").Bytes())
	h := testutil.Get(batch.ParseHeader(data))
	h.Place(data, offset, epoch)
	r.must(r.AppendCopy(data, true, &r.policy, r.now))
	r.publish(r.End)
}

func TestOnlyCommittedBatchesAreExported(t *testing.T) {
	r := newRig(t)
	r.put("a=1")
	testutil.Get(r.tryAppend(r.batchOf(batch.None, "b=1")))
	testutil.Equal(t, r.upload().head.End, 1)
}

func TestALogThatAdoptsKnowsRetriesAndOpenTransactions(t *testing.T) {
	leader, fresh := newRig(t), newRig(t)
	leader.wantSent(0, 0, false)
	leader.transactor(9).write("a=1")
	leader.publish(leader.End)
	fresh.must(fresh.Adopt(leader.upload().head, fresh.written, fresh.now))
	fresh.reopen()
	fresh.wantSent(0, 0, true)
	testutil.Equal(t, fresh.Stable(), 2)
}

// The archive has offsets 0 to 2 of epoch 2.
func TestWhatALogSharesWithItsArchive(t *testing.T) {
	type at struct {
		offset kafka.Offset
		epoch  kafka.Epoch
	}
	holding := func(batches ...at) *rig {
		r := newRig(t)
		for _, b := range batches {
			r.copyAt(b.offset, b.epoch)
		}
		return r
	}
	head := holding(at{0, 2}, at{1, 2}, at{2, 2}).upload().head
	for name, c := range map[string]struct {
		log  *rig
		want kafka.Offset
	}{
		"more":                         {holding(at{0, 2}, at{1, 2}, at{2, 2}, at{3, 3}), 3},
		"less":                         {holding(at{0, 2}), 1},
		"an earlier epoch":             {holding(at{0, 1}, at{1, 1}, at{2, 1}), 0},
		"a later epoch":                {holding(at{0, 2}, at{1, 3}, at{2, 3}, at{3, 3}), 0},
		"a gap before the later epoch": {holding(at{0, 2}, at{3, 3}), 3},
	} {
		if got := c.log.Shared(&head); got != c.want {
			t.Errorf("a log with %s shares %d, want %d", name, got, c.want)
		}
	}
}

func TestLoadsThatOverlapRepeatNoBatch(t *testing.T) {
	r := newRig(t)
	r.put("a=1")
	r.put("b=1")
	size := r.size
	r.must(r.Adopt(r.upload().head, r.written, r.now))
	testutil.Equal(t, int64(testutil.Get(r.Read(Query{MaxBytes: everything})).Length), size)
}

// A topic that was compacted may be tiered later.
func TestAFetchPassesEmptyBatchesInTheArchive(t *testing.T) {
	r := newRig(t)
	r.wantSent(0, 0, false) // a producer's last batch stays, if only empty
	r.publish(r.End)
	r.put("a=2", "b=2")
	r.seal()
	r.compact(everything)
	u := r.upload()
	whole := u.extents[0]
	index := testutil.Get(whole.Index(0))
	testutil.Equal(t, index.IsEmpty(0), true)

	r.archive = onlyFront{u, Piece{index.Slice(0, 1), whole.Object}}
	r.must(r.Adopt(u.head, r.written, r.now))
	testutil.Equal(t, r.fetch(0).Base, 2)
}

// onlyFront has one piece loaded for offset 0.
type onlyFront struct {
	*uploaded
	piece Piece
}

func (f onlyFront) Loaded(from, to kafka.Offset) ([]Piece, error) {
	if from == 0 {
		return []Piece{f.piece}, nil
	}
	return f.uploaded.Loaded(from, to)
}
