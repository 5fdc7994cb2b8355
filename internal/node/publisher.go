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
	"github.com/partita-log/partita/internal/coordinator/group/sharestore"
	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/replica/heal"
	"github.com/partita-log/partita/internal/replica/share"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/resize/auto"
	"github.com/partita-log/partita/internal/resize/barrier"
	"github.com/partita-log/partita/internal/resize/carry"
	"github.com/partita-log/partita/internal/resize/driver"
	"github.com/partita-log/partita/internal/resize/fold"
	resizegate "github.com/partita-log/partita/internal/resize/gate"
	"github.com/partita-log/partita/internal/resize/keys"
	"github.com/partita-log/partita/internal/resize/usage"
)

// dataPlane is the parts to which the node publishes each change of the metadata, as Kafka's BrokerMetadataPublisher
// does. They start once the node has registered, because the roles in earlier images were an earlier run's.
type dataPlane struct {
	replicas     *replica.Manager
	healer       *heal.Healer
	tier         *tier.Manager // nil without a bucket
	groups       *group.Coordinator
	shareStates  *sharestore.Store
	shares       *share.Manager
	growth       *barrier.Manager
	folds        *fold.Manager
	gates        *resizegate.Manager
	keys         *keys.Finder
	census       *usage.Tracker
	transactions *txn.Coordinator
	resizer      *driver.Driver
	auto         *auto.Runner
	carrier      *carry.Manager
	started      atomic.Bool // set once those above are, for those who read them without the lock

	// publishing is held while the parts start or take a delta, so that they see every image once and in order.
	// It comes before every lock of theirs, and guards the rest.
	publishing sync.Mutex
	latest     *metadata.Image
	stopped    bool
}

func (n *Node) startDataPlane() (err error) {
	if err := n.store.LossReported(); err != nil {
		return err
	}
	n.publishing.Lock()
	defer n.publishing.Unlock()
	archives, err := n.newTier()
	if err != nil {
		return err
	}
	n.folds = n.newFolds()
	n.growth = barrier.New(barrier.Options{
		NodeID: n.id, Settings: n.settings.Load, Logger: n.logger, Controller: n.controller, Peers: n.peers,
		DiskFull: n.store.Full, Retiring: n.folds.Unsealed,
	}, n.latest)
	n.census = usage.Start(usage.Options{
		NodeID: n.id, Image: n.quorum.Image, AwaitIndex: n.controller.AwaitIndex, Peers: n.peers,
	})
	n.healer = heal.Start(heal.Options{
		NodeID: n.id, Store: n.store, Image: n.quorum.Image, Peers: n.peers, Logger: n.logger,
		CountLoss: n.controller.CountDamageLoss,
	})
	n.replicas, err = replica.Start(replica.Options{
		NodeID: n.id, Store: n.store, Settings: n.settings.Load, Logger: n.logger, Controller: n.controller,
		Growth: trimWatchers{n.growth, n.folds}, Healer: n.healer, Dial: n.dialLeader, Archives: archives,
	}, n.latest)
	if err != nil {
		n.growth.Close()
		n.healer.Close()
		return err
	}
	if n.tier != nil {
		n.tier.Start(n.replicas)
	}
	n.groups = group.New(group.Options{
		NodeID: n.id, Log: group.NewLog(n.replicas), Settings: n.settings.Load,
		Logger: n.logger, Leased: n.controller.Leased,
		ForgetShareStates: func(groupIDs []string) { n.shareStates.Forget(groupIDs) },
	})
	n.shareStates = sharestore.New(sharestore.Options{
		NodeID: n.id, Image: n.quorum.Image, Peers: n.peers, Groups: n.groups,
	})
	n.shareStates.Apply(n.latest)
	n.shares = n.newShares()
	n.groups.Apply(metadata.Diff(metadata.Empty(), n.latest))
	n.growth.Start(n.replicas)
	n.gates = resizegate.Start(resizegate.Options{
		NodeID: n.id, Settings: n.settings.Load, Logger: n.logger, Controller: n.controller, Peers: n.peers,
		Groups: n.groups,
	}, n.latest)
	n.keys = keys.New(keys.Options{
		NodeID: n.id, Peers: n.peers, Image: n.quorum.Image, AwaitIndex: n.controller.AwaitIndex, Replicas: n.replicas,
	})
	n.folds.Start(n.replicas)
	n.transactions = n.newTransactions()
	n.transactions.Apply(n.latest)
	n.carrier = carry.Start(carry.Options{
		NodeID: n.id, Settings: n.settings.Load, Logger: n.logger, Controller: n.controller, Peers: n.peers,
		Replicas: n.replicas,
	}, n.latest)
	n.resizer = n.startResizer()
	n.auto = n.startAuto()
	n.started.Store(true)
	n.closers = append(n.closers, always(n.stopDataPlane))
	if n.peers != nil {
		n.peers.Handle(peer.Replication, func(ctx context.Context, conn *peer.Conn) {
			n.replicas.Serve(ctx, conn.Remote(), conn)
		})
	}
	return nil
}

func (n *Node) startResizer() *driver.Driver {
	return driver.Start(driver.Options{
		NodeID: n.id, Settings: n.settings.Load, Logger: n.logger, Quorum: n.quorum, Controller: n.controller,
		Peers: n.peers, Replicas: n.replicas, Positions: n.groups.Positions, Census: n.census.Census,
		ReadersOf: n.groups.ReadersOf,
	}, n.latest)
}

func (n *Node) stopDataPlane() {
	n.publishing.Lock()
	n.stopped = true
	n.publishing.Unlock()
	if n.tier != nil {
		n.tier.Stop()
	}
	n.auto.Close()
	n.resizer.Close()
	n.carrier.Close()
	n.folds.Close()
	n.gates.Close()
	n.growth.Close()
	n.transactions.Close()
	n.shares.Close()
	n.shareStates.Close()
	n.groups.Close()
	n.replicas.Close()
	n.healer.Close()
}

// publish goes from the log upwards. The barriers come first, so that no batch is appended under the new image without
// being inspected. The coordinators come last, because they load from partitions that the replicas must lead by then.
func (n *Node) publish(delta metadata.Delta) {
	n.publishing.Lock()
	defer n.publishing.Unlock()
	n.latest = delta.After
	if !n.started.Load() || n.stopped {
		return
	}
	n.gates.Apply(delta)      // before anything can be appended above a new gate
	n.replicas.Reroute(delta) // so that a split's barriers are above all that was forwarded to its parents
	n.growth.Apply(delta)
	if err := n.replicas.Apply(delta); err != nil {
		n.fail(err)
	}
	if n.tier != nil {
		n.tier.Apply(delta)
	}
	n.shareStates.Apply(delta.After)
	n.shares.Apply(delta)
	n.folds.Apply(delta)
	n.groups.Apply(delta)
	n.transactions.Apply(delta.After)
	n.carrier.Apply(delta)
	n.resizer.Apply(delta)
	n.auto.Apply(delta)
	n.census.Apply(delta)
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
