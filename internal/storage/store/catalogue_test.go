package store

import (
	"bytes"
	"errors"
	"testing"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
)

// FuzzCatalogue adds any row, with a good checksum, to a catalogue. Reading may
// fail, but the row must not hide a log or change another's entry.
func FuzzCatalogue(f *testing.F) {
	known, replay := replicaID(3), &log.Replay{Start: 1, Durable: 2}
	replayKind, _, replayBody, _ := envelope.Open(replay.Encode())
	f.Add(journalKey, uint8(kindJournalState), make([]byte, 25))
	f.Add(logKey(replicaID(4), tagReplay), uint8(replayKind), replayBody)
	f.Add(logKey(replicaID(4), tagHead), uint8(1), make([]byte, 19))
	f.Add(log.SegmentID{Base: 16}.AppendTo(logKey(replicaID(2), tagSegment)), uint8(2), make([]byte, 9))
	f.Add(logKey(known, tagSegment), uint8(2), []byte{})
	f.Fuzz(func(t *testing.T, key []byte, kind uint8, body []byte) {
		table, err := disktest.New().OpenTable(catalogueFile)
		if err == nil {
			err = table.Update(func(w disk.Writer) error {
				return errors.Join(w.Put(key, envelope.Seal(envelope.Kind(kind), 0, body)),
					logUpdate{id: known, replay: replay}.write(w))
			})
		}
		if err != nil {
			t.Fatal(err)
		}
		c := catalogue{table}
		if _, found, _ := c.journalState(); found != bytes.Equal(key, journalKey) {
			t.Errorf("the journal's entry was found: %t", found)
		}
		listed := false
		err = c.eachLog(func(id ReplicaID, _ log.Summary) {
			listed = listed || id == known
			stored, replayed, err := c.load(id)
			if id == known && !bytes.HasPrefix(key, logKey(known)) &&
				(err != nil || !replayed || stored.Replay.Durable != replay.Durable) {
				t.Errorf("the log became %+v, %v", stored, err)
			}
		})
		if err == nil && !listed {
			t.Error("the log is hidden")
		}
	})
}
