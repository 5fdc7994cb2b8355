package datafile

import (
	"bytes"
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// sample is a finished pack with one extent, whose two batches have others' bytes between them.
type sample struct {
	file    []byte
	batches [][]byte
	index   Index
	ref     IndexRef
}

func newSample(t testing.TB) (s sample) {
	fsys := disktest.New()
	f := testutil.Get(fsys.Create("f"))
	w := NewWriter(f, FirstPack.At(0))
	s.index.Base = math.MaxUint32 // the ends wrap
	for i := range kafka.Offset(2) {
		data := testutil.Get(batch.NewBuilder(batch.None).Add(5, nil, []byte("v")).Bytes())
		be.PutUint64(data, uint64(s.index.Base+i))
		s.index.Entries = AppendEntry(s.index.Entries, new(testutil.Get(batch.ParseHeader(data))), data, w.End().Byte())
		s.batches = append(s.batches, data)
		w.Add(data)
		w.Add([]byte("gap"))
	}
	s.ref = w.AddIndex(Owner{7}, s.index)
	testutil.Must(t, w.Finish())
	s.file = make([]byte, testutil.Get(f.Size()))
	testutil.Must(t, readFull(f, s.file, 0))
	return s
}

func readerOf(t testing.TB, file []byte) Reader {
	fsys := disktest.New()
	put(t, fsys, FirstPack, file)
	return Reader{Files: NewFiles(fsys, 1)}
}

// Data directories hold these bytes. A new layout needs a new version, and these must stay readable.
func TestStoredFormats(t *testing.T) {
	s := newSample(t)
	testutil.Equal(t, hex.EncodeToString(s.file[s.ref.Position:]), ""+
		"00000000"+"00000000"+"00000045"+"7d7dddab"+"0000000000000005"+
		"00000001"+"00000048"+"00000045"+"5b4fab0b"+"0000000000000005"+
		"07"+strings.Repeat("00", 27)+"00000000ffffffff"+"00000090"+"7604992e"+"0002"+
		"0100"+"80000001"+"000000c0"+"f340466c"+"9eb23a9f")

	r := readerOf(t, s.file)
	testutil.DeepEqual(t, testutil.Get(r.Directory(FirstPack)), []Listing{{Owner{7}, s.index.Base, s.ref}})
	index := testutil.Get(r.Index(FirstPack, s.ref, s.index.Base))
	testutil.Equal(t, index.End(1), math.MaxUint32+2)
	data := make([]byte, index.Bytes())
	testutil.Equal(t, testutil.Get(r.Batches(FirstPack, index, data)), 2)
	testutil.DeepEqual(t, data, slices.Concat(s.batches...))
}

// readEverything follows a file's directory, and returns the batches that are handed out and the first error.
func readEverything(r Reader) (batches [][]byte, err error) {
	listings, err := r.Directory(FirstPack)
	for _, l := range listings {
		index, err := r.Index(FirstPack, l.Index, l.Base)
		if err != nil {
			return batches, err
		}
		count, size := index.Fit(1 << 20)
		data := make([]byte, size)
		good, err := r.Batches(FirstPack, index.Slice(0, count), data)
		for i := range good {
			batches, data = append(batches, data[:index.Size(i)]), data[index.Size(i):]
		}
		if err != nil {
			return batches, err
		}
	}
	return batches, err
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	s := newSample(t)
	for at := range s.file {
		damaged := bytes.Clone(s.file)
		damaged[at] ^= 1
		_, err := readEverything(readerOf(t, damaged))
		if inGap := bytes.Count(damaged, []byte("gap")) < 2; IsDamage(err) == inGap {
			t.Errorf("byte %d gave the error %v", at, err)
		}
	}
}

// FuzzDataFile gives a file any index and directory under good checksums. No batch but a written one may come of it.
func FuzzDataFile(f *testing.F) {
	s := newSample(f)
	f.Add(s.index.Entries, []byte{}, uint32(0))
	f.Add(slices.Concat(s.index.Entries[EntryBytes:], s.index.Entries), []byte{}, uint32(0))
	f.Add(s.index.Entries, bytes.Repeat([]byte{0xff}, ListingBytes), uint32(1))
	f.Fuzz(func(t *testing.T, entries, listings []byte, shift uint32) {
		entries = entries[:len(entries)-len(entries)%EntryBytes]
		ref := IndexRef{s.ref.Position, envelope.Checksum(entries), uint16(len(entries) / EntryBytes)}
		listing := Listing{Index: ref}
		directory := append(listing.appendTo(nil), listings...)
		footer := sealFooter(FirstPack, s.ref.Position+uint32(len(entries))+shift, directory)
		batches, err := readEverything(readerOf(t, slices.Concat(s.file[:s.ref.Position], entries, directory, footer)))
		if err != nil && !IsDamage(err) {
			t.Errorf("got error %v", err)
		}
		for _, got := range batches {
			if !bytes.Equal(got, s.batches[0]) && !bytes.Equal(got, s.batches[1]) {
				t.Errorf("it handed out %x", got)
			}
		}
	})
}
