// Package node builds one broker from its parts, and starts and stops them in order, as Kafka's BrokerServer does.
//
// It holds no logic of theirs. Where a lower package must call a higher one, it declares an interface, and this package
// wires the two together. The order of starting is in assemble, and stopping reverses it:
//
//  1. The ports are bound. That for HTTP answers at once, and those for clients still refuse connections.
//  2. The data directory is locked, and the store recovers its logs.
//  3. The node founds or joins its cluster, and replays the metadata.
//  4. It registers, which ends its earlier run in every other node's eyes.
//  5. The replicas and coordinators take up their roles, and clients are served.
//
// A part that cannot go on calls fail. That only ends the node's context: stopping is left to its owner, so that no
// part waits for its own end.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node/restore"
	"github.com/partita-log/partita/internal/server/api"
	"github.com/partita-log/partita/internal/server/httpport"
	"github.com/partita-log/partita/internal/server/network"
	"github.com/partita-log/partita/internal/storage/datadir"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/store"
	"github.com/partita-log/partita/internal/storage/upgrade"
	"github.com/partita-log/partita/internal/tools/console/pages"
)

// Options configure a Node.
type Options struct {
	Settings *config.Static
	Logger   *slog.Logger
	// RecoverQuorum makes this node the only member of a cluster that has lost its majority.
	RecoverQuorum bool
	// Rejoin lets a node that the cluster has gone on without join it anew, with its partitions' data.
	Rejoin bool
	// Restore founds the cluster from its bucket, if the data directories are empty.
	Restore bool
	// LeaveBucket gives up the cluster's bucket, if this node names none or another, and no record is only there.
	LeaveBucket bool
	// ReclaimBucket takes back a bucket that has later metadata than the cluster.
	ReclaimBucket bool
	// MendTables lets the node repair a table that it would otherwise refuse, where that loses nothing.
	MendTables bool
	// OwnListener names a listener whose clients ACLs do not restrict, for the test harness that runs the node.
	OwnListener string
	// Level is what the node claims to know, so that a test can play a later release. Zero is this release's.
	Level metadata.Level
	// ChartStep replaces the time between two points of the console's charts, so that a test need not wait for them.
	ChartStep   time.Duration
	Machine     Machine
	Instruments Instruments
}

// Machine replaces what a node runs on. Each nil field leaves the real thing.
type Machine struct {
	FS     disk.FS // in place of the data directory
	Listen func(address string) (net.Listener, error)
	Dial   peer.DialFunc
	Bucket object.Store // in place of the one that remote.storage.url names
}

// Node is a running broker.
type Node struct {
	options Options
	id      kafka.NodeID
	level   metadata.Level
	static  *config.Static
	logger  *slog.Logger

	settings      atomic.Pointer[config.Broker]
	descriptors   descriptorPlan
	clients       clientPorts
	http, cluster net.Listener // nil if that port is off

	dir     *datadir.Dir
	reserve *store.Reserve
	store   *store.Store
	quorum  *quorum.Quorum
	peers   *peer.Transport // nil without a cluster port
	peerTLS *peer.TLS       // nil if that port is plaintext
	bucket  *object.Metered // nil without remote.storage.url
	api     *api.Server
	web     *httpport.Server // nil if the HTTP port is off
	restoring
	control
	dataPlane
	monitoring

	// running ends with the fault that stops the node, if there is one.
	running context.Context
	fail    context.CancelCauseFunc
	closers []func() error // in the order of starting
	stop    func() error
	killed  atomic.Bool
}

// Start returns once the node serves clients. In a cluster that takes a majority
// of the voters, for which it waits until ctx ends. After an error nothing is left running.
func Start(ctx context.Context, options Options) (*Node, error) {
	n := &Node{
		options: options, level: cmp.Or(options.Level, metadata.CurrentLevel), static: options.Settings,
		logger: options.Logger,
	}
	n.settings.Store(n.static.Resolve(nil, nil))
	n.id = kafka.NodeID(n.settings.Load().NodeID)
	n.running, n.fail = context.WithCancelCause(context.Background())
	n.stop = sync.OnceValue(func() error {
		n.stopping.Store(true)
		n.logger.Info("stopping")
		defer n.logger.Info("stopped")
		if !n.killed.Load() && n.fault() == nil && n.controller.ControlledShutdown(n.running) {
			n.api.Linger(n.running)
		}
		return n.closeAll()
	})
	if err := n.assemble(ctx); err != nil {
		faulted := n.fault() != nil
		if closing := n.closeAll(); faulted {
			return nil, closing
		}
		return nil, n.withRollbackRemedy(err) // the first error is the one to act on
	}
	if ignored := n.static.Ignored(); len(ignored) > 0 {
		n.logger.Info("these settings have no effect in Partita", "settings", ignored)
	}
	n.logger.Info("ready", "listen", n.Addr(), "advertised", n.clients.endpoints.String(), "http", n.HTTPAddr(),
		"data", n.dir.FS.Path("."), "node", n.id, "cluster", n.quorum.ClusterID(), "version", config.Version)
	return n, nil
}

func (n *Node) assemble(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.running, cancel)()
	// The ports come first, so that a mistake in them leaves no data directory behind.
	for _, step := range []func() error{
		n.planDescriptors, n.loadClusterTLS, n.openBucket, n.listen, func() error { return n.openData(ctx) }, n.connect,
		n.reach(pages.AwaitingQuorum),
		func() error { return n.form(ctx) }, n.openMetadata, func() error { return n.register(ctx) },
		func() error { return n.checkBucket(ctx) }, n.reportRestore, n.openGates,
		func() error { return n.bootstrapUser(ctx) }, n.reach(pages.Opening), n.startDataPlane, n.serve,
	} {
		if err := cmp.Or(step(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) openData(ctx context.Context) (err error) {
	settings := n.settings.Load()
	if files := n.options.Machine.FS; files != nil {
		n.dir, err = datadir.OpenFS(files, n.id, quorum.Found)
	} else {
		n.dir, err = datadir.Open(settings.DataDir, n.id, quorum.Found)
	}
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.dir.Close)
	if err := n.mendTables(); err != nil {
		return err
	}
	if err := upgrade.Run(ctx, n.dir, n.logger); err != nil {
		return err
	}
	n.reserve = store.NewReserve(n.dir.FS, settings.ReserveBytes)
	n.store, err = store.Open(store.Options{
		FS: n.dir.FS, Reserve: n.reserve, Settings: n.settings.Load, OpenFiles: n.descriptors.files, Logger: n.logger,
		OnFatal: n.fail,
	})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.store.Close)
	return nil
}

func (n *Node) apply(delta metadata.Delta) {
	if delta.Settings {
		n.settings.Store(n.static.Resolve(delta.After.ClusterSettings(), delta.After.NodeSettings(n.id)))
	}
	n.publish(delta)
	n.applyToControl(delta)
}

func (n *Node) serve() error {
	n.api = api.NewServer(api.Options{
		NodeID: n.id, ClusterID: n.quorum.ClusterID(), Logger: n.logger, Settings: n.settings.Load,
		Image: n.quorum.Image, Auto: n.auto, Tier: n.tier,
		Controller: n.controller, QuorumStatus: n.quorum.Status, Groups: n.groups, Transactions: n.transactions,
		Replicas: n.replicas, Listeners: n.clients.logins, Growth: n.growth, Healer: n.healer, Shares: n.shares,
		Policy: n.policy(), Traffic: n.traffic, Resizer: n.resizer, LogRanges: n.logRanges, Peers: n.peers,
		Gates: n.gates, Folds: n.folds, Keys: n.keys, Census: n.census, Examiner: n.examiner(),
		RestoreTopic: restore.Topics{Tier: n.tier, Controller: n.controller}.Restore,
	})
	server := network.Serve(n.clients.listeners, n.networkOptions())
	n.closers = append(n.closers, always(func() {
		if n.killed.Load() {
			server.Abandon() // a produce would wait for followers that can no longer be reached
		}
		server.Close()
	}))
	if err := n.serveConsole(server); err != nil {
		return err
	}
	n.watch(server)
	return nil
}

// always adapts a closer that cannot fail.
func always(closer func()) func() error {
	return func() error {
		closer()
		return nil
	}
}

// Addr returns the address that the first listener for clients is bound to.
func (n *Node) Addr() string { return n.clients.listeners[0].Addr().String() }

// HTTPAddr returns the address of the HTTP port, or "" if that is off.
func (n *Node) HTTPAddr() string {
	if n.http == nil {
		return ""
	}
	return n.http.Addr().String()
}

// Done is closed when a fault, such as a failed sync, has made the node unfit to go on. Stop must still be called.
func (n *Node) Done() <-chan struct{} { return n.running.Done() }

func (n *Node) fault() error { return context.Cause(n.running) }

// Stop hands the node's leaderships to others, answers the requests in flight, makes
// everything durable and releases the data directory. It returns the node's fault, if it had one.
func (n *Node) Stop() error { return n.stop() }

// Kill is Stop without the handing over: to the other nodes it looks like a crash.
func (n *Node) Kill() error {
	n.killed.Store(true)
	if n.peers != nil {
		n.peers.Close()
	}
	return n.stop()
}

func (n *Node) closeAll() error {
	var err error
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	fault := n.fault()
	if _, dismissed := errors.AsType[*quorum.Dismissal](fault); dismissed || errors.Is(fault, controller.ErrDisplaced) {
		return fault
	}
	if fault != nil {
		return fmt.Errorf("the node stopped to protect its data: %w; check the disk, then start it again", fault)
	}
	return err
}
