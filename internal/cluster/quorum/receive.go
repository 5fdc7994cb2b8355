package quorum

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/partita-log/partita/internal/cluster/peer"
)

// messageKind is the first byte of a message to the Raft service. A new layout takes a new kind.
type messageKind uint8

const (
	kindPing messageKind = iota + 1
	kindRaft
	kindProposal
	kindClaim   // milliseconds since the sender began to claim (4)
	kindRelease // the end of its claim
)

type message struct {
	kind     messageKind
	raft     *raftpb.Message
	proposal []byte
	waited   time.Duration // of a claim
}

func (m message) encode() []byte {
	if m.kind == kindClaim {
		return binary.BigEndian.AppendUint32([]byte{byte(m.kind)}, uint32(m.waited.Milliseconds()))
	}
	// Raft's messages have no field that can fail.
	encoded, _ := proto.MarshalOptions{}.MarshalAppend([]byte{byte(m.kind)}, m.raft)
	return append(encoded, m.proposal...)
}

var errMalformed = errors.New("the message is malformed")

// decodeMessage returns just the kind of a message that this release does not know.
func decodeMessage(encoded []byte) (message, error) {
	if len(encoded) == 0 {
		return message{}, errMalformed
	}
	m := message{kind: messageKind(encoded[0])}
	switch m.kind {
	case kindRaft:
		m.raft = &raftpb.Message{}
		if proto.Unmarshal(encoded[1:], m.raft) != nil || !wellFormed(m.raft) {
			return message{}, errMalformed
		}
	case kindProposal:
		m.proposal = bytes.Clone(encoded[1:])
	case kindClaim:
		if len(encoded) != 1+4 {
			return message{}, errMalformed
		}
		m.waited = time.Duration(binary.BigEndian.Uint32(encoded[1:])) * time.Millisecond
	default:
	}
	return m, nil
}

// wellFormed admits the messages that one member sends another, in the shapes that Raft takes for granted.
func wellFormed(m *raftpb.Message) bool {
	if m.GetType() == raftpb.MsgReadIndex {
		return m.GetTerm() == 0 && len(m.GetEntries()) == 1
	}
	if m.GetTerm() == 0 {
		return false
	}
	switch m.GetType() {
	case raftpb.MsgApp:
		for i, entry := range m.GetEntries() {
			if entry.GetIndex() != m.GetIndex()+uint64(i)+1 || entry.GetIndex() == 0 || entry.GetTerm() > m.GetTerm() {
				return false
			}
		}
		return true
	case raftpb.MsgSnap:
		s, err := decodeMembership(membershipOf(m.GetSnapshot()))
		return err == nil &&
			s.confState().Equivalent(raftpb.EnsureConfState(m.GetSnapshot().GetMetadata().GetConfState())) == nil
	case raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp:
		return len(m.GetContext()) == 0 || len(m.GetContext()) == 8
	case raftpb.MsgAppResp, raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp,
		raftpb.MsgTimeoutNow, raftpb.MsgReadIndexResp:
		return true
	default:
		return false
	}
}

// receive serves one connection to the Raft service.
func (q *Quorum) receive(ctx context.Context, conn *peer.Conn) {
	from := conn.Identity()
	for validRaftID(from.RaftID) && from.RaftID != q.options.RaftID {
		encoded, err := conn.ReceiveWithin(10 * MaxWait)
		if err != nil {
			return
		}
		m, err := decodeMessage(encoded)
		if err != nil {
			q.options.Logger.Warn("hung up on a member", "member", from.Node, "error", err)
			return
		}
		if q.post(ctx, func(d *driver) { d.deliver(from, m) }) != nil {
			return
		}
		if (m.kind == kindPing || m.raft.GetType() == raftpb.MsgSnap) &&
			conn.Send(message{kind: kindPing}.encode()) != nil {
			return
		}
	}
}

func (d *driver) deliver(from peer.Identity, m message) {
	c := d.contact(from.RaftID, from.Node)
	if c == nil {
		return
	}
	c.address = from.Address
	c.heard = time.Now()
	c.gone = false
	switch {
	case m.kind == kindProposal:
		d.takeForwarded(from.RaftID, m.proposal)
	case m.kind == kindClaim && d.leading():
		d.leaderState.turns.claim(c.heard, from.RaftID, m.waited)
	case m.kind == kindRelease:
		d.leaderState.turns.release(from.RaftID)
	case m.kind == kindRaft && m.raft.GetTo() == d.options.RaftID && d.usable(from, m.raft):
		d.step(m.raft)
	}
}

func (d *driver) usable(from peer.Identity, m *raftpb.Message) bool {
	if m.GetFrom() != from.RaftID && m.GetType() != raftpb.MsgReadIndex { // a former leader passes that one on
		return false
	}
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		// The leader names no entry here that this node has not reported as stored.
		if last := d.log.lastIndex(); m.GetCommit() > last && m.GetTerm() >= d.leaderAndTerm().term {
			d.fault = expulsion(fmt.Sprintf("this node's data directory has lost metadata that it once confirmed (it "+
				"ends at entry %d, not %d), as an old copy would have", last, m.GetCommit()), 0)
		}
		return d.fault == nil
	case raftpb.MsgApp, raftpb.MsgSnap, raftpb.MsgVote, raftpb.MsgPreVote, raftpb.MsgTimeoutNow:
		return !d.stalled() // each would add to the writes that wait
	default:
		return true
	}
}
