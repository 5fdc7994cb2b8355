package store

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

var (
	sampleMark    = journalMark{Salt: 0x0102030405060708, Generation: 4, Sequence: 9}
	sampleRecords = []record{
		{
			Kind: kindAppend, Replica: replicaID(3), TruncationEpoch: 2, Offset: 17, Base: 16, Position: 5,
			Data: []byte("batch"),
		},
		{Kind: kindDurable, Replica: replicaID(3), TruncationEpoch: 2, Offset: 18},
		{Kind: kindTruncate, Replica: replicaID(3), TruncationEpoch: 3, Offset: 17},
		{Kind: kindStart, Replica: replicaID(3), TruncationEpoch: 3, Offset: 16},
		{Kind: kindRemove, Replica: replicaID(3)},
	}
)

func samplePayload() (payload []byte) {
	for _, r := range sampleRecords {
		payload = r.appendTo(payload)
	}
	return payload
}

// writeJournal makes a journal that starts at sampleMark with one commit, and returns that commit's blocks.
func (r *rig) writeJournal(payload []byte) []byte {
	j, err := openJournal(r.fs, sampleMark, 2*blockBytes)
	r.must(err)
	defer j.close()
	r.must(j.commit(append(make([]byte, commitHeaderBytes), payload...)))
	return r.readFile(sampleMark.file())[:j.position]
}

// Data directories hold these bytes. A new layout needs a new version, and these must stay readable.
func TestStoredFormats(t *testing.T) {
	const replica = "01000000000000000000000000000000" + "00000003" + "0000000000000007"
	want := func(name string, got []byte, want string) {
		t.Helper()
		if hex.EncodeToString(got) != want {
			t.Errorf("%s is\n%x, want\n%s", name, got, want)
		}
	}
	const payload = "0100" + replica + "00000002" + "0000000000000011" + "0000000000000010" + "00000005" + "00000005" +
		"6261746368" +
		"0200" + replica + "00000002" + "0000000000000012" +
		"0300" + replica + "00000003" + "0000000000000011" +
		"0400" + replica + "00000003" + "0000000000000010" +
		"0500" + replica + "00000000" + "0000000000000000"
	const mark = "0102030405060708" + "0000000000000004" + "0000000000000009"
	r := newRig(t)
	commit := r.writeJournal(samplePayload())
	used := commitHeaderBytes + len(payload)/2
	want("a commit", commit[:used], "0100"+mark+"0000000000000008"+"000000e7"+"3e33d2fd"+"cd1ff41a"+payload)
	want("its padding", commit[used:], hex.EncodeToString(make([]byte, 4096-used)))

	table, err := r.fs.OpenTable("catalogue.db")
	r.must(err)
	r.must(catalogue{table}.setJournalState(journalState{sampleMark, true}))
	_, err = catalogue{table}.store([]logUpdate{
		{
			id: replicaID(3),
			snapshot: &log.Snapshot{
				Segments: []log.SegmentRecord{{ID: log.SegmentID{Base: 16, TruncationEpoch: 2, Pass: 1}}},
			},
		},
		{id: replicaID(3), replay: &log.Replay{}},
	})
	r.must(err)
	r.must(table.View(func(rows disk.Reader) error {
		want("the journal's entry", rows.Get([]byte("j")), "1000"+mark+"01"+"2c5fc739")
		var keys []byte
		err := rows.Scan([]byte("l"), func(key, _ []byte) error {
			keys = append(keys, key...)
			return nil
		})
		want("a log's keys", keys,
			"6c"+replica+"68"+"6c"+replica+"72"+"6c"+replica+"73"+"0000000000000010"+"00000002"+"00000001")
		return err
	}))
	if dir, file := replicaID(3).dir(), sampleMark.file(); dir != "logs/AQAAAAAAAAAAAAAAAAAAAA-3-7" ||
		file != "journal.0" {
		t.Errorf("got the names %s and %s", dir, file)
	}
}

func TestANewerJournalRecordIsRefused(t *testing.T) {
	for _, start := range [][]byte{{6, 0}, {1, 1}} {
		r := newRig(t)
		r.writeJournal(append(start, samplePayload()[2:]...))
		if err := readJournal(r.fs, sampleMark, func(*record) error { return nil }); !errors.Is(err,
			envelope.ErrUnknown) {
			t.Errorf("a record that starts with %v gave %v", start, err)
		}
	}
}

// FuzzJournal commits any payload, and overwrites any part of the file.
// What is then read must be a prefix of what was written.
func FuzzJournal(f *testing.F) {
	f.Add(samplePayload(), uint16(0), []byte{})
	f.Add(samplePayload(), uint16(35), []byte{0xff})
	f.Add(samplePayload()[:50], uint16(4096), samplePayload())
	f.Fuzz(func(t *testing.T, payload []byte, at uint16, noise []byte) {
		r := newRig(t)
		file := r.writeJournal(payload)
		intact := copy(file[min(int(at), len(file)):], noise) == 0
		r.writeFile(sampleMark.file(), file)
		var read []byte
		err := readJournal(r.fs, sampleMark, func(rec *record) error {
			read = rec.appendTo(read)
			return nil
		})
		if !bytes.HasPrefix(payload, read) || intact && err == nil && len(read) != len(payload) {
			t.Fatalf("wrote %x and read %x, with error %v", payload, read, err)
		}
	})
}
