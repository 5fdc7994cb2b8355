package log

import (
	"bytes"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

var firstFile, firstIndex = SegmentID{}.File(testDir), SegmentID{}.indexFile(testDir)

func (r *rig) readFile(name string) []byte {
	r.t.Helper()
	size, err := r.files.Size(name)
	r.must(err)
	data, err := disk.Extent{Cache: r.files, Name: name, Length: int(size)}.Bytes()
	r.must(err)
	return data
}

// newIndexedRig has 300 batches, with an index entry for each but the first.
func newIndexedRig(t *testing.T) *rig {
	r := newRig(t)
	for range 300 {
		r.put("a=" + strings.Repeat("v", 4096))
		r.now++
	}
	r.seal()
	r.reopen()
	return r
}

func TestABadIndexIsRebuilt(t *testing.T) {
	for name, harm := range map[string]func(*disk.Cache) error{
		"missing": func(files *disk.Cache) error { return files.Remove(firstIndex) },
		"short":   func(files *disk.Cache) error { return files.Truncate(firstIndex, 100) },
		"zeroed":  func(files *disk.Cache) error { return files.WriteAt(firstIndex, make([]byte, 4096), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newIndexedRig(t)
			want := r.readFile(firstIndex)
			r.must(harm(r.files))
			if h := r.fetch(200); h.Base != 200 {
				t.Errorf("a read at 200 gave %+v", h)
			}
			if got := r.readFile(firstIndex); !bytes.HasPrefix(want, got) ||
				len(got) < len(want)-recentEntries*indexEntryBytes {
				t.Errorf("the index has %d bytes, which are not the start of the %d that it had", len(got), len(want))
			}
		})
	}
}

func TestALackOfDescriptorsHarmsNothing(t *testing.T) {
	r := newIndexedRig(t)
	entries := r.segments[0].IndexEntries
	r.files.Close()
	r.readFile(firstFile) // it stays open, and the index cannot be
	r.fs.openErr = syscall.EMFILE
	if h := r.fetch(200); h.Base != 200 || r.segments[0].changed {
		t.Errorf("a read at 200 gave %+v; the index was rebuilt: %t", h, r.segments[0].changed)
	}
	r.files.Close()
	if _, err := r.Read(Query{Offset: 100, MaxBytes: 100}); !errors.Is(err, syscall.EMFILE) {
		t.Errorf("got error %v", err)
	}
	if _, _, err := Open(r.files, testDir, r.archive, Stored{}, r.now); !errors.Is(err, syscall.EMFILE) {
		t.Errorf("recovery gave error %v", err)
	}
	r.fs.openErr = nil
	if h := r.fetch(299); h.Base != 299 || r.segments[0].IndexEntries != entries {
		t.Errorf("a read at 299 gave %+v, with %d index entries", h, r.segments[0].IndexEntries)
	}
}

func TestDamageThatAReadFindsTakesTheLogOffline(t *testing.T) {
	for name, find := range map[string]func(r *rig, at int64) error{
		"a bad checksum": func(r *rig, at int64) error {
			r.must(r.files.WriteAt(firstFile, []byte{0xff}, at+batch.HeaderBytes))
			return r.Scan(func(*batch.Record) bool { return true })
		},
		"a bad header": func(r *rig, at int64) error {
			r.must(r.files.WriteAt(firstFile, make([]byte, 20), at))
			_, err := r.Read(Query{Offset: 1, MaxBytes: 1000})
			return err
		},
		"a short file": func(r *rig, at int64) error {
			slice, err := r.Read(Query{Offset: 1, MaxBytes: 1000})
			r.must(errors.Join(err, r.files.Truncate(firstFile, at+1)))
			return r.Recheck(slice.Extent)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put("a=1")
			at := r.put("b=1").Position
			found := find(r, at)
			_, refusal := r.tryAppend(r.batchOf(batch.None, "c=1"))
			for _, err := range []error{found, refusal} {
				if damage, ok := errors.AsType[*Damage](err); !ok || damage.File != firstFile || damage.Position != at {
					t.Errorf("got error %v, want damage at byte %d", err, at)
				}
			}
		})
	}
}

// FuzzRecovery opens any bytes as a segment. It must keep a prefix of whole batches, or report damage and keep all.
func FuzzRecovery(f *testing.F) {
	seed := newRig(f)
	seed.put("a=1", "b")
	seed.commit(seed.batchOf(batch.Snappy, "c=1").From(7, 0, 0))
	whole := seed.readFile(firstFile)
	marker, err := batch.NewMarker(kafka.Marker{Producer: 7}, seed.now)
	seed.must(err)
	be.PutUint64(marker.Data, 3)
	f.Add(whole, true, uint8(1), uint8(3))
	f.Add(append(bytes.Clone(whole), marker.Data...), true, uint8(0), uint8(4))
	f.Add(whole[:len(whole)-1], false, uint8(0), uint8(2))
	f.Add(whole[:len(whole)-1], false, uint8(0), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, sealed bool, start, durable uint8) {
		r := newRig(t)
		if sealed {
			data = sealBatches(data)
		}
		r.must(r.files.WriteAt(firstFile, data, 0))
		replay := Replay{Start: kafka.Offset(start), Durable: kafka.Offset(durable)}
		l, _, err := Open(r.files, testDir, r.archive, Stored{Replay: replay}, r.now)
		if err != nil {
			if !errors.As(err, new(*Damage)) || !bytes.Equal(r.readFile(firstFile), data) {
				t.Fatalf("got error %v, or the file changed", err)
			}
			return
		}
		if l.Start != replay.Start || l.End < replay.Durable || l.HighWatermark < l.Start || l.HighWatermark > l.End {
			t.Fatalf("recovered %+v from %+v", l.head.Bounds, replay)
		}
		if len(l.segments) > 0 && !bytes.Equal(r.readFile(firstFile), data[:l.segments[0].Size]) {
			t.Fatal("the file is not the batches that were kept")
		}
	})
}
