package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
)

// state is what the log amounts to as of one entry. It never changes.
type state struct {
	index, term uint64
	image       *metadata.Image
	membership  *membership
	cost        int // of applying the entries since a snapshot was last loaded; see metadata.Delta.Cost
}

// proposalID lets a proposer tell its entry from another node's with the same records.
type proposalID uint64

const proposalIDBytes = 8

func encodeProposal(id proposalID, entry metadata.Entry) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(id)), entry.Encode()...)
}

func decodeProposal(data []byte) (proposalID, metadata.Entry, error) {
	if len(data) < proposalIDBytes {
		return 0, metadata.Entry{}, errors.New("the entry is cut short")
	}
	entry, err := metadata.DecodeEntry(data[proposalIDBytes:])
	return proposalID(binary.BigEndian.Uint64(data)), entry, err
}

// effect is what an entry did to the image. It is zero if the entry did nothing.
type effect struct {
	proposal proposalID
	delta    metadata.Delta
}

// apply returns the state after the next entry.
func (s state) apply(entry *raftpb.Entry) (_ state, e effect, err error) {
	s.index, s.term = entry.GetIndex(), entry.GetTerm()
	switch {
	case entry.GetType() == raftpb.EntryConfChange:
		change := &raftpb.ConfChange{}
		err = proto.Unmarshal(entry.GetData(), change)
		if err == nil {
			s.membership, err = decodeMembership(change.GetContext())
		}
	case entry.GetType() != raftpb.EntryNormal:
		err = fmt.Errorf("a change of members was %w", envelope.ErrUnknown)
	case len(entry.GetData()) > 0: // each new leader commits an empty entry
		e, err = applyProposal(s.image, metadata.Index(s.index), entry.GetData())
		if err == nil {
			s.image = e.delta.After
			s.cost += e.delta.Cost
		}
	}
	if err != nil && !errors.Is(err, metadata.ErrStale) {
		return state{}, effect{}, fmt.Errorf("entry %d: %w", s.index, err)
	}
	return s, e, nil
}

// applyProposal changes nothing, so it also serves to rehearse an entry.
func applyProposal(image *metadata.Image, index metadata.Index, proposal []byte) (effect, error) {
	id, entry, err := decodeProposal(proposal)
	if err != nil {
		return effect{}, err
	}
	delta, err := image.Apply(index, entry)
	if err != nil {
		return effect{}, err
	}
	return effect{id, delta}, nil
}

func (s state) snapshot() *raftpb.Snapshot {
	return &raftpb.Snapshot{
		Data:     append(kbin.AppendBytes(nil, s.membership.encode()), s.image.Snapshot()...),
		Metadata: &raftpb.SnapshotMetadata{Index: &s.index, Term: &s.term, ConfState: s.membership.confState()},
	}
}

func decodeSnapshot(snapshot *raftpb.Snapshot) (s state, err error) {
	s.index, s.term = snapshot.GetMetadata().GetIndex(), snapshot.GetMetadata().GetTerm()
	in := kbin.Reader{Src: snapshot.GetData()}
	s.membership, err = decodeMembership(in.Bytes())
	if err == nil {
		s.image, err = metadata.DecodeSnapshot(in.Src)
	}
	if err != nil {
		return state{}, fmt.Errorf("the snapshot: %w", err)
	}
	return s, nil
}

// membershipOf returns the encoded membership that a snapshot starts with.
func membershipOf(snapshot *raftpb.Snapshot) []byte {
	in := kbin.Reader{Src: snapshot.GetData()}
	return in.Bytes()
}
