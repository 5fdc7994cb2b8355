package log

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"

	"github.com/partita-log/partita/internal/base/envelope"
)

var (
	sampleSummary = Summary{
		Size: 1, OldestSize: 2, CleanBytes: 3, DirtyBytes: 4, Oldest: 5, ActiveSince: 6, DirtyAge: 7, DirtySince: 8,
		Horizon: Never,
	}
	sampleHead = head{
		truncationEpoch: 9, Bounds: Bounds{Start: 10, HighWatermark: 11, End: 12}, cleanedTo: 13, abortedTo: 14,
		unmarkedTo: 26,
		keyed:      true,
		epochs:     epochs{{epoch: 15, offset: 16}},
		producers: producers{{
			id: 17, epoch: 18, lastWrite: 19, markerEnd: 23, coordinator: 24, open: true, first: 25,
			count: 1, batches: [rememberedBatches]sentBatch{{base: 20, timestamp: -1, first: 21, lastDelta: 22}},
		}},
	}
	sampleSegment = segmentInfo{
		End: 1, Size: 2, IndexEntries: 3, IndexedTo: 4, MaxTimestamp: 5, Created: 6, Modified: 7, Horizon: 8,
		HasEmpty: true,
	}
	sampleReplay = Replay{Start: 1, Durable: 2, Truncations: []Truncation{{Epoch: 3, End: 300}}}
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
	h, summary, headErr := decodeHead(stored("a head", encodeHead(sampleSummary, &sampleHead),
		"0100"+"12"+"020406080a0c0e10feffffffffffffffff01"+"1416181a1c34"+"02"+"021e20"+"02222426"+"2e300232"+"02"+
			"28012a2c"+"42efc31d"))
	info, segmentErr := decodeSegment(SegmentRecord{
		Record: stored("a segment", encodeSegment(&sampleSegment), "0200"+"020406080a0c0e1002"+"578f3ca1"),
	})
	replay, replayErr := DecodeReplay(stored("a replay", sampleReplay.Encode(), "0300"+"0204"+"0206d804"+"63ec67dd"))
	if err := errors.Join(headErr, segmentErr, replayErr); err != nil ||
		!reflect.DeepEqual(h, sampleHead) || summary != sampleSummary || info != sampleSegment ||
		!reflect.DeepEqual(replay, sampleReplay) {
		t.Errorf("read back %+v, %+v, %+v and %+v, with error %v", h, summary, info, replay, err)
	}
	abort := Abort{Producer: 1, First: 2, Marker: 3, Stable: 4}
	if got, err := DecodeAbort(stored("an abort", abort.Encode(), "0400"+"02040608"+"2770c59b")); err != nil ||
		got != abort {
		t.Errorf("read back %+v, with error %v", got, err)
	}
	stored("an index entry", indexEntry{Offset: 1, Position: 2, MaxBefore: 3}.appendTo(nil),
		"0000000000000001"+"00000002"+"0000000000000003"+"72d647ce")
}

func TestSegmentNames(t *testing.T) {
	for name, want := range map[string]SegmentID{
		"00000000000000000005.log": {Base: 5}, "00000000000000000005.g2.log": {5, 2, 0},
		"00000000000000000005.c3.log": {5, 0, 3}, "00000000000000000005.g2.c3.idx": {5, 2, 3},
	} {
		if got, ok := parseSegmentName(name); !ok || got != want ||
			want.File("d") != "d/"+name && want.indexFile("d") != "d/"+name {
			t.Errorf("%s names %+v, want %+v", name, got, want)
		}
	}
	for _, name := range []string{
		"5.log", "00000000000000000005.log.bak", "00000000000000000005.g0.log", "99999999999999999999.log",
		"00000000000000000005.g4294967297.log",
	} {
		if _, ok := parseSegmentName(name); ok {
			t.Errorf("%s passes for a segment, and would be deleted as a stray", name)
		}
	}
}

// FuzzCatalogueRecords reads any body under a good checksum. What is accepted must survive being written again.
func FuzzCatalogueRecords(f *testing.F) {
	for _, record := range [][]byte{
		encodeHead(sampleSummary, &sampleHead), encodeSegment(&sampleSegment), sampleReplay.Encode(),
		(&Abort{Producer: 1, Marker: 2}).Encode(),
	} {
		_, _, body, _ := envelope.Open(record)
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if h, summary, err := decodeHead(envelope.Seal(kindHead, 0, body)); err == nil {
			if again, summaryAgain, err := decodeHead(encodeHead(summary, &h)); err != nil ||
				!reflect.DeepEqual(again, h) || summaryAgain != summary {
				t.Errorf("%+v became %+v: %v", h, again, err)
			}
		}
		if info, err := decodeSegment(SegmentRecord{Record: envelope.Seal(kindSegment, 0, body)}); err == nil {
			if again, err := decodeSegment(SegmentRecord{Record: encodeSegment(&info)}); err != nil || again != info {
				t.Errorf("%+v became %+v: %v", info, again, err)
			}
		}
		if abort, err := DecodeAbort(envelope.Seal(kindAbort, 0, body)); err == nil {
			if again, err := DecodeAbort(abort.Encode()); err != nil || again != abort {
				t.Errorf("%+v became %+v: %v", abort, again, err)
			}
		}
		if replay, err := DecodeReplay(envelope.Seal(kindReplay, 0, body)); err == nil {
			if again, err := DecodeReplay(replay.Encode()); err != nil || !reflect.DeepEqual(again, replay) {
				t.Errorf("%+v became %+v: %v", replay, again, err)
			}
		}
	})
}
