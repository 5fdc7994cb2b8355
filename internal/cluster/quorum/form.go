package quorum

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// Repair is what the operator allows for one start.
type Repair struct {
	// Recover makes this node the sole voter of a cluster that has lost its majority.
	Recover bool
	// Rejoin lets a node that the cluster has gone on without join it anew.
	Rejoin bool
	// Restore makes the first image, if it falls to this node to found the cluster. Nil stands for the empty one.
	Restore Restore
	// Refound makes the directory forget its cluster, which must have nothing worth keeping.
	Refound bool
}

// Form returns once the data directory is a member of a cluster, waiting for
// other nodes for as long as ctx allows. It returns a *Dismissal if the
// directory cannot be one. Only Recover and Restore work without a Transport.
func Form(ctx context.Context, options Options, repair Repair) (err error) {
	log, err := openLog(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.table.Close()) }()
	f := &formation{Options: options, log: log, restore: repair.Restore}
	if repair.Refound {
		if err := f.forget(); err != nil {
			return err
		}
	}
	switch fresh := log.directory.cluster.IsZero(); {
	case fresh && repair.Recover:
		return errors.New("--recover-quorum needs the data directory of a surviving member, " +
			"and this one has never been in a cluster; correct --data")
	case repair.Recover:
		return f.recover(ctx)
	case options.Transport == nil && fresh && repair.Restore != nil:
		return f.found(ctx, &membership{members: []Member{f.self()}})
	case options.Transport == nil:
		return nil
	case fresh:
		return f.enter(ctx)
	default:
		return f.resume(ctx, repair)
	}
}

// formation is one call of Form.
type formation struct {
	Options
	log     *raftLog
	restore Restore
	known   []string // the members' addresses, as far as the log knows them
}

// resume has a member look around before it serves: a sole voter needs nobody's
// leave to lead, and would otherwise take writes in a cluster that has gone on without it.
func (f *formation) resume(ctx context.Context, repair Repair) error {
	s, err := f.log.replay(f.log.hardState.GetCommit())
	if err != nil {
		return err
	}
	if f.NeverAlone && f.hasAlwaysBeenAlone(s.membership) {
		return dismissf(foundedAlone, f.log.directory.cluster)
	}
	f.learn(s.membership)
	err = f.log.checkMayTakePart(f.RaftID)
	if err == nil {
		_, err = f.probeMembers(ctx, s.membership)
	}
	switch {
	case f.log.directory.dismissal == "":
		return err
	case repair.Rejoin:
		return f.joinAnew(ctx)
	case f.log.directory.mayReturn:
		return f.takeBack(ctx)
	default:
		return err
	}
}

// foundedAlone is for a directory whose fellow voters may each have a cluster of their own too.
// Only an operator can say which of those is to go on, and what must be saved from the rest.
const foundedAlone = "this data directory holds the one-node cluster %s, " +
	"but controller.quorum.voters names other nodes, " +
	"which may each hold one with other records; clusters cannot be merged, so keep every directory; " +
	"to read this one, add --set controller.quorum.voters= --set process.roles=; " +
	"to grow the cluster from it, start it once with --peers, " +
	"and the others with empty directories (see docs/guide/cluster.md)"

// hasAlwaysBeenAlone is false of a node that is alone because the others were removed or lost.
func (f *formation) hasAlwaysBeenAlone(r *membership) bool {
	return len(r.members) == 1 && len(r.former) == 0 && f.log.directory.generation == 0
}

// takeBack asks for the place that another data directory has taken, as the empty mount point of this one may have.
// It asks only once: a machine that was replaced on purpose must not lie in wait for its successor's next restart.
func (f *formation) takeBack(ctx context.Context) error {
	err := f.joinAnew(ctx)
	refusal, refused := errors.AsType[*Dismissal](err)
	if !refused {
		return err
	}
	cause := fmt.Sprintf("another data directory has taken over node id %d, and this one cannot take it back (%v)",
		f.NodeID, refusal)
	return f.log.remember(expulsion(cause, 0))
}

// joinAnew takes a new Raft id, because the old one may have voted for what the cluster has since forgotten.
func (f *formation) joinAnew(ctx context.Context) (err error) {
	f.Logger.Warn("joining the cluster anew; replicas that it no longer assigns to this node will be deleted",
		"cause", f.log.directory.dismissal)
	f.RaftID, err = f.RenewRaftID()
	if err != nil {
		return err
	}
	f.Transport.Renew(f.RaftID)
	return f.join(ctx)
}

func (f *formation) learn(r *membership) {
	for _, m := range r.members {
		f.known = append(f.known, m.Address)
	}
}

func (f *formation) probeMembers(ctx context.Context, r *membership) ([]probe, error) {
	f.Transport.SetMembership(r.forTransport(f.log.directory))
	ctx, cancel := context.WithTimeout(ctx, f.timeout())
	defer cancel()
	probes := probeAll(ctx, f.Transport, append(f.bootstrapAddresses(), f.known...))
	if _, dismissal := f.checkPlace(probes, len(r.members) == 1); dismissal != nil {
		return nil, f.log.remember(dismissal)
	}
	if _, member := r.byRaftID(f.RaftID); !member {
		return nil, f.log.remember(errRemoved)
	}
	return probes, nil
}

// enter is the first start of a directory with a cluster port.
func (f *formation) enter(ctx context.Context) error {
	if err := f.log.checkMayTakePart(f.RaftID); err != nil {
		return err
	}
	if len(f.Join) == 0 && len(f.Peers) < 2 {
		return dismissf("an empty data directory with a cluster port needs other nodes, or a wiped member would " +
			"found a second cluster; add --join with a member's address, or --peers with every founder, " +
			"or start once without the cluster port to begin as a single node")
	}
	founders := []byte(peerList(f.Peers))
	f.Transport.Handle(peer.Join, answering(func(_ context.Context, _ peer.Identity, kind requestKind, _ []byte) reply {
		switch kind {
		case askPeers:
			return reply{replyDone, founders}
		case askRack:
			return reply{replyDone, []byte(f.Rack)}
		default:
			return later("")
		}
	}))
	return f.join(ctx)
}

// foundingMembership returns the members of a new cluster if every founder has been
// seen with an empty directory and the same list, or else what stands in the way.
func (o Options) foundingMembership(probes []probe) (r *membership, obstacle string, _ *Dismissal) {
	r = &membership{}
	for _, node := range founders(o.Peers) {
		p := probes[slices.IndexFunc(probes, func(p probe) bool { return p.address == o.Peers[node] })]
		switch {
		case node == o.NodeID:
			r = r.with(o.self())
		case p.err != nil:
			obstacle = p.err.Error()
		case p.peers != "" && p.peers != peerList(o.Peers):
			return nil, "", dismissf(
				"node %d at %q was given the peers %q, but this node %q; give every founder the same --peers",
				p.who.Node, p.address, p.peers, peerList(o.Peers))
		case p.who.Node != node:
			obstacle = (&peer.Refusal{Reason: peer.WrongNode, By: p.who}).Error()
		case p.peers == "" || !validRaftID(p.who.RaftID):
			obstacle = (&peer.Refusal{Reason: peer.NotReady, By: p.who}).Error() + ", or was not given --peers"
		default:
			r = r.with(Member{Node: node, Address: p.who.Address, raftID: p.who.RaftID})
		}
	}
	if obstacle != "" {
		return nil, obstacle, nil
	}
	for i := range r.members {
		r.members[i].Voter = i < WantedVoters(len(r.members))
	}
	return r, "", nil
}

func founders(peers map[kafka.NodeID]string) []kafka.NodeID { return slices.Sorted(maps.Keys(peers)) }

// peerList spells the founders as --peers does.
func peerList(peers map[kafka.NodeID]string) string {
	var entries []string
	for _, node := range founders(peers) {
		entries = append(entries, fmt.Sprintf("%d@%s", node, peers[node]))
	}
	return strings.Join(entries, ",")
}
