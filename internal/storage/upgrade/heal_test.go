package upgrade

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// upgraded has a log of count batches for each segment. Harm, unless nil, comes before the upgrade.
func upgraded(t *testing.T, count int64, harm func(*old), segments ...[]byte) *disktest.FS {
	fsys := disktest.New()
	o := newOld(t, fsys)
	for n, data := range segments {
		o.store(n, count, data)
	}
	if harm != nil {
		harm(o)
	}
	o.finish()
	testutil.Must(t, upgrade(fsys))
	return fsys
}

// heal reads a log, and heals it from the same log of another directory.
func heal(t *testing.T, fsys, from *disktest.FS, id store.ReplicaID) store.Healing {
	s, donor := openStore(t, fsys), openStore(t, from)
	s.Maintain(func(store.ReplicaID) *log.Config { return nil }, func(store.ReplicaID) {})
	_, err := s.Verify(id, 0, func() bool { return true })
	testutil.Must(t, err)
	healing := store.Healing{Donors: []log.Donor{func(need log.Need) (log.Offer, bool) {
		offer, err := donor.Offer(id, need)
		return offer, err == nil
	}}}
	testutil.Must(t, s.Heal(id, &healing))
	testutil.Must(t, errors.Join(s.Close(), donor.Close()))
	return healing
}

func TestHealingTakesNoBatchOfAnotherLog(t *testing.T) {
	first, second := batches(t, 1, small, 0), batches(t, 1, 2*small, 0)
	intact := upgraded(t, 1, nil, first, second)
	// Both are copied to one pack, which begins with offset 0 of the first.
	fsys := upgraded(t, 1, func(o *old) {
		harmed := slices.Clone(second)
		harmed[len(harmed)-3]++
		o.write(segmentID{}.file(replica(1)), harmed)
	}, first, second)
	heal(t, fsys, intact, replica(1))
	wantLines(t, "after healing", describe(t, fsys, true), describe(t, intact, true))
}

func TestHealingBelievesNoDamagedHeader(t *testing.T) {
	data := batches(t, 1, small, 0, 1, 2)
	intact, fsys := upgraded(t, 3, nil, data), upgraded(t, 3, nil, data)
	// One run of zeros takes the index, and makes the last batch seem to have no records.
	pack, err := fsys.Create(datafile.FirstPack.Name())
	testutil.Must(t, err)
	one := len(data) / 3
	_, err = pack.WriteAt(make([]byte, one), int64(2*one+30))
	testutil.Must(t, errors.Join(err, pack.Close()))
	if healing := heal(t, fsys, intact, replica(0)); len(healing.Healed) != 1 {
		t.Errorf("healed %v, and lost %v", healing.Healed, healing.Lost)
	}
	wantLines(t, "after healing", describe(t, fsys, true), describe(t, intact, true))
}

func segmentOf(t *testing.T, count int64, valueBytes int) []byte {
	offsets := make([]kafka.Offset, count)
	for i := range offsets {
		offsets[i] = kafka.Offset(i)
	}
	return batches(t, 1, valueBytes, offsets...)
}

func removeSegment(o *old) { testutil.Must(o.t, o.fs.Remove(segmentID{}.file(replica(0)))) }

func TestAMissingSegmentOfManyBatchesIsHealed(t *testing.T) {
	const count = 2*datafile.MaxBatches + 1
	data := segmentOf(t, count, small)
	intact, fsys := upgraded(t, count, nil, data), upgraded(t, count, removeSegment, data)
	heal(t, fsys, intact, replica(0))
	wantLines(t, "after healing", describe(t, fsys, false), describe(t, intact, false))
}

func TestALongMissingSegmentIsHealedInPieces(t *testing.T) {
	const count = 40
	data := segmentOf(t, count, 1<<20)
	fsys := upgraded(t, count, removeSegment, data)
	flawed := upgraded(t, count, func(o *old) {
		harmed := slices.Clone(data)
		harmed[100]++
		o.write(segmentID{}.file(replica(0)), harmed)
	}, data)
	healing := heal(t, fsys, flawed, replica(0))
	if !slices.Equal(healing.Lost, []log.Range{{From: 0, To: 1}}) || len(healing.Healed) != 1 {
		t.Fatalf("healed %v, and lost %v", healing.Healed, healing.Lost)
	}
	if got := describe(t, fsys, false)[0]; !strings.Contains(got, "lost:0-") || !strings.HasSuffix(got, " 39/1") {
		t.Fatalf("with the first piece still damaged: %s", got)
	}
	intact := upgraded(t, count, nil, data)
	heal(t, fsys, intact, replica(0))
	wantLines(t, "after healing", describe(t, fsys, false), describe(t, intact, false))
}
