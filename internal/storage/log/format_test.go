package log

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

var (
	sampleSummary = Summary{
		Bounds: Bounds{Start: 10, HighWatermark: 11, End: 12},
		Size:   1, OldestSize: 2, CleanBytes: 3, DirtyBytes: 4, Oldest: 5, ActiveSince: 6, DirtyAge: 7, DirtySince: 8,
		Horizon: Never, FirstEpoch: 14, LastEpoch: 15, Keyed: true, Damaged: true,
	}
	sampleHead = head{
		Bounds: sampleSummary.Bounds, applied: datafile.ID(1).At(2), truncationEpoch: 9,
		segment:   activeSegment{base: 27, bytes: 28, created: sampleSummary.ActiveSince},
		cleanedTo: 13, abortedTo: 14, sweptTo: 29, unmarkedTo: 26, keyed: true,
		epochs: epochs{{epoch: 15, offset: 16}},
		producers: producers{{
			id: 17, epoch: 18, lastWrite: 19, markerEnd: 23, coordinator: 24, open: true, first: 25,
			count: 1, batches: [rememberedBatches]sentBatch{{base: 20, timestamp: -1, first: 21, lastDelta: 22}},
		}},
	}
	sampleExtent = extent{
		base: 1, end: 3, at: datafile.FirstPack.At(4), maxTimestamp: 5, created: 6, modified: 13, horizon: 8,
		ref: datafile.IndexRef{Position: 9, Sum: 10, Batches: 30}, first: 11, batches: 12, bytes: 14, counted: 14,
		damaged: true,
	}
	sampleAbort = Abort{Producer: 1, First: 2, Marker: 3, Stable: 4}
)

// Data directories hold these bytes. A new layout needs a new version, and these must stay readable.
func TestStoredFormats(t *testing.T) {
	stored := func(name string, got []byte, want string) []byte {
		t.Helper()
		if hex.EncodeToString(got) != want {
			t.Errorf("%s is\n%x, want\n%s", name, got, want)
		}
		return got
	}
	const summaryHex = "141618" + "020608" + "04" + "0a0e10" + "020c" + "00" + "1c1e" + "020002"
	row := stored("a head", encodeHead(sampleSummary, &sampleHead), "00"+summaryHex+
		"8480808020"+"12"+"361a1c3a34"+"38"+"021e20"+"02222426"+"2e300232"+"02"+"28012a2c")
	h, summary, headErr := decodeHead(row)
	peeked, peekErr := PeekSummary(row)
	e := extent{}
	extentErr := e.decode(ExtentRow{Base: 1, Row: stored("an extent", sampleExtent.encode(),
		"00"+"8280808010"+"081c1214"+"3c1618"+"04"+"0a0c0e"+"0210"+"02")})
	abort, abortErr := DecodeAbort(stored("an abort", sampleAbort.Encode(), "00"+"02040608"))
	if err := errors.Join(headErr, peekErr, extentErr, abortErr); err != nil || !reflect.DeepEqual(h, sampleHead) ||
		summary != sampleSummary || peeked != sampleSummary || !reflect.DeepEqual(e, sampleExtent) ||
		abort != sampleAbort {
		t.Errorf("read back %+v, %+v, %+v and %+v, with error %v", h, summary, e, abort, err)
	}
}

var sampleArchiveHead = ArchiveHead{
	Start: 10, End: 30, keyed: true, epochs: sampleHead.epochs, producers: sampleHead.producers,
}

// Buckets and journals hold the first, and data directories the second.
func TestStoredFormatsOfTiering(t *testing.T) {
	const lists = "021e20" + "02222426" + "2e300232" + "02" + "28012a2c"
	row := sampleArchiveHead.Encode()
	testutil.Equal(t, hex.EncodeToString(row), "00"+"143c"+"02"+lists)
	testutil.DeepEqual(t, testutil.Get(DecodeArchiveHead(row)), sampleArchiveHead)

	summary, offloaded := sampleSummary, sampleHead
	summary.Offloaded, offloaded.offloadedTo = true, 11
	row = encodeHead(summary, &offloaded)
	testutil.Equal(t, hex.EncodeToString(row), "00"+"141618"+"020608"+"04"+"0a0e10"+"020c"+"00"+"1c1e"+"020006"+
		"8480808020"+"12"+"361a1c3a34"+"38"+lists+"16")
	h, _, err := decodeHead(row)
	testutil.Must(t, err)
	testutil.DeepEqual(t, h, offloaded)
}

func TestARowOfANewerVersionIsRefused(t *testing.T) {
	newer := func(row []byte) []byte { return append([]byte{rowVersion + 1}, row[1:]...) }
	_, _, headErr := decodeHead(newer(encodeHead(sampleSummary, &sampleHead)))
	_, extentErr := ExtentRow{Row: newer(sampleExtent.encode())}.Use()
	_, abortErr := DecodeAbort(newer(sampleAbort.Encode()))
	for _, err := range []error{headErr, extentErr, abortErr} {
		if !errors.Is(err, errMalformed) {
			t.Errorf("got error %v", err)
		}
	}
}

// FuzzRows reads any bytes as each kind of row. What is accepted must survive being written again.
func FuzzRows(f *testing.F) {
	f.Add(encodeHead(sampleSummary, &sampleHead))
	f.Add(sampleExtent.encode())
	f.Add(sampleAbort.Encode())
	f.Fuzz(func(t *testing.T, row []byte) {
		if h, summary, err := decodeHead(row); err == nil {
			if again, summaryAgain, err := decodeHead(encodeHead(summary, &h)); err != nil ||
				!reflect.DeepEqual(again, h) || summaryAgain != summary {
				t.Errorf("%+v became %+v: %v", h, again, err)
			}
		}
		var e, again extent
		if e.decode(ExtentRow{Base: 5, Row: row}) == nil {
			if err := again.decode(ExtentRow{Base: 5, Row: e.encode()}); err != nil || !reflect.DeepEqual(again, e) {
				t.Errorf("%+v became %+v: %v", e, again, err)
			}
		}
		if abort, err := DecodeAbort(row); err == nil {
			if again, err := DecodeAbort(abort.Encode()); err != nil || again != abort {
				t.Errorf("%+v became %+v: %v", abort, again, err)
			}
		}
	})
}

// FuzzLoad gives a log any row for its extent. It may be refused, but a read returns only batches that were written.
func FuzzLoad(f *testing.F) {
	fill := func(t testing.TB) (*rig, []byte, []byte) {
		r := newRig(t)
		r.put("a=1", "b=1")
		r.put("c=1")
		head, rows := r.store()
		return r, head, rows[0].Row
	}
	_, _, row := fill(f)
	f.Add(row, uint8(0), uint8(2))
	f.Add(sampleExtent.encode(), uint8(1), uint8(0))
	f.Fuzz(func(t *testing.T, row []byte, base, offset uint8) {
		r, head, _ := fill(t)
		loading, err := Load(rigHost{r}, head, []ExtentRow{{kafka.Offset(base), row}})
		if err != nil {
			return
		}
		r.Log, err = loading.Finish(r.now)
		if errors.Is(err, ErrInconsistent) {
			return
		}
		r.must(err)
		slice, _ := r.Read(Query{Offset: kafka.Offset(offset), MaxBytes: 1, AtLeastOne: true})
		if data, err := slice.Bytes(); err == nil && len(data) > 0 {
			r.must(batch.Verify(data))
		}
	})
}
