package archive

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
	"github.com/partita-log/partita/internal/storage/table"
)

const (
	idHex        = "00000001" + "0000000000000002" + "0000000000000003"
	partitionHex = "70" + "aa000000000000000000000000000000" + "00000007"
	// Two batches of 100 bytes at byte 4 with their index at byte 104, over 5 offsets.
	extentHex = "00" + "8080808010" + "08c801d00114" + "040004" + "0a" + "0a0c0e" + "00" + "00"
)

var (
	sampleID        = metadata.ObjectID{Incarnation: 1, Stamp: 2, Random: 3}
	samplePartition = Partition{kafka.TopicID{0xaa}, 7}
	sampleHead      = Head{log.ArchiveHead{Start: 8, End: 9}, 1, 2, 3, 4, 5}
	samplePack      = Pack{sampleID, 1, 2, 3, 4, 5, 6}
	sampleAbort     = log.Abort{Producer: 1, First: 2, Marker: 3, Stable: 4}
)

func sampleExtent() Extent {
	return testutil.Get(decodeExtent(9, testutil.Get(hex.DecodeString(idHex+extentHex))))
}

// Buckets hold these bytes. A new layout needs a new version, and these must stay readable.
func TestStoredRows(t *testing.T) {
	stored := func(row table.Row, key, value string) table.Row {
		t.Helper()
		testutil.Equal(t, hex.EncodeToString(row.Key)+" "+hex.EncodeToString(row.Value), key+" "+value)
		return row
	}
	row := stored(sampleHead.Row(samplePartition), partitionHex+"00", "00"+"020406080a"+"00"+"1012"+"00"+"0000")
	head := testutil.Get(DecodeHead(row.Value))
	testutil.DeepEqual(t, head.Row(samplePartition), row)

	stored(samplePartition.Abort(6, sampleAbort), partitionHex+"01"+"00000006"+"0000000000000003", "00"+"02040608")

	extent := sampleExtent()
	row = stored(extent.Row(samplePartition, 6), partitionHex+"02"+"00000006"+"0000000000000009", idHex+extentHex)
	testutil.DeepEqual(t, testutil.Get(parseEntry(row.Key, row.Value)), Entry{samplePartition, row, ExtentRow, 6, 9})
	base, end := extent.Offsets()
	from, _ := extent.Span()
	testutil.Equal(t, [4]int64{int64(base), int64(end), from, extent.Bytes()}, [4]int64{4, 9, 4, 100})

	row = stored(samplePack.Row(), "7a"+idHex, "00"+"020406080a0c")
	testutil.Equal(t, testutil.Get(decodePack(row.Key, row.Value)), samplePack)
}

func TestStoredObjects(t *testing.T) {
	testutil.Equal(t, Key(Packs, sampleID), "packs/00000001-0000000000000002-0000000000000003")
	bucket, cluster := objecttest.New(1), kafka.UUID{0xbb}
	root := Root{Cluster: cluster, RestoresTo: time.UnixMilli(5), Image: metadata.Empty()}
	testutil.Must(t, root.Put(t.Context(), bucket, time.UnixMilli(6)))
	testutil.Must(t, Owner{Incarnation: 1, Cluster: cluster}.Claim(t.Context(), bucket))

	clusterHex := "bb" + strings.Repeat("00", 15)
	want := map[string]string{
		"owners/00000001": "0200" + clusterHex,
		"roots/00000000-0000000000000000-0000000000000006": "0100" + clusterHex + "0000000000000005" +
			hex.EncodeToString(root.Image.Snapshot()),
	}
	got := map[string]string{}
	for _, key := range bucket.Keys() {
		data, _ := bucket.Bytes(key)
		got[key] = hex.EncodeToString(data[:len(data)-4]) // without the envelope's checksum
	}
	testutil.DeepEqual(t, got, want)
	testutil.DeepEqual(t, testutil.Get(RootName{Written: 6}.Get(t.Context(), bucket)), &root)
}

// FuzzRows reads any bytes as each kind of row. What is accepted must survive being written again.
func FuzzRows(f *testing.F) {
	extent := sampleExtent()
	for _, row := range []table.Row{
		sampleHead.Row(samplePartition), samplePartition.Abort(6, sampleAbort), extent.Row(samplePartition, 6),
		samplePack.Row(),
	} {
		f.Add(row.Key, row.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		same := func(again, first any, err error) {
			if err != nil || !reflect.DeepEqual(again, first) {
				t.Errorf("%+v became %+v: %v", first, again, err)
			}
		}
		if head, err := DecodeHead(value); err == nil {
			again, err := DecodeHead(head.Row(samplePartition).Value)
			same(again, head, err)
		}
		if pack, err := decodePack(key, value); err == nil {
			again, err := decodePack(key, pack.Row().Value)
			same(again, pack, err)
		}
		entry, err := parseEntry(key, value)
		if err != nil {
			return
		}
		if extent, err := entry.Extent(); err == nil {
			again, err := decodeExtent(entry.Offset, extent.Row(entry.Partition, entry.Generation).Value)
			same(again, extent, err)
		}
	})
}

func FuzzRoot(f *testing.F) {
	f.Add(append(make([]byte, 16+8), metadata.Empty().Snapshot()...))
	f.Add(make([]byte, 16))
	f.Fuzz(func(t *testing.T, body []byte) {
		if root, err := decodeRoot(envelope.Seal(kindRoot, 0, body)); err == nil && root.Image == nil {
			t.Error("a root without metadata was accepted")
		}
	})
}
