package metadata

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/quota"
)

const goldenID = "aa000000000000000000000000000000"

const (
	goldenFoldHex   = "2400" + goldenID + "02 0c 02 04 02 01 010200 02 010e10 02 000112 02 04030a0c 040600080a"
	goldenResizeHex = "2600" + goldenID + "020204 02 0270 0268 0263 0273 04 06 010001 08 0a 0001 000001 02" + goldenID
)

var (
	goldenState = StepState{time.UnixMilli(2), 3, time.Time{}, 4, 5}
	goldenFold  = SetSteps{kafka.TopicID{0xaa}, []Step{{
		6, time.UnixMilli(1), 2, 1, true, Carry{Wanted: true, Hash: partitioner.FNV1a}, []Barrier{{true, 7, 8}},
		[]Gate{{Placed: true, Offset: 9}}, goldenState, []CarryMark{{2, CarryLast, 5, 6}},
	}}}
	goldenResize = SetResize{kafka.TopicID{0xaa}, Resize{
		Count: 1, Shown: 1, Width: 2, NarrowedAt: time.UnixMilli(3), Discard: true,
		Wide: []WideClient{{kafka.Identity{Principal: "p", Host: "h", ClientID: "c", Software: "s"}, 2}},
		Goal: &Goal{
			To: 4, Since: time.UnixMilli(5), Ordered: true, Carry: Carry{Stopped: true},
			Together: []kafka.TopicID{{0xaa}},
		},
	}}
)

// golden pins the stored form of every record. Data directories depend on these bytes: add to them, never change them.
var golden = []struct {
	record Record
	hex    string
}{
	{
		RegisterBroker{
			Node{
				ID: 1, Directory: kafka.UUID{0xaa}, Endpoints: Endpoints{{"L", "h", 9092}}, Rack: "r", Level: 1,
				Epoch: 3, Fenced: true, Impaired: true,
			},
		},
		"1000 02" + goldenID + "02 024c 0268 2384 0272 0001 06 05",
	},
	{
		CreateTopic{
			Topic{
				ID: kafka.TopicID{0xaa}, Name: "t", Settings: map[string]string{"b": "2", "a": "1"},
				Partitions: PartitionsOf(
					Partition{Leader: 1, MinISR: 1, Replicas: []kafka.NodeID{1, 0}, ISR: []kafka.NodeID{1, 0}},
				),
			},
		},
		"1100" + goldenID + "0274 03 02610231 02620232 02 02000002 03 0200 0000 03 0200 01010101",
	},
	{
		SetPartitions{kafka.TopicID{0xaa}, []PartitionChange{{1, cell{
			2, 3, new(pool).placement(Placement{
				Leader: kafka.NoNode, MinISR: 2, Replicas: []kafka.NodeID{1},
				ReplicaSets: ReplicaSets{[]kafka.NodeID{1}, []kafka.NodeID{2}, []kafka.NodeID{3}, []kafka.NodeID{4}},
			}), &assignments{4},
		}.partition()}}},
		"1300" + goldenID + "02 02 01040604 02 0208 01 0202 0204 0206 0208",
	},
	{SetTopicSettings{kafka.TopicID{0xaa}, map[string]string{"a": ""}}, "1400" + goldenID + "02 0261 01"},
	{SetNodeSettings{kafka.NoNode, map[string]string{"a": "1"}}, "1500 01 02 02610231"},
	{ReserveProducerIDs{1000}, "1600 d00f"},
	{DeleteTopic{kafka.TopicID{0xaa}}, "1200" + goldenID},
	{UnregisterBroker{1}, "1700 02"},
	{
		SetUser{"u", []auth.Credential{{Mechanism: 2, Iterations: 4096, Salt: "a", StoredKey: "b", ServerKey: "c"}}},
		"1c00 0275 02 02 8040 0261 0262 0263",
	},
	{SetLoginState{"k", []string{"u"}}, "1d00 026b 02 0275"},
	{AddACL{goldenACL}, "1e00 02 0274 04 04553a75 022a 05 03"},
	{RemoveACL{goldenACL}, "1f00 02 0274 04 04553a75 022a 05 03"},
	{
		SetQuota{
			quota.Entity{User: quota.Part{Scope: quota.Named, Name: "u"}, Client: quota.Part{Scope: quota.Default}},
			quota.Rates{1, 1000},
		}, "2000 02 0275 01 01 02 d00f",
	},
	{RegisterBroker{Node{Directory: kafka.UUID{0xaa}, Unguarded: true}}, "1000 00" + goldenID + "01 01 0000 00 08"},
	{
		SetSteps{kafka.TopicID{0xaa}, []Step{{
			6, time.UnixMilli(1), 1, 2, true, Carry{}, []Barrier{{true, 7, 0}}, []Gate{{true, 0, true}},
			goldenState, nil,
		}}},
		"1800" + goldenID + "02 0c 02 02 04 01 02010e 0201 040600080a",
	},
	{
		UpdateStep{
			kafka.TopicID{0xaa}, 6, goldenState, true, []BarrierChange{{0, Barrier{true, 7, 0}}}, []kafka.Partition{1},
			nil, nil,
		},
		"1900" + goldenID + "0c 040600080a 01 02 00010e 0202",
	},
	{SetGroupSettings{"g", map[string]string{"a": "1"}}, "2700 0267 02 02610231"},
	{
		SetBucket{Bucket{
			Incarnation: 1, Disowned: true, Tables: []Table{{ObjectID{2, 3, 4}, 5}}, Floor: 6, Tidied: 7,
			Rounds: []Round{{8, 9, time.UnixMilli(10)}}, Doubts: []Doubt{{11, kafka.TopicID{0xaa}, 12}},
			RestoresTo: time.UnixMilli(13), Restored: Restored{14, time.UnixMilli(15)},
		}},
		"3100 01 01 02 02060000000000000004 0a 0c0e 02 101214 02 16" + goldenID + "18 1a 1c1e",
	},
	{SetTiered{kafka.TopicID{0xaa}}, "3200" + goldenID},
	{
		SetDeletedTopic{DeletedTopic{kafka.TopicID{0xaa}, "t", time.UnixMilli(1), time.UnixMilli(2), []byte{3}}},
		"3300" + goldenID + "0274 0204 0203",
	},
	{goldenFold, goldenFoldHex},
	{
		UpdateStep{
			kafka.TopicID{0xaa}, 6, goldenState, false, []BarrierChange{{1, Barrier{true, 7, 8}}}, []kafka.Partition{2},
			[]GatePlacement{{3, 9}}, []CarryChange{{1, CarryMark{2, CarryLast, 5, 6}}},
		},
		"2500" + goldenID + "0c 040600080a 00 02 02010e10 0204 02 0612 02 02 04030a0c",
	},
	{goldenResize, goldenResizeHex},
	{
		SetResize{kafka.TopicID{0xaa}, Resize{Count: 1, Shown: 2, Width: 4, Finish: true}},
		"2600" + goldenID + "020408 01 00 000100",
	},
	{SetLoss{LostDirectory, Loss{Events: 1, Last: time.UnixMilli(1000)}}, "2100 02 02 d00f"},
	{
		CreateTopic{Topic{
			ID: kafka.TopicID{0xaa}, Name: "t",
			Partitions: PartitionsOf(NewPartition(1), NewPartition(2), NewPartition(1), NewPartition(1)),
		}}.For(SecondLevel),
		"2300" + goldenID + "0274 01 05 00 02000002 020200 0202 01010101 00 04000002 020400 0204 01010101 02 01",
	},
	{
		ReplacePlacements{nil, true, []Replacement{{NewPartition(1).Placement(), Placement{
			Leader: kafka.NoNode, MinISR: 1, Replicas: []kafka.NodeID{1},
			ReplicaSets: ReplicaSets{ELR: []kafka.NodeID{1}},
		}, true}}},
		"2200 01 01 02 0202 0202 0202 01010101 0102 0202 01 0202 010101 01",
	},
	{ReplacePlacements{Topics: []kafka.TopicID{{0xaa}}}, "2200 02" + goldenID + "00 01"},
}

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	raw, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestGoldenEntries(t *testing.T) {
	for _, g := range golden {
		entry, want := Entry{Basis: 7, Records: []Record{g.record}}, envelope.Seal(1, 0, unhex(t, "0e"+g.hex))
		if got := entry.Encode(); !bytes.Equal(got, want) {
			t.Errorf("%T is encoded as\n%x, want\n%x", g.record, got, want)
		}
		got, err := DecodeEntry(want)
		clear(want) // the entry must not point into it
		if err != nil || !reflect.DeepEqual(got, entry) {
			t.Errorf("decoded %+v, %v; want %+v", got, err, entry)
		}
	}
}

func TestGoldenSnapshot(t *testing.T) {
	image := step(t, Empty(), golden[0].record, golden[1].record, golden[4].record, golden[5].record).After
	assignedAtOne := strings.Replace(golden[1].hex, "03 0200 0000", "03 0202 0002", 1)
	want := envelope.Seal(2, 0, unhex(t, "02"+golden[0].hex+golden[4].hex+assignedAtOne+golden[5].hex))
	if got := image.Snapshot(); !bytes.Equal(got, want) {
		t.Errorf("the snapshot is\n%x, want\n%x", got, want)
	}
	if decoded, err := DecodeSnapshot(want); err != nil || !reflect.DeepEqual(decoded, image) {
		t.Errorf("decoded %+v, %v; want %+v", decoded, err, image)
	}
}

func TestGoldenSnapshotOfAFoldedTopic(t *testing.T) {
	topic := Topic{ID: kafka.TopicID{0xaa}, Name: "t", Partitions: PartitionsOf(NewPartition(1), NewPartition(1))}
	upgraded := RegisterBroker{Node{Level: SecondLevel}}
	image := step(t, Empty(), upgraded, CreateTopic{topic}, goldenFold, goldenResize).After
	node := "1000 00" + strings.Repeat("00", 16) + "01 01 0002 02 00"
	packed := "2300" + goldenID + "0274 01 03 00 02000002 020202 0202 01010101 01"
	want := envelope.Seal(2, 0, unhex(t, "02"+node+packed+goldenFoldHex+goldenResizeHex+"1600 00"))
	if got := image.Snapshot(); !bytes.Equal(got, want) {
		t.Errorf("the snapshot is\n%x, want\n%x", got, want)
	}
	if decoded, err := DecodeSnapshot(want); err != nil || !reflect.DeepEqual(decoded, image) {
		t.Errorf("decoded %+v, %v; want %+v", decoded, err, image)
	}
}

func TestLossesSurviveASnapshot(t *testing.T) {
	image := Empty()
	for second := range int64(2) {
		image = step(t, image, image.CountLoss(UncleanElection, time.Unix(second, 0))).After
	}
	decoded, err := DecodeSnapshot(image.Snapshot())
	if want := [LossCauses]Loss{UncleanElection: {2, time.UnixMilli(1000)}}; err != nil || decoded.Losses() != want {
		t.Errorf("got %v, %v; want %v", decoded.Losses(), err, want)
	}
}

func TestTextLongerThanAProtocolString(t *testing.T) {
	long := strings.Repeat("x", 40_000)
	got := step(t, Empty(), SetNodeSettings{1, map[string]string{"k": long}}).After.NodeSettings(1)["k"]
	if got != long {
		t.Errorf("%d bytes came back as %d", len(long), len(got))
	}
}

func TestUnreadableEntries(t *testing.T) {
	damaged := Entry{}.Encode()
	damaged[2] ^= 1
	for name, c := range map[string]struct {
		sealed []byte
		want   error
	}{
		"flipped bit":      {damaged, envelope.ErrDamaged},
		"a snapshot":       {Empty().Snapshot(), envelope.ErrUnknown},
		"newer entry":      {envelope.Seal(kindEntry, 1, []byte{0}), envelope.ErrUnknown},
		"newer kind":       {envelope.Seal(kindEntry, 0, unhex(t, "00 7f00")), envelope.ErrUnknown},
		"newer version":    {envelope.Seal(kindEntry, 0, unhex(t, "00 1601 00")), envelope.ErrUnknown},
		"repeats nothing":  {envelope.Seal(kindEntry, 0, unhex(t, "00 2300"+goldenID+"0274 01 02 01")), errMalformed},
		"no basis":         {envelope.Seal(kindEntry, 0, nil), errMalformed},
		"impossible count": {envelope.Seal(kindEntry, 0, unhex(t, "00 1300"+goldenID+"ffffffff07")), errMalformed},
	} {
		if _, err := DecodeEntry(c.sealed); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	for _, g := range golden {
		body := unhex(t, "00"+g.hex)
		for end := 2; end < len(body); end++ {
			if _, err := DecodeEntry(envelope.Seal(kindEntry, 0, body[:end])); !errors.Is(err, errMalformed) {
				t.Errorf("%T cut to %d bytes: got %v, want %v", g.record, end, err, errMalformed)
			}
		}
	}
}

// addSeeds adds bodies: the targets seal them, since no mutation would get past the checksum.
func addSeeds(f *testing.F) {
	all := []byte{0}
	for _, g := range golden {
		all = append(all, unhex(f, g.hex)...)
		f.Add(unhex(f, "00"+g.hex))
		f.Add(slices.Clone(all))
	}
	// Records that apply together, at the level of packed snapshots.
	all = appendRecord([]byte{0}, RegisterBroker{Node{Level: SecondLevel}})
	for _, g := range golden[len(golden)-3:] {
		all = append(all, unhex(f, g.hex)...)
	}
	f.Add(all)
}

func FuzzDecodeEntry(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		entry, err := DecodeEntry(envelope.Seal(kindEntry, firstVersion, body))
		if err != nil {
			return
		}
		again, err := DecodeEntry(entry.Encode())
		if err != nil || !bytes.Equal(again.Encode(), entry.Encode()) {
			t.Fatalf("%+v came back as %+v, %v", entry, again, err)
		}
		if delta, err := Empty().Apply(1, entry); err == nil {
			wantStableSnapshot(t, delta.After)
		}
	})
}

func FuzzDecodeSnapshot(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		if image, err := DecodeSnapshot(envelope.Seal(kindSnapshot, firstVersion, body)); err == nil {
			wantStableSnapshot(t, image)
		}
	})
}

func wantStableSnapshot(t *testing.T, image *Image) {
	t.Helper()
	wantTrueCounts(t, image)
	again, err := DecodeSnapshot(image.Snapshot())
	if err != nil || !bytes.Equal(again.Snapshot(), image.Snapshot()) ||
		again.PartitionCount() != image.PartitionCount() {
		t.Fatalf("the snapshot %x does not survive decoding: %v", image.Snapshot(), err)
	}
}
