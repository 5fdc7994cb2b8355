package journal

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

var (
	sampleSalt = Salt{1, 2, 3, 4, 5, 6, 7, 8}
	errStopped = errors.New("stopped")
)

// bystander implements Observer and Waiter.
type bystander struct {
	working atomic.Int32
	reached atomic.Int64
}

func (b *bystander) Working() *atomic.Int32   { return &b.working }
func (b *bystander) Reached(end kafka.Offset) { b.reached.Store(int64(end)) }
func (*bystander) Grew(bool)                  {}
func (*bystander) Failed(error)               {}
func (*bystander) OutOfSpace()                {}

func newSource(t testing.TB) (Source, *disktest.FS) {
	fsys := disktest.New()
	testutil.Must(t, fsys.MkdirAll(datafile.Folder))
	return Source{FS: fsys, Salt: sampleSalt, From: datafile.FirstJournal}, fsys
}

func withJournal(t *testing.T, run func(*testing.T, *Journal, *disktest.FS)) {
	synctest.Test(t, func(t *testing.T) {
		source, fsys := newSource(t)
		j := New(Options{
			FS: fsys, Recent: datafile.NewRecent(1<<20, 1<<18), Salt: sampleSalt, FileBytes: 1 << 30,
			Syncs: new(meter.Histogram), Observer: new(bystander),
		}, testutil.Get(source.Read(nil)))
		defer j.Close()
		defer j.Stop(errStopped, false)
		run(t, j, fsys)
	})
}

func appendOf(value []byte) Record {
	data := testutil.Get(batch.NewBuilder(batch.None).Add(5, nil, value).Bytes())
	return Record{Kind: Append, Flags: Keyed | Rolls, Owner: datafile.Owner{7}, Data: data}
}

var sampleRecords = []Record{
	appendOf([]byte("v")), {Kind: Truncate, Owner: datafile.Owner{7}, Offset: 17},
	{Kind: Start, Owner: datafile.Owner{7}, Offset: 16}, {Kind: Remove, Owner: datafile.Owner{7}},
}

var sampleAdoption = Record{Kind: Adopt, Owner: datafile.Owner{7}, Offset: 18, Data: []byte("head")}

func encodeAll(records ...Record) (data []byte) {
	for i := range records {
		var h head
		h.encode(&records[i])
		data = slices.Concat(data, h.bytes[:h.length], records[i].Data)
	}
	return data
}

// The last commit has nothing to vouch for it, so recovery checks its batches. An adoption has none.
func TestAnAdoptionIsStoredAndRecovered(t *testing.T) {
	withJournal(t, func(t *testing.T, j *Journal, fsys *disktest.FS) {
		testutil.Get(j.Commit(sampleAdoption))
		read, _, err := readBack(Source{FS: fsys, Salt: sampleSalt, From: datafile.FirstJournal})
		testutil.Must(t, err)
		testutil.Equal(t, hex.EncodeToString(read),
			"112ea378"+"0500"+"07"+strings.Repeat("00", 27)+"0000000c"+"0000000000000012"+"68656164")
	})
}

// readBack returns the records of a journal in their stored form.
func readBack(source Source) (data []byte, past *Past, err error) {
	past, err = source.Read(func(r *Record, _ datafile.Position) error {
		data = append(data, encodeAll(*r)...)
		return nil
	})
	return data, past, err
}

// Data directories hold these bytes. A new layout needs a new version, and these must stay readable.
func TestStoredFormats(t *testing.T) {
	withJournal(t, func(t *testing.T, j *Journal, fsys *disktest.FS) {
		testutil.Get(j.Append(&Member{Waiter: new(bystander)}, &sampleRecords[0], true))
		synctest.Wait()
		testutil.Get(j.Commit(sampleRecords[1:]...))
		file := make([]byte, 2*4096)
		testutil.Get(testutil.Get(fsys.Open("data/0000000001.journal")).ReadAt(file, 0))

		const salt, first, second = "0102030405060708", "0000000100000000", "0000000100001000"
		owner := "07" + strings.Repeat("00", 27)
		for page, want := range []string{
			salt + first + first + first + "0000006b" + "00000f69" + "f8aae549" +
				"9c4b13e6" + "0103" + owner + "00000045" + hex.EncodeToString(sampleRecords[0].Data),
			salt + second + second + second + "0000008a" + "00000f4a" + "1b18a4d4" +
				"ce0e84d9" + "0200" + owner + "00000008" + "0000000000000011" +
				"cfb2814a" + "0300" + owner + "00000008" + "0000000000000010" +
				"0f123a37" + "0400" + owner + "00000008" + "0000000000000000",
		} {
			got := hex.EncodeToString(file[page*4096:][:4096])
			if got != want+strings.Repeat("0", 2*4096-len(want)) {
				t.Errorf("commit %d is\n%s, want\n%s, and then zeros", page, strings.TrimRight(got, "0"), want)
			}
		}
		read, _, err := readBack(Source{FS: fsys, Salt: sampleSalt, From: datafile.FirstJournal})
		testutil.Must(t, err)
		testutil.DeepEqual(t, read, encodeAll(sampleRecords...))
	})
}

func TestAFailureWaitsForRecordsThatAreStillBeingCopied(t *testing.T) {
	withJournal(t, func(t *testing.T, j *Journal, _ *disktest.FS) {
		_, open, err := j.reserve(100)
		testutil.Must(t, err)
		number := open.number
		j.mu.Unlock()
		j.Stop(errStopped, true)
		synctest.Wait()
		if open.number != number {
			t.Fatal("the round was put up for reuse under an append, which would panic")
		}
		open.copying.Done()
	})
}

func TestAppendsWaitForASlowDisk(t *testing.T) {
	withJournal(t, func(t *testing.T, j *Journal, fsys *disktest.FS) {
		const size, appends = 1 << 20, maxBacklogBytes>>20 + 4
		slow := make(chan struct{})
		fsys.Intercept(func(op, _ string) error {
			if op == "sync" {
				<-slow
			}
			return nil
		})
		var waiter bystander
		var taken atomic.Int64
		go func() {
			member, record := Member{Waiter: &waiter}, appendOf(make([]byte, size))
			for range appends {
				j.AwaitRoom()
				record.Offset++
				if _, err := j.Append(&member, &record, true); err == nil {
					taken.Add(1)
				}
			}
		}()
		synctest.Wait()
		if taken.Load()*size > maxBacklogBytes || waiter.reached.Load() > 0 {
			t.Errorf("%d batches were taken and %d acknowledged without a sync", taken.Load(), waiter.reached.Load())
		}
		close(slow)
		synctest.Wait()
		testutil.Equal(t, waiter.reached.Load(), appends)
	})
}

// sealRecords mends the checksum of each record that the lengths describe.
func sealRecords(data []byte) []byte {
	data = bytes.Clone(data)
	for rest := data; len(rest) >= recordHeaderBytes; {
		end := recordHeaderBytes + int(be.Uint32(rest[recordHeaderBytes-4:]))
		if end > len(rest) {
			break
		}
		fieldsEnd := end
		if Kind(rest[4]) == Append {
			fieldsEnd = recordHeaderBytes
		}
		sum, _, _ := checksum(Kind(rest[4]), rest[4:fieldsEnd], rest[fieldsEnd:end])
		be.PutUint32(rest, sum)
		rest = rest[end:]
	}
	return data
}

// FuzzJournal commits any records twice, and overwrites any part of the file. Whole commits must be read, or none,
// and the first may be missed only with an error if the second, which vouches for it, is untouched.
func FuzzJournal(f *testing.F) {
	all := encodeAll(sampleRecords...)
	f.Add(all, uint16(0), []byte{}, uint8(0))
	f.Add(all, uint16(35), []byte{0xff}, uint8(3))
	f.Add(all, uint16(148), []byte{0xff}, uint8(3))
	f.Add(encodeAll(sampleAdoption), uint16(0), []byte{}, uint8(0))
	f.Add(all[:50], uint16(300), all, uint8(9))
	f.Fuzz(func(t *testing.T, records []byte, at uint16, noise []byte, padding uint8) {
		records = sealRecords(records)
		source, fsys := newSource(t)
		var file []byte
		for range 2 {
			end := source.From.At(uint32(len(file)))
			h := commitHeader{
				at: end, follows: end, synced: end, records: uint32(len(records)), padding: uint32(padding),
			}
			file = slices.Concat(h.appendTo(file, sampleSalt), records, make([]byte, padding))
		}
		changed := copy(file[min(int(at), len(file)):], noise)
		testutil.Get(testutil.Get(fsys.Create(source.From.Name())).WriteAt(file, 0))

		read, past, err := readBack(source)
		if errors.As(err, new(*Damage)) {
			return
		}
		testutil.Must(t, err)
		commits := int(past.End.Byte()) / (len(file) / 2)
		vouched := changed == 0 || int(at)+changed <= len(file)/2
		if len(read) != commits*len(records) || vouched && commits == 0 ||
			changed == 0 && !bytes.Equal(read, slices.Repeat(records, commits)) {
			t.Fatalf("wrote %x twice, and read %x in %d commits", records, read, commits)
		}
		source.Known = past.DamagedTo
		testutil.Must(t, source.Settle(past))
		again, _, err := readBack(source)
		if err != nil || !bytes.Equal(again, read) {
			t.Fatalf("after it was settled it has %x for %x, with error %v", again, read, err)
		}
	})
}
