package quorum

import (
	"slices"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/envelope"
	"github.com/partita-log/partita/internal/peer"
)

func sampleRoster() *roster {
	return &roster{[]Member{{Node: 0, Address: "a:1", Voter: true, raftID: 7}, {Node: 2, raftID: 9, leaving: true}}, []formerMember{{8, peer.Replaced}}}
}

func FuzzDecodeRoster(f *testing.F) {
	_, _, body, _ := envelope.Open(sampleRoster().encode())
	f.Add(body)
	f.Add(body[:9])
	f.Add([]byte{0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := decodeRoster(envelope.Seal(kindRoster, recordVersion, body))
		if err != nil {
			return
		}
		if again, err := decodeRoster(r.encode()); err != nil || !slices.Equal(again.members, r.members) || !slices.Equal(again.former, r.former) {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
	})
}

func FuzzDecodeMessage(f *testing.F) {
	one := uint64(1)
	for _, m := range []*raftpb.Message{
		{Type: raftpb.MsgApp.Enum(), Term: &one, Entries: []*raftpb.Entry{{Index: &one}}},
		{Type: raftpb.MsgSnap.Enum(), Term: &one, Snapshot: firstState(sampleRoster()).snapshot()},
		{Type: raftpb.MsgSnap.Enum(), Term: &one},
		{Type: raftpb.MsgHeartbeatResp.Enum(), Term: &one, Context: []byte{1}},
		{Type: raftpb.MsgReadIndex.Enum()},
	} {
		f.Add(message{kind: kindRaft, raft: m}.encode())
	}
	f.Add([]byte{})
	f.Add([]byte{byte(kindProposal), 1})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		_, _ = decodeStatus(encoded) // must not panic either
		m, err := decodeMessage(encoded)
		if err != nil {
			return
		}
		if again, err := decodeMessage(m.encode()); err != nil || again.kind != m.kind || again.raft.GetType() != m.raft.GetType() {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
