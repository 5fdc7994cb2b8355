package node

import (
	"context"
	"net"
	"strconv"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/kafka"
)

// connect starts the transport to other nodes, if there is a cluster port.
func (n *Node) connect() error {
	if n.cluster == nil {
		return nil
	}
	settings := n.settings.Load()
	host, port, err := advertised(settings.ClusterAdvertise, settings.ClusterListen, n.cluster.Addr())
	if err != nil {
		return err
	}
	n.peers = peer.New(peer.Options{
		Node: n.id, RaftID: n.dir.RaftID, Directory: n.dir.DirectoryID, Level: n.level,
		Address: net.JoinHostPort(host, strconv.Itoa(int(port))),
		Peers:   n.founders(), Listener: n.cluster, Dial: n.options.Machine.Dial, TLS: n.peerTLS, Logger: n.logger,
	})
	n.closers = append(n.closers, always(n.peers.Close))
	return nil
}

func (n *Node) founders() map[kafka.NodeID]string {
	founders := map[kafka.NodeID]string{}
	for _, p := range n.settings.Load().Peers {
		founders[kafka.NodeID(p.ID)] = p.Address
	}
	return founders
}

func (n *Node) quorumOptions() quorum.Options {
	settings := n.settings.Load()
	return quorum.Options{
		FS: n.dir.FS, NodeID: n.id, RaftID: n.dir.RaftID, Rack: settings.Rack, Logger: n.logger,
		Transport: n.peers, Peers: n.founders(), Join: settings.Join, ElectionTimeout: settings.ElectionTimeout,
		NeverAlone: settings.FromVoters, RenewRaftID: n.renewRaftID,
		OnDelta: n.apply, OnFull: n.reserve.Release, OnFault: n.fail,
	}
}

// form founds, joins, recovers or restores the cluster, as far as any of that is called for.
func (n *Node) form(ctx context.Context) error {
	repair := quorum.Repair{Recover: n.options.RecoverQuorum, Rejoin: n.options.Rejoin}
	if n.options.Restore {
		if err := n.planRestore(&repair); err != nil {
			return err
		}
	} else if n.peers == nil && !repair.Recover {
		return nil
	}
	return quorum.Form(ctx, n.quorumOptions(), repair)
}

// renewRaftID comes before the data directory joins anew, with --rejoin or without. It may be an old copy of the
// registered one, with the same directory id, so the controller must not trust its replicas until they have caught up.
func (n *Node) renewRaftID() (uint64, error) {
	if err := n.store.Doubt(); err != nil {
		return 0, err
	}
	return n.dir.RenewRaftID()
}

func (n *Node) openMetadata() (err error) {
	n.quorum, err = quorum.Open(n.quorumOptions())
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.quorum.Close)
	return nil
}
