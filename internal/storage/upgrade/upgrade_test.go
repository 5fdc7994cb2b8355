package upgrade

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datadir"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// The sizes of values with which a segment of a few batches is copied, and becomes a pack in place.
const small, large = 10, smallSegmentBytes / 2

// eventful is a killed node's directory, with one log for each thing that its recovery had yet to finish.
func eventful(t testing.TB, size int) *disktest.FS {
	fsys := disktest.New()
	o := newOld(t, fsys)
	of := func(epoch kafka.Epoch, offsets ...kafka.Offset) []byte { return batches(t, epoch, size, offsets...) }
	one, first := int64(len(of(1, 0))), segmentID{}
	for n := range 8 {
		o.store(n, 3, of(1, 0, 1, 2))
	}
	// Appends that only the journal has, in the active segment and in a new one.
	o.commit(record{kind: kindAppend, replica: replica(0), offset: 4, position: 3 * one, data: of(1, 3)})
	o.commit(record{kind: kindAppend, replica: replica(0), offset: 7, base: 4, data: of(2, 4, 5, 6)})
	// A truncation that its file has yet to see, and appends after it.
	o.commit(record{kind: kindAppend, replica: replica(1), offset: 4, position: 3 * one, data: of(1, 3)})
	o.commit(record{kind: kindTruncate, replica: replica(1), epoch: 1, offset: 2})
	o.commit(record{kind: kindAppend, replica: replica(1), epoch: 1, offset: 3, base: 2, data: of(3, 2)})
	// A removal, a deletion, and a follower's skip.
	o.commit(record{kind: kindRemove, replica: replica(2)})
	o.commit(record{kind: kindStart, replica: replica(3), offset: 2})
	o.commit(record{kind: kindStart, replica: replica(4), offset: 50})
	o.commit(record{kind: kindAppend, replica: replica(4), offset: 51, base: 50, data: of(5, 50)})
	// A whole batch that nobody was promised, a torn one, and a segment behind that.
	o.write(first.file(replica(5)), of(1, 0, 1, 2, 3, 4)[:5*one-3])
	o.write(segmentID{base: 5}.file(replica(5)), of(1, 5))
	// A truncation that an earlier start has replayed, and the unfinished output of a compaction.
	o.rows[string(keyOf(logPrefix, replica(6)))+"r"] = varints(kindReplay, 0, 1, 1, 1, 1)
	o.write(segmentID{pass: 1}.file(replica(7)), of(1, 2))
	// A log that is newer than the catalogue.
	o.write(first.file(replica(8)), of(1, 0, 1, 2))
	o.write("unsynced", nil)
	o.finish()
	return fsys
}

var eventfulLogs = []string{
	"0: {0 3 7} 0/1 1/1 2/1 3/1 4/2 5/2 6/2",
	"1: {0 2 3} 0/1 1/1 2/3",
	"3: {2 3 3} 2/1",
	"4: {50 50 51} 50/5",
	"5: {0 3 4} 0/1 1/1 2/1 3/1",
	"6: {0 1 1} 0/1",
	"7: {0 3 3} 0/1 1/1 2/1",
	"8: {0 0 3} 0/1 1/1 2/1",
	"may have lost",
}

var formatOne = regexp.MustCompile(
	`^(\.|partita\.(id|lock)|unsynced|manifest\.db|metadata\.db|data|data/\d+\.pack|tables|tables/\d+\.table)$`)

func wantOnlyFormatOne(t *testing.T, fsys disk.FS) {
	t.Helper()
	if left := slices.DeleteFunc(tree(fsys, "."), formatOne.MatchString); len(left) > 0 {
		t.Fatalf("left behind: %q", left)
	}
}

func TestAKilledNodesRecoveryIsFinished(t *testing.T) {
	for _, size := range []int{small, large} {
		fsys := eventful(t, size)
		testutil.Must(t, upgrade(fsys))
		wantOnlyFormatOne(t, fsys)
		if open := fsys.OpenFiles(); open != 0 {
			t.Errorf("%d files are still open", open)
		}
		wantLines(t, fmt.Sprint("with values of ", size), describe(t, fsys, false), eventfulLogs)
	}
}

// released loads one of the first release's own directories.
func released(t *testing.T, name string) *disktest.FS {
	archive, err := zip.OpenReader("../../node/fixture/testdata/108c204/" + name + ".zip")
	testutil.Must(t, err)
	defer archive.Close()
	dir, fsys := t.TempDir(), disktest.New()
	testutil.Must(t, os.CopyFS(dir, archive))
	o := &old{t: t, fs: fsys, rows: map[string][]byte{}}
	testutil.Must(t, fs.WalkDir(archive, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == catalogueFile {
			return err
		}
		data, err := fs.ReadFile(archive, name)
		if strings.HasPrefix(name, "journal.") { // most of it is zeros, which every crash would copy
			data = data[:min(len(bytes.TrimRight(data, "\x00"))+blockBytes, len(data))]
		}
		o.write(name, data)
		return err
	}))
	files, err := disk.OpenOS(dir)
	testutil.Must(t, err)
	defer files.Close()
	db, err := files.OpenTable(catalogueFile)
	testutil.Must(t, err)
	defer db.Close()
	testutil.Must(t, db.View(func(r disk.Reader) error {
		return r.Scan(nil, func(key, value []byte) error {
			o.rows[string(key)] = bytes.Clone(value)
			return nil
		})
	}))
	o.storeCatalogue()
	return fsys
}

func TestUpgradeSurvivesAnInterruptionAtEveryStep(t *testing.T) {
	for name, build := range map[string]func(*testing.T) *disktest.FS{
		"clean":    func(t *testing.T) *disktest.FS { return released(t, "clean") },
		"killed":   func(t *testing.T) *disktest.FS { return released(t, "killed") },
		"copied":   func(t *testing.T) *disktest.FS { return eventful(t, small) },
		"in place": func(t *testing.T) *disktest.FS { return eventful(t, large) },
		"damaged": func(t *testing.T) *disktest.FS {
			return damaged(t, large, func(data []byte, one int) []byte {
				clear(data[one:][:100])
				return data[:len(data)-one-5]
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { interruptEverywhere(t, build(t)) })
		})
	}
}

// interruptEverywhere stops an upgrade at each step, and the next at a random one, by a power loss and by a kill.
func interruptEverywhere(t *testing.T, original *disktest.FS) {
	undisturbed := original.Crash(nil)
	testutil.Must(t, upgrade(undisturbed))
	want := describe(t, undisturbed, true)
	random := rand.New(rand.NewPCG(1, 2))
	for step, finished := 1, false; !finished; step++ {
		for _, kill := range []bool{false, true} {
			fsys := original.Crash(nil)
			for round, after := range []int{step, 1 + random.IntN(step+20)} {
				fsys.StopAfter(after)
				err := upgrade(fsys)
				if err != nil && !fsys.Stopped() {
					t.Fatalf("after an interruption at step %d: %v", step, err)
				}
				finished = finished || round == 0 && err == nil
				if kill && (round == 0 || step%2 == 0) {
					fsys = fsys.Kill()
				} else {
					fsys = fsys.Crash(random)
				}
				wantRefusedOrUntouched(t, fsys)
			}
			testutil.Must(t, upgrade(fsys))
			fsys = fsys.Crash(random)
			wantOnlyFormatOne(t, fsys)
			wantLines(t, fmt.Sprint("after an interruption at step ", step), describe(t, fsys, true), want)
		}
	}
}

// wantRefusedOrUntouched wants nothing of format 1 in a directory that the first release would open.
func wantRefusedOrUntouched(t *testing.T, fsys disk.FS) {
	t.Helper()
	w, err := openWindow(fsys, "partita.id")
	testutil.Must(t, err)
	defer w.file.Close()
	id, err := w.read(0, w.size)
	testutil.Must(t, err)
	_, version, _, err := envelope.Open(id)
	testutil.Must(t, err)
	if names := tree(fsys, "."); version == 0 && (slices.Contains(names, "data") || !slices.Contains(names, "logs")) {
		t.Fatalf("the directory has version 0, and %q", names)
	}
}

// damaged has one log with six batches, and harm is given them and the size of one. A nil result is a missing file.
func damaged(t testing.TB, size int, harm func(data []byte, one int) []byte) *disktest.FS {
	fsys := disktest.New()
	o, data := newOld(t, fsys), batches(t, 1, size, 0, 1, 2, 3, 4, 5)
	o.store(0, 6, data)
	name, data := segmentID{}.file(replica(0)), harm(data, len(data)/6)
	o.write(name, data)
	if data == nil {
		testutil.Must(t, fsys.Remove(name))
	}
	o.finish()
	return fsys
}

func TestAnyBitCostsOnlyItsBatch(t *testing.T) {
	for victim := range 6 {
		want := []string{"0/1", "1/1", "2/1", "3/1", "4/1", "5/1"}
		want[victim] = fmt.Sprintf("lost:%d-%[1]d", victim)
		for bit := range 8 * 70 {
			fsys := damaged(t, small, func(data []byte, one int) []byte {
				data[victim*one+bit/8] ^= 1 << (bit % 8)
				return data
			})
			testutil.Must(t, upgrade(fsys))
			wantLines(t, fmt.Sprint("with a flip of bit ", bit), describe(t, fsys, false),
				[]string{"0: {0 6 6} " + strings.Join(want, " ")})
		}
	}
}

func TestMissingBytesCostOnlyTheirBatches(t *testing.T) {
	for want, harm := range map[string]func([]byte, int) []byte{
		"lost:0-5":                 func([]byte, int) []byte { return nil },
		"0/1 1/1 2/1 lost:3-5":     func(data []byte, one int) []byte { return data[:3*one+20] },
		"0/1 lost:1-2 3/1 4/1 5/1": func(data []byte, one int) []byte { clear(data[one:][:one+30]); return data },
	} {
		for _, size := range []int{small, large} {
			fsys := damaged(t, size, harm)
			testutil.Must(t, upgrade(fsys))
			wantLines(t, "after damage", describe(t, fsys, false), []string{"0: {0 6 6} " + want})
		}
	}
}

func TestAnotherReplicaHealsWhatWasMissing(t *testing.T) {
	intact := damaged(t, small, func(data []byte, _ int) []byte { return data })
	testutil.Must(t, upgrade(intact))
	want := describe(t, intact, false)
	donor := openStore(t, intact)
	defer donor.Close()
	for _, size := range []int{0, 100} {
		fsys := damaged(t, small, func(data []byte, _ int) []byte { return data[:size] })
		testutil.Must(t, upgrade(fsys))
		s := openStore(t, fsys)
		s.Maintain(func(store.ReplicaID) *log.Config { return nil }, func(store.ReplicaID) {})
		testutil.Must(t, s.Heal(replica(0), &store.Healing{Donors: []log.Donor{func(need log.Need) (log.Offer, bool) {
			offer, err := donor.Offer(replica(0), need)
			return offer, err == nil
		}}}))
		testutil.Must(t, s.Close())
		wantLines(t, "after healing", describe(t, fsys, false), want)
	}
}

func TestDamageAfterTheCheckpointIsNoTornWrite(t *testing.T) {
	fsys := disktest.New()
	o, data := newOld(t, fsys), batches(t, 1, large, 0, 1, 2)
	data[len(data)/2]++
	o.write(segmentID{}.file(replica(0)), data)
	o.write(segmentID{base: 5}.file(replica(0)), batches(t, 1, large, 5))
	o.commit(record{kind: kindDurable, replica: replica(0), offset: 8})
	o.finish()
	testutil.Must(t, upgrade(fsys))
	wantLines(t, "after damage", describe(t, fsys, false),
		[]string{"0: {0 0 8} 0/1 lost:1-1 2/1 lost:3-4 5/1 lost:6-7", "may have lost"})
}

func TestDamagedStateIsRefusedWhileThereIsAWayBack(t *testing.T) {
	for want, harm := range map[string]func(*old){
		"had been synced and cannot be read": func(o *old) { o.commits[commitHeaderBytes+5]++ },
		"checksum mismatch":                  func(o *old) { o.rows[string(keyOf(logPrefix, replica(0)))+"h"][4]++ },
		"missing or empty":                   func(o *old) { clear(o.rows) },
		"other files are of format 1":        func(o *old) { o.write("data/0000000001.pack", []byte{1}) },
	} {
		fsys := disktest.New()
		o := newOld(t, fsys)
		o.store(0, 1, batches(t, 1, small, 0))
		o.commit(record{kind: kindDurable, replica: replica(0), offset: 1})
		o.commit(record{kind: kindStart, replica: replica(0), offset: 1})
		harm(o)
		o.finish()
		if err := upgrade(fsys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		// Recovering the quorum must not raise the version either.
		dir, err := datadir.OpenFS(fsys, 1, nil)
		testutil.Must(t, err)
		_, err = dir.RenewRaftID()
		testutil.Must(t, err)
		dir, err = datadir.OpenFS(fsys, 1, nil)
		if err != nil || !dir.IsOld() {
			t.Errorf("%s: the version was raised, or %v", want, err)
		}
	}
}

func TestALongSegmentNeedsRoomOnlyForItsIndexes(t *testing.T) {
	const count = 2*datafile.MaxBatches + 1
	fsys, offsets := disktest.New(), make([]kafka.Offset, count)
	for i := range offsets {
		offsets[i] = kafka.Offset(i)
	}
	o := newOld(t, fsys)
	o.store(0, count, batches(t, 1, 500, offsets...))
	o.finish()
	fsys.SetFree(count * datafile.EntryBytes / 2)
	if err := upgrade(fsys); !disk.IsFull(err) || !strings.Contains(err.Error(), "enlarge the disk") {
		t.Fatalf("without room: %v", err)
	}
	fsys.SetFree(count*datafile.EntryBytes/2 + 4096)
	testutil.Must(t, upgrade(fsys))
	fsys.SetFree(-1)
	if got := describe(t, fsys, false)[0]; strings.Count(got, "/1") != count {
		t.Errorf("got %.200s", got)
	}
}

// Whatever a segment holds, the upgrade succeeds, and every batch that it has indexed as good can be read.
func FuzzSegment(f *testing.F) {
	f.Add(batches(f, 1, small, 0, 1, 2, 3, 4, 5), int64(0))
	f.Add(batches(f, 1, small, 0, 2, 1, 5, 6, 9), int64(10))
	f.Fuzz(func(t *testing.T, data []byte, durable int64) {
		fsys := disktest.New()
		o := newOld(t, fsys)
		o.store(0, 4, batches(t, 1, small, 0, 1, 2, 3))
		o.write(segmentID{}.file(replica(0)), data)
		o.commit(record{kind: kindDurable, replica: replica(0), offset: kafka.Offset(max(durable, 0))})
		o.finish()
		testutil.Must(t, upgrade(fsys))
		describe(t, fsys, false)
	})
}

// Records with good checksums and any content are refused, or lead to a store that opens.
func FuzzCatalogueAndJournal(f *testing.F) {
	f.Add(uint8(0), []byte{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 2, 0, 0, 0, 0, 0, 0})
	f.Add(uint8(1), []byte{4, 0x9c, 2, 0, 0, 0, 0, 0, 0, 0})
	f.Add(uint8(2), []byte{2, 2, 2, 2, 2})
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		_ = eachRecord(body, func(*record) error { return nil }) // it must only not panic
		fsys := disktest.New()
		o := newOld(t, fsys)
		o.store(0, 2, batches(t, 1, small, 0, 1))
		tag := []string{"h", "s" + string(segmentID{}.appendTo(nil)), "r"}[which%3]
		o.rows[string(keyOf(logPrefix, replica(0)))+tag] = envelope.Seal(kindHead+envelope.Kind(which%3), 0, body)
		o.finish()
		if upgrade(fsys) != nil {
			wantRefusedOrUntouched(t, fsys)
			return
		}
		logs, err := store.Inspect(disk.View{FS: fsys})
		testutil.Must(t, err)
		defer logs.Close()
		testutil.Must(t, logs.Read(replica(0), func(log.Reader) error { return nil }))
	})
}
