package quorum

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

func sampleMembership() *membership {
	return &membership{
		[]Member{{Node: 0, Address: "a:1", Voter: true, raftID: 7}, {Node: 2, raftID: 9, leaving: true}},
		[]formerMember{{8, peer.Replaced}},
	}
}

func FuzzDecodeMembership(f *testing.F) {
	_, _, body, _ := envelope.Open(sampleMembership().encode())
	f.Add(body)
	f.Add(body[:9])
	f.Add([]byte{0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := decodeMembership(envelope.Seal(kindMembership, recordVersion, body))
		if err != nil {
			return
		}
		if again, err := decodeMembership(r.encode()); err != nil || !slices.Equal(again.members, r.members) ||
			!slices.Equal(again.former, r.former) {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
	})
}

func FuzzDecodeMessage(f *testing.F) {
	one := uint64(1)
	for _, m := range []*raftpb.Message{
		{Type: raftpb.MsgApp.Enum(), Term: &one, Entries: []*raftpb.Entry{{Index: &one}}},
		{Type: raftpb.MsgSnap.Enum(), Term: &one, Snapshot: firstState(sampleMembership()).snapshot()},
		{Type: raftpb.MsgSnap.Enum(), Term: &one},
		{Type: raftpb.MsgHeartbeatResp.Enum(), Term: &one, Context: []byte{1}},
		{Type: raftpb.MsgReadIndex.Enum()},
	} {
		f.Add(message{kind: kindRaft, raft: m}.encode())
	}
	f.Add([]byte{})
	f.Add(append(kbin.AppendBytes(make([]byte, 20), sampleMembership().encode()), make([]byte, 48)...)) // a status
	f.Add([]byte{byte(kindProposal), 1})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		_, _ = decodeStatus(encoded) // must not panic either
		m, err := decodeMessage(encoded)
		if err != nil {
			return
		}
		if again, err := decodeMessage(m.encode()); err != nil || again.kind != m.kind ||
			again.raft.GetType() != m.raft.GetType() {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

// FuzzStoredState opens a table whose records have any bodies under good checksums.
// A log that opens has what it says is committed, and replays to a state that can be stored again.
func FuzzStoredState(f *testing.F) {
	one, two := uint64(1), uint64(2)
	marshal := func(m proto.Message) []byte {
		body, _ := proto.Marshal(m) // Raft's messages have no field that can fail
		return body
	}
	member := kbin.AppendCompactString(kbin.AppendInt64(kbin.AppendUuid(kbin.AppendInt64(nil, 7), kafka.UUID{1}), 0),
		"")
	for _, entry := range []*raftpb.Entry{
		{
			Index: &two, Term: &one,
			Data: encodeProposal(1, metadata.Entry{Records: []metadata.Record{metadata.ReserveProducerIDs{}}}),
		},
		{
			Index: &two, Term: &one, Type: raftpb.EntryConfChange.Enum(),
			Data: marshal(&raftpb.ConfChange{Context: sampleMembership().encode()}),
		},
	} {
		f.Add(member, marshal(&raftpb.HardState{Term: &one, Commit: &two}),
			marshal(firstState(sampleMembership()).snapshot()), marshal(entry))
	}
	f.Fuzz(func(t *testing.T, member, hardState, snapshot, entry []byte) {
		fs := founded(t)
		table, err := fs.OpenTable(tableName)
		if err == nil {
			err = table.Update(func(w disk.Writer) error {
				put := func(s slot, body []byte) error {
					return w.Put(s.key, envelope.Seal(s.kind, recordVersion, body))
				}
				return errors.Join(put(slot{key: directoryKey, kind: kindDirectory}, member),
					put(hardStateSlot, hardState), put(snapshotSlot, snapshot), put(entrySlot(2), entry))
			})
		}
		if err != nil {
			t.Fatal(err)
		}
		l, err := openLog(testOptions(fs))
		if err != nil || l.directory.cluster.IsZero() {
			return
		}
		s, err := l.replay(l.hardState.GetCommit())
		if err != nil {
			return
		}
		if again, err := decodeSnapshot(s.snapshot()); err != nil || again.index != l.hardState.GetCommit() ||
			!bytes.Equal(again.snapshot().GetData(), s.snapshot().GetData()) {
			t.Errorf("%+v came back as %+v, %v", s, again, err)
		}
	})
}
