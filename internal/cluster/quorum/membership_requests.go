package quorum

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// replaceTimeouts is how many election timeouts a member must be silent before another directory may take its node id.
const replaceTimeouts = 2

// Members returns the cluster's members, and those of them who vote, in the order of their ids.
func (q *Quorum) Members() (members, voters []kafka.NodeID) {
	v := q.view.Get()
	return nodesOf(v.membership.members), nodesOf(v.membership.voters())
}

// RemoveMember returns once a node is no longer a member, which may be so
// already. If the node runs, or when it returns, it stops with a Dismissal.
// After a timeout the removal may still happen.
func (q *Quorum) RemoveMember(ctx context.Context, node kafka.NodeID) error {
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	_, err := q.askLeader(ctx, askToRemove, binary.BigEndian.AppendUint32(nil, uint32(node)))
	if _, dismissed := errors.AsType[*Dismissal](context.Cause(q.running)); dismissed && node == q.options.NodeID {
		return nil
	}
	if err != nil {
		return err
	}
	if node == q.options.NodeID {
		return nil
	}
	return q.ReadIndex(ctx)
}

// askLeader repeats a request until the leader, which may be this node, has done or refused it.
func (q *Quorum) askLeader(ctx context.Context, kind requestKind, body []byte) ([]byte, error) {
	for {
		changed := q.LeaderChanged()
		var r reply
		if leader, _, ok := q.Leader(); leader == q.options.NodeID {
			r = q.answer(ctx, peer.Identity{Cluster: q.cluster}, kind, body)
		} else if ok {
			r = q.askNode(ctx, leader, kind, body)
		}
		switch r.kind {
		case replyDone:
			return r.body, nil
		case replyRefused:
			return nil, kafka.Errorf(kerr.InvalidRequest, "%s", r.body)
		default:
			if err := q.pause(ctx, changed, q.options.timeout()/electionTicks); err != nil {
				return nil, err
			}
		}
	}
}

func (q *Quorum) askNode(ctx context.Context, node kafka.NodeID, kind requestKind, body []byte) reply {
	ctx, cancel := context.WithTimeout(ctx, 2*q.options.timeout())
	defer cancel()
	conn, err := q.options.Transport.Dial(ctx, node, peer.Join)
	if err != nil {
		return later("")
	}
	r, err := request(ctx, conn, kind, body)
	if err != nil {
		return later("")
	}
	return r
}

// answer serves the Join service of a member.
func (q *Quorum) answer(ctx context.Context, from peer.Identity, kind requestKind, body []byte) reply {
	var question func(*driver) reply
	switch member := from.Cluster == q.cluster; {
	case kind == askToJoin && len(body) == 8 && validRaftID(from.RaftID):
		question = func(d *driver) reply {
			return d.addMember(from, time.Duration(binary.BigEndian.Uint64(body))*time.Millisecond)
		}
	case kind == askToRemove && len(body) == 4 && member:
		question = func(d *driver) reply { return d.removeMember(kafka.NodeID(binary.BigEndian.Uint32(body))) }
	case kind == askStatus && member:
		question = (*driver).status
	default:
		return reply{kind: replyUnknown}
	}
	r, err := ask(ctx, q, question)
	if err != nil {
		return later("")
	}
	return r
}

// addMember answers a directory that has been asking to join for some time. Any
// member can give it the state once it is on the membership, as a founder is from the start.
func (d *driver) addMember(joiner peer.Identity, waited time.Duration) reply {
	r := d.state.membership
	holder, taken := r.byNode(joiner.Node)
	if holder.raftID == joiner.RaftID {
		snapshot, _ := proto.Marshal(d.state.snapshot()) // it has no field that can fail
		return reply{replyDone, snapshot}
	}
	if !d.leading() {
		if c := d.contacts[d.leaderAndTerm().leader]; c != nil {
			return later(c.address)
		}
		return later("")
	}
	if _, ok := r.byRaftID(joiner.RaftID); ok {
		return refusef("this data directory is a copy of another member's; start with an empty one")
	}
	if !taken && len(r.members) == MaxMembers {
		return refusef("the cluster has %d nodes, which is the most that it can have; decommission one first",
			MaxMembers)
	}
	if taken {
		silence, watched := d.silence(holder)
		// A predecessor fell silent before its successor began to ask.
		if silence < min(watched, waited-d.options.timeout()) {
			return refusef("node id %d is in use by the running node at %q; give this node another with --node-id",
				holder.Node, holder.Address)
		}
		if min(silence, watched) < replaceTimeouts*d.options.timeout() {
			return later("")
		}
		r = r.without(holder, peer.Replaced)
	}
	if !d.mayChangeMembership() {
		return later("")
	}
	// Registration checks this too. But by then the directory that matters would have lost its vote.
	if err := d.state.image.CheckDirectory(joiner.Node, joiner.Directory); err != nil {
		return refusef("%v", err)
	}
	d.changeMembership(r.with(Member{Node: joiner.Node, Address: joiner.Address, raftID: joiner.RaftID}))
	return later("")
}

// silence returns how long a member has been silent, and for how long it has had this leader to answer.
func (d *driver) silence(m Member) (silence, watched time.Duration) {
	if c := d.contacts[m.raftID]; c != nil {
		return time.Since(c.heard), min(time.Since(c.made), time.Since(d.leaderState.since))
	}
	return 0, time.Since(d.leaderState.since) // it is this node
}

// removeMember marks a member as leaving. From there maintainQuorum sees it out.
func (d *driver) removeMember(node kafka.NodeID) reply {
	r := d.state.membership
	m, ok := r.byNode(node)
	switch {
	case !d.established():
	case !ok:
		return reply{kind: replyDone}
	case m.leaving:
	case len(r.filter(func(m Member) bool { return !m.leaving })) == 1:
		return refusef("node %d is the last of the cluster, so it cannot be removed", node)
	case d.mayChangeMembership():
		m.leaving = true
		d.changeMembership(r.with(m))
	}
	return later("")
}
