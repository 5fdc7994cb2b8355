// Package txn coordinates transactions.
//
// A transactional id belongs to one partition of __transaction_state, and that
// partition's leader coordinates it. For each partition that this node leads, the
// runtime of package coordinator drives a shard, whose [machine.Machine] decides.
// The runtime's locks are the only ones.
//
// A transaction is decided once its PrepareCommit or PrepareAbort record is committed,
// and no marker is sent before that. A goroutine then writes a marker to each of its
// partitions (markers.go), and after a failover the next leader does so again. So a
// partition may get a marker twice, but never both outcomes.
package txn

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/kafka"
)

// Cluster is what a coordinator asks of the controller.
type Cluster interface {
	// Leased reports whether the metadata is known to be recent. If not, another node may have taken over.
	Leased() bool
	// ReadIndex returns once the metadata holds every change that was committed before the call.
	ReadIndex(ctx context.Context) error
	NextProducerID(ctx context.Context) (kafka.ProducerID, error)
}

// Options are what a Coordinator needs from its node.
type Options struct {
	NodeID   kafka.NodeID
	Log      Log
	Cluster  Cluster
	Image    func() *metadata.Image
	Settings func() *config.Broker
	Logger   *slog.Logger
	Peers    *peer.Transport // nil without a cluster port
	// WriteMarkers writes a marker to partitions that this node leads, and waits until it
	// is durable in each or ctx ends. It returns an error or nil for each target.
	WriteMarkers func(ctx context.Context, marker kafka.Marker, targets []Target) []error
}

// Coordinator serves the transactional ids of the partitions that this node leads,
// and takes markers from other nodes' coordinators. It is safe for concurrent use.
// Its errors carry Kafka's codes, and what it returns must not be modified.
type Coordinator struct {
	options    Options
	runtime    *coordinator.Runtime[*shard, Record]
	calls      *peer.Endpoint[peerRequest, []error]
	marking    sync.Map     // has the id of each producer whose marker from another node is being written
	ids, bytes atomic.Int64 // in all shards
}

// New returns a coordinator that leads nothing until Apply says so.
func New(options Options) *Coordinator {
	c := &Coordinator{options: options}
	c.runtime = coordinator.NewRuntime(coordinator.Options[Record]{
		NodeID: options.NodeID, Topic: kafka.TransactionsTopic, Log: options.Log, Logger: options.Logger,
		Leased: options.Cluster.Leased, CommitTimeout: func() time.Duration { return commitTimeout },
	}, c.newShard)
	c.calls = transactionsCall.Bind(options.NodeID, options.Peers, c.answer)
	c.calls.HandleInOrder(c.admit)
	return c
}

// Apply takes up and resigns partitions. It never waits for I/O or for a request.
// The Log must have seen the image first.
func (c *Coordinator) Apply(image *metadata.Image) { c.runtime.Apply(image, nil) }

// Close resigns every partition. Waiting requests are told to find another
// coordinator, and nothing is appended after it returns.
func (c *Coordinator) Close() {
	c.calls.Close()
	c.runtime.Close()
}
