package quorum

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	maxVoters = 5
	// MaxMembers is the most nodes that a cluster may have.
	MaxMembers = 128
	// maxFormer is how many former members are remembered, so that they can be told if they return.
	maxFormer = 1024
)

// Member is one node of the cluster.
type Member struct {
	Node    kafka.NodeID
	Address string // of its cluster port; empty if it has never had one
	Voter   bool

	raftID  uint64
	leaving bool // it is to be removed as soon as the others can spare it
}

type formerMember struct {
	raftID uint64
	reason peer.Reason
}

// membership never changes. An entry that changes the members holds the whole next membership.
type membership struct {
	members []Member       // by node id
	former  []formerMember // oldest first
}

func (r *membership) find(match func(Member) bool) (Member, bool) {
	if at := slices.IndexFunc(r.members, match); at >= 0 {
		return r.members[at], true
	}
	return Member{}, false
}

func (r *membership) byRaftID(id uint64) (Member, bool) {
	return r.find(func(m Member) bool { return m.raftID == id })
}

func (r *membership) byNode(node kafka.NodeID) (Member, bool) {
	return r.find(func(m Member) bool { return m.Node == node })
}

func (r *membership) filter(keep func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m Member) bool { return !keep(m) })
}

func (r *membership) voters() []Member { return r.filter(func(m Member) bool { return m.Voter }) }

func (r *membership) soleVoter(raftID uint64) bool {
	voters := r.voters()
	return len(voters) == 1 && voters[0].raftID == raftID
}

// with adds a member, or changes the one with its node id.
func (r *membership) with(member Member) *membership {
	members := append(r.filter(func(m Member) bool { return m.Node != member.Node }), member)
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Node, b.Node) })
	return &membership{members, r.former}
}

func (r *membership) without(member Member, reason peer.Reason) *membership {
	former := append(slices.Clone(r.former), formerMember{member.raftID, reason})
	return &membership{
		r.filter(func(m Member) bool { return m.raftID != member.raftID }), former[max(0, len(former)-maxFormer):],
	}
}

func (r *membership) confState() *raftpb.ConfState {
	conf := &raftpb.ConfState{}
	for _, m := range r.members {
		if m.Voter {
			conf.Voters = append(conf.Voters, m.raftID)
		} else {
			conf.Learners = append(conf.Learners, m.raftID)
		}
	}
	return conf
}

// changesTo returns what Raft must be told to follow the step to next, which adds or removes at most one voter.
func (r *membership) changesTo(next *membership) (changes []*raftpb.ConfChange) {
	for _, m := range next.members {
		kind := raftpb.ConfChangeAddLearnerNode
		if m.Voter {
			kind = raftpb.ConfChangeAddNode
		}
		if before, known := r.byRaftID(m.raftID); !known || before.Voter != m.Voter {
			changes = append(changes, &raftpb.ConfChange{Type: &kind, NodeId: &m.raftID})
		}
	}
	for _, m := range r.members {
		if _, stays := next.byRaftID(m.raftID); !stays {
			changes = append(changes, &raftpb.ConfChange{Type: raftpb.ConfChangeRemoveNode.Enum(), NodeId: &m.raftID})
		}
	}
	return changes
}

func (r *membership) forTransport(s directoryState) peer.Membership {
	m := peer.Membership{
		Cluster: s.cluster, Generation: s.generation, Addresses: map[kafka.NodeID]string{},
		Former: map[uint64]peer.Reason{},
	}
	for _, member := range r.members {
		m.Addresses[member.Node] = member.Address
	}
	for _, former := range r.former {
		m.Former[former.raftID] = former.reason
	}
	return m
}

func (r *membership) encode() []byte {
	body := kbin.AppendArrayLen(nil, len(r.members))
	for _, m := range r.members {
		body = kbin.AppendInt32(body, int32(m.Node))
		body = kbin.AppendInt64(body, int64(m.raftID))
		body = kbin.AppendBool(kbin.AppendBool(body, m.Voter), m.leaving)
		body = kbin.AppendCompactString(body, m.Address)
	}
	body = kbin.AppendArrayLen(body, len(r.former))
	for _, former := range r.former {
		body = append(kbin.AppendInt64(body, int64(former.raftID)), byte(former.reason))
	}
	return envelope.Seal(kindMembership, recordVersion, body)
}

var errBadMembership = errors.New("the list of members is malformed")

func decodeMembership(sealed []byte) (*membership, error) {
	body, err := envelope.OpenAs(kindMembership, recordVersion, sealed)
	if err != nil {
		return nil, err
	}
	in, r := kbin.Reader{Src: body}, &membership{}
	for range min(in.ArrayLen(), MaxMembers) {
		m := Member{
			Node: kafka.NodeID(in.Int32()), raftID: uint64(in.Int64()), Voter: in.Bool(), leaving: in.Bool(),
			Address: in.CompactString(),
		}
		if _, twice := r.find(func(o Member) bool { return o.Node >= m.Node || o.raftID == m.raftID }); twice ||
			!validRaftID(m.raftID) {
			return nil, errBadMembership
		}
		r.members = append(r.members, m)
	}
	for range min(in.ArrayLen(), maxFormer) {
		r.former = append(r.former, formerMember{uint64(in.Int64()), peer.Reason(in.Int8())})
	}
	if !in.Ok() || len(in.Src) > 0 || len(r.voters()) == 0 {
		return nil, errBadMembership
	}
	return r, nil
}

// validRaftID excludes the ids that Raft keeps for itself.
func validRaftID(id uint64) bool { return int64(id) > 0 }
