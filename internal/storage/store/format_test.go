package store

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/table"
)

var (
	sampleFile = fileInfo{
		ID: 1, Finished: true, Level: 2, Class: 3, Owners: 4, Batches: 5, Size: 6, Payload: 7, Live: 8, DeadSince: 9,
	}
	sampleManifest = manifestContent{
		state: manifestState{
			Salt: journal.Salt{1, 2, 3, 4, 5, 6, 7, 8}, ReplayFrom: 2, Synced: datafile.ID(3).At(4),
			NextPack: datafile.FirstPack, FileSum: 1, Scrub: scrubPlace{Began: 5, Next: 6},
		},
		tables: []table.Info{{ID: 1, Bytes: 2}},
		files:  map[datafile.ID]*fileInfo{1: &sampleFile},
	}
)

func newSampleManifest(t testing.TB) *manifest {
	m := testutil.Get(openManifest(disktest.New()))
	testutil.Must(t, m.update(manifestUpdate{
		state: &sampleManifest.state, tables: &sampleManifest.tables, put: []fileInfo{sampleFile},
	}))
	return m
}

// Data directories hold these bytes. A new layout needs a new version, and these must stay readable.
func TestStoredFormats(t *testing.T) {
	m, got := newSampleManifest(t), map[string]string{}
	testutil.Must(t, m.db.View(func(r disk.Reader) error {
		return r.Scan(nil, func(key, record []byte) error {
			got[string(key)] = hex.EncodeToString(record)
			return nil
		})
	}))
	testutil.DeepEqual(t, got, map[string]string{
		"s": "0100" + "0102030405060708" + "00000002" + "0000000300000004" + "80000001" + "0000000000000001" +
			"0000000000000005" + "00000006" + "32efb289",
		"t": "0200" + "00000001" + "0000000000000002" + "cb603bc2",
		"f\x00\x00\x00\x01": "0300" + "00000001" + "010203" + "00000004" + "00000005" + "0000000000000006" +
			"0000000000000007" + "0000000000000008" + "0000000000000009" + "70b3b187",
	})
	testutil.DeepEqual(t, testutil.Get(m.read()), &sampleManifest)

	const replica = "01000000000000000000000000000000" + "00000003" + "0000000000000007"
	id := replicaID(3)
	keys := appendKey(appendKey(appendHeadKey(nil, headRow, id), extentRow, id, 16), abortRow, id, 17)
	testutil.Equal(t, hex.EncodeToString(keys),
		"68"+replica+"78"+replica+"0000000000000010"+"61"+replica+"0000000000000011")
	testutil.Equal(t, replicaOfKey(keys), id)
}

// FuzzManifest puts any record, with a good checksum, into a manifest. That may be refused, but must not hide a file.
func FuzzManifest(f *testing.F) {
	for key, record := range map[string][]byte{
		"s": sealFixed(kindState, sampleManifest.state), "t": sealFixed(kindTables, sampleManifest.tables),
		string(fileKey(1)): sealFixed(kindFile, sampleFile), string(fileKey(2)): sealFixed(kindFile, sampleFile),
	} {
		kind, _, body, _ := envelope.Open(record)
		f.Add([]byte(key), uint8(kind), body)
	}
	f.Fuzz(func(t *testing.T, key []byte, kind uint8, body []byte) {
		m := newSampleManifest(t)
		testutil.Must(t, m.db.Update(func(w disk.Writer) error {
			return w.Put(key, envelope.Seal(envelope.Kind(kind), 0, body))
		}))
		switch content, err := m.read(); {
		case err != nil && !errors.As(err, new(badRows)):
			t.Errorf("got error %v", err)
		case err != nil:
		case content.files[1] == nil, string(key) != "t" && !reflect.DeepEqual(content.tables, sampleManifest.tables):
			t.Errorf("the manifest became %+v", content)
		}
	})
}
