package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/resize/barrier"
)

// followers are the parts that act on the metadata. They start once the node
// has registered, because the roles in earlier images were an earlier run's.
type followers struct {
	replicas     *replica.Manager
	groups       *group.Coordinator
	growth       *barrier.Manager
	transactions *txn.Coordinator
	started      atomic.Bool

	deltas  sync.Mutex // held while they start, stop or take a delta
	latest  *metadata.Image
	stopped bool
}

func (n *Node) follow() (err error) {
	if err := n.store.LossReported(); err != nil {
		return err
	}
	n.deltas.Lock()
	defer n.deltas.Unlock()
	n.growth = barrier.New(barrier.Options{
		NodeID: n.id, Settings: n.settings.Load, Logger: n.logger, Controller: n.controller, Peers: n.peers,
		DiskFull: n.store.Full,
	}, n.latest)
	n.replicas, err = replica.Start(replica.Options{
		NodeID: n.id, Store: n.store, Settings: n.settings.Load, Logger: n.logger, Controller: n.controller,
		Growth: n.growth, Dial: n.dialLeader,
	}, n.latest)
	if err != nil {
		n.growth.Close()
		return err
	}
	n.groups = group.New(group.Options{
		NodeID: n.id, Log: group.NewLog(n.replicas), Settings: n.settings.Load,
		Logger: n.logger, Leased: n.controller.Leased,
	})
	n.groups.Apply(metadata.Diff(metadata.Empty(), n.latest))
	n.growth.Start(n.replicas, n.groups)
	n.transactions = n.newTransactions()
	n.transactions.Apply(n.latest)
	n.started.Store(true)
	n.closers = append(n.closers, always(n.stopFollowers))
	if n.peers != nil {
		n.peers.Handle(peer.Replication, func(ctx context.Context, conn *peer.Conn) {
			n.replicas.Serve(ctx, conn.Remote(), conn)
		})
	}
	return nil
}

func (n *Node) stopFollowers() {
	n.deltas.Lock()
	n.stopped = true
	n.deltas.Unlock()
	n.growth.Close()
	n.transactions.Close()
	n.groups.Close()
	n.replicas.Close()
}

func (n *Node) applyToFollowers(delta metadata.Delta) {
	n.deltas.Lock()
	defer n.deltas.Unlock()
	n.latest = delta.After
	if !n.started.Load() || n.stopped {
		return
	}
	n.growth.Apply(delta)
	if err := n.replicas.Apply(delta); err != nil {
		n.fail(err)
	}
	n.groups.Apply(delta)
	n.transactions.Apply(delta.After)
}

func (n *Node) dialLeader(ctx context.Context, leader kafka.NodeID) (replica.Stream, error) {
	if n.peers == nil {
		return nil, errors.New("this node has no cluster port")
	}
	return n.peers.Dial(ctx, leader, peer.Replication)
}

func (n *Node) logEnd(topic kafka.TopicID, partition kafka.Partition) (kafka.Epoch, kafka.Offset, error) {
	if !n.started.Load() {
		return 0, 0, errors.New("the node is still starting")
	}
	return n.replicas.LogEnd(topic, partition)
}

// health reports a disk that fails writes as one that is full, which a controller of any release acts on.
func (n *Node) health() (full bool, stalled time.Duration) {
	return n.store.Full() || n.store.Failing() != nil, n.store.Stalled()
}

func (n *Node) mayHaveLostData() bool { return n.store.MayHaveLost() }
