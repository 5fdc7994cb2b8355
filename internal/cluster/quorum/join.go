package quorum

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/partita-log/partita/internal/cluster/peer"
)

// join goes round until the directory is a member. Only the founder with the
// lowest id founds, by storing a first membership with the Raft ids of all the
// others. They then find a cluster that lists them, and join it like anyone
// else. So founding is one write, and a crash anywhere leaves nothing half done.
func (f *formation) join(ctx context.Context) error {
	began, retry := time.Now(), f.newBackoff()
	for reported := began.Add(-(leaderlessTimeouts - 1) * f.timeout()); ; {
		obstacle, err := f.tryToJoin(ctx, began)
		if err != nil {
			return err
		}
		if obstacle == "" {
			f.Transport.SetMembership(f.log.loaded.membership.forTransport(f.log.directory))
			return nil
		}
		if time.Since(reported) >= leaderlessTimeouts*f.timeout() {
			reported = time.Now()
			f.Logger.Info("waiting to found or join the cluster", "cause", obstacle)
		}
		if err := retry.wait(ctx); err != nil {
			return fmt.Errorf("wait for the cluster (%s): %w", obstacle, err)
		}
	}
}

// tryToJoin returns what stands in the way for now, which is nothing once the directory is a member.
func (f *formation) tryToJoin(ctx context.Context, began time.Time) (obstacle string, err error) {
	probes := probeAll(ctx, f.Transport, append(f.bootstrapAddresses(), f.known...))
	members, dismissal := f.membersAmong(probes)
	if dismissal != nil {
		return "", dismissal
	}
	for _, member := range members {
		obstacle, err = f.askToJoin(ctx, member.address, began)
		if obstacle == "" {
			break
		}
	}
	switch {
	case len(members) > 0:
		return obstacle, err
	case len(f.Peers) > 0 && f.log.directory.cluster.IsZero():
		return f.tryToFound(ctx, probes)
	default:
		return whyNoMember(probes), nil
	}
}

func whyNoMember(probes []probe) string {
	if at := slices.IndexFunc(probes, func(p probe) bool { return p.err != nil }); at >= 0 {
		return probes[at].err.Error()
	}
	return "no member of the cluster answers at the addresses given"
}

// membersAmong returns the probes of the cluster that is to be joined.
func (f *formation) membersAmong(probes []probe) (members []probe, _ *Dismissal) {
	self, former := f.Transport.Self(), f.log.directory
	for _, p := range others(probes, self) {
		switch {
		case p.refusal != nil && p.refusal.Reason == peer.LevelsApart:
			return nil, dismissf("%v", p.refusal)
		case p.refusal != nil && p.refusal.Expels():
			return nil, dismissf("%v; start it with an empty data directory", p.refusal)
		case p.who.Node == self.Node && (p.who.Cluster.IsZero() || p.refusal == nil):
			return nil, dismissf(
				"node id %d is in use by the running node at %q; give this node another with --node-id",
				self.Node, p.address)
		case p.who.Cluster.IsZero():
		case !former.cluster.IsZero() && (p.who.Cluster != former.cluster || p.who.Generation < former.generation):
		case len(members) > 0 && p.who.Cluster != members[0].who.Cluster:
			return nil, dismissf(
				"the nodes at %q and %q belong to two clusters, %s and %s; name the nodes of one in --peers or --join",
				members[0].address, p.address, members[0].who.Cluster, p.who.Cluster)
		case len(members) > 0 && p.who.Generation > members[0].who.Generation:
			members = []probe{p}
		case len(members) == 0 || p.who.Generation == members[0].who.Generation:
			members = append(members, p)
		}
	}
	return members, nil
}

func (f *formation) tryToFound(ctx context.Context, probes []probe) (obstacle string, _ error) {
	members, obstacle, dismissal := f.foundingMembership(probes)
	switch first := founders(f.Peers)[0]; {
	case dismissal != nil:
		return "", dismissal
	case members == nil || first != f.NodeID:
		return cmp.Or(obstacle, fmt.Sprintf("node %d, the first founder, has not seen all the others yet", first)), nil
	case len(members.members) > MaxMembers:
		return "", dismissf("a cluster can have at most %d nodes; shorten --peers", MaxMembers)
	}
	if err := f.found(ctx, members); err != nil {
		return "", err
	}
	f.Logger.Info("founded a cluster", "cluster", f.log.directory.cluster, "members", nodesOf(members.members))
	return "", nil
}

// askToJoin asks a member, and then the leader if that member names one.
func (f *formation) askToJoin(ctx context.Context, address string, began time.Time) (obstacle string, _ error) {
	for range 2 {
		waited := binary.BigEndian.AppendUint64(nil, uint64(time.Since(began).Milliseconds()))
		conn, err := f.Transport.DialAddress(ctx, address)
		if err != nil {
			return err.Error(), nil //nolint:nilerr // the next round tries again
		}
		r, err := request(ctx, conn, askToJoin, waited)
		switch {
		case err != nil:
			return fmt.Sprintf("ask %q: %v", address, err), nil
		case r.kind == replyDone:
			return "", f.adopt(conn.Identity(), r.body)
		case r.kind == replyRefused:
			return "", dismissf("%s", r.body)
		case r.kind == replyLater && len(r.body) > 0:
			address = string(r.body)
			continue
		}
		break
	}
	return "the cluster has not admitted this node yet; that takes a majority of its voters", nil
}

// adopt begins the log with the state that a member has sent.
func (f *formation) adopt(from peer.Identity, encoded []byte) error {
	snapshot := &raftpb.Snapshot{}
	if err := proto.Unmarshal(encoded, snapshot); err != nil {
		return fmt.Errorf("the metadata from node %d: %w", from.Node, err)
	}
	first, err := decodeSnapshot(snapshot)
	if err != nil {
		return fmt.Errorf("the metadata from node %d: %w", from.Node, err)
	}
	if _, listed := first.membership.byRaftID(f.RaftID); !listed || from.Cluster.IsZero() {
		return fmt.Errorf("the metadata from node %d: %w", from.Node, errBadMembership)
	}
	directory := directoryState{raftID: f.RaftID, cluster: from.Cluster, generation: from.Generation}
	if err := f.log.begin(directory, first); err != nil {
		return err
	}
	f.Logger.Info("joined the cluster", "cluster", from.Cluster, "members", nodesOf(first.membership.members))
	return nil
}
