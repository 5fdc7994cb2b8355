package txn_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	id      = "id"
	timeout = time.Minute
)

var near, far = kafka.TopicPartition{Topic: "t", Partition: 0}, kafka.TopicPartition{Topic: "t", Partition: 1}

// cluster is two coordinators that share a log and an image. Node 0 leads the log and near, and node 1 leads far.
// It implements txn.Log and txn.Cluster.
type cluster struct {
	t       *testing.T
	network *peertest.Network
	nodes   [2]*txn.Coordinator

	mu      sync.Mutex
	image   *metadata.Image
	records []txn.Record
	durable int // records
	faults  faults
	lastID  kafka.ProducerID
	markers []string
}

type faults struct {
	holdSyncs, unleased bool
	append              error
	readDelay           time.Duration
	markDelay           time.Duration // on node 1, which does not notice if its caller gives up
}

// withCluster runs a test in a bubble, which also fails it if a goroutine outlives Close.
func withCluster(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, network: peertest.New(), image: metadata.Empty()}
		for node := range kafka.NodeID(2) {
			c.nodes[node] = c.start(node)
		}
		c.change(metadata.CreateTopic{
			Topic: metadata.Topic{
				ID: kafka.NewUUID(), Name: kafka.TransactionsTopic,
				Partitions: metadata.PartitionsOf(metadata.NewPartition(0, 1)),
			},
		})
		c.change(metadata.CreateTopic{
			Topic: metadata.Topic{
				ID: kafka.NewUUID(), Name: "t",
				Partitions: metadata.PartitionsOf(metadata.NewPartition(0, 1), metadata.NewPartition(1, 0)),
			},
		})
		test(c)
	})
}

func (c *cluster) start(node kafka.NodeID) *txn.Coordinator {
	host, logger := fmt.Sprint("n", node), slog.New(slog.NewTextHandler(c.t.Output(), nil))
	listener, err := c.network.Listen(host + ":1")
	c.want(err, nil)
	peers := peer.New(peer.Options{
		Node: node, RaftID: uint64(node) + 1, Level: metadata.CurrentLevel, Address: host + ":1", Listener: listener,
		Dial: c.network.Dialer(host), Logger: logger,
	})
	c.t.Cleanup(peers.Close)
	peers.SetMembership(peer.Membership{
		Cluster: kafka.UUID{1}, Addresses: map[kafka.NodeID]string{0: "n0:1", 1: "n1:1"},
	})
	settings := &config.Broker{Transactions: config.Transactions{MaxTimeout: time.Hour, IDExpiry: time.Hour, MaxIDs: 1}}
	coordinator := txn.New(txn.Options{
		NodeID: node, Log: c, Cluster: c, Image: c.currentImage, Settings: func() *config.Broker { return settings },
		Logger: logger, Peers: peers,
		WriteMarkers: func(_ context.Context, marker kafka.Marker, targets []txn.Target) []error {
			return c.mark(node, marker, targets)
		},
	})
	c.t.Cleanup(coordinator.Close)
	return coordinator
}

func locked[T any](c *cluster, get func() T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return get()
}

func (c *cluster) currentImage() *metadata.Image {
	return locked(c, func() *metadata.Image { return c.image })
}

func (c *cluster) currentFaults() faults { return locked(c, func() faults { return c.faults }) }

func (c *cluster) set(f faults) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = f
	if !f.holdSyncs {
		c.durable = len(c.records)
	}
}

func (c *cluster) change(change metadata.Record) {
	before := c.currentImage()
	delta, err := before.Apply(before.Index()+1, metadata.Entry{
		Basis: before.Index(), Records: []metadata.Record{change},
	})
	c.want(err, nil)
	c.mu.Lock()
	c.image = delta.After
	c.mu.Unlock()
	for _, node := range c.nodes {
		node.Apply(delta.After)
	}
	synctest.Wait()
}

func (c *cluster) elect(p kafka.TopicPartition, leader kafka.NodeID) {
	topic := c.currentImage().Topic(p.Topic)
	state := topic.Partitions.At(p.Partition)
	state.Leader, state.LeaderEpoch = leader, state.LeaderEpoch+1
	c.change(metadata.SetPartitions{
		Topic: topic.ID, Changes: []metadata.PartitionChange{{Number: p.Partition, State: state}},
	})
}

// failOver has node 1 coordinate, with only the records that were durable.
func (c *cluster) failOver() {
	c.mu.Lock()
	c.records, c.faults.holdSyncs = c.records[:c.durable], false
	c.mu.Unlock()
	c.elect(kafka.TopicPartition{Topic: kafka.TransactionsTopic}, 1)
}

func (c *cluster) mark(node kafka.NodeID, marker kafka.Marker, targets []txn.Target) []error {
	if node == 1 {
		delay := c.currentFaults().markDelay
		time.Sleep(delay)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	errs := make([]error, len(targets))
	for i, target := range targets {
		if state := c.image.Topic(target.Topic).Partitions.At(target.Partition); state.Leader != node ||
			state.LeaderEpoch != target.LeaderEpoch {
			errs[i] = kerr.NotLeaderForPartition
			continue
		}
		c.markers = append(c.markers, fmt.Sprintf("%v commit=%t epoch=%d coordinator=%d",
			target.TopicPartition, marker.Commit, marker.ProducerEpoch, marker.CoordinatorEpoch))
	}
	return errs
}

func (c *cluster) Leased() bool { return !c.currentFaults().unleased }

func (c *cluster) ReadIndex(context.Context) error {
	time.Sleep(c.currentFaults().readDelay)
	return nil
}

func (c *cluster) NextProducerID(context.Context) (kafka.ProducerID, error) {
	return locked(c, func() kafka.ProducerID { c.lastID++; return c.lastID }), nil
}

func (c *cluster) Load(_ context.Context, _ kafka.Partition, _ kafka.Epoch, visit func(txn.Record) error) (err error) {
	for _, r := range locked(c, func() []txn.Record { return slices.Clone(c.records) }) {
		err = errors.Join(err, visit(r))
	}
	return err
}

func (c *cluster) Append(_ kafka.Partition, _ kafka.Epoch, records []txn.Record) (kafka.Offset, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.faults.append != nil {
		return 0, c.faults.append
	}
	c.records = append(c.records, records...)
	if !c.faults.holdSyncs {
		c.durable = len(c.records)
	}
	return kafka.Offset(len(c.records)), nil
}

func (c *cluster) Await(ctx context.Context, _ kafka.Partition, _ kafka.Epoch, end kafka.Offset) error {
	for locked(c, func() bool { return kafka.Offset(c.durable) < end }) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// begin starts a producer with a transaction in both partitions.
func (c *cluster) begin() record.Producer {
	producer, err := c.nodes[0].InitProducerID(c.t.Context(), id, timeout, record.Nobody)
	c.want(err, nil)
	c.want(c.add(producer, near, far), nil)
	return producer
}

func (c *cluster) add(producer record.Producer, partitions ...kafka.TopicPartition) error {
	return c.nodes[0].AddPartitionsToTxn(c.t.Context(), id, producer, partitions)
}

func (c *cluster) commit(node kafka.NodeID, producer record.Producer) error {
	_, err := c.nodes[node].EndTxn(c.t.Context(), id, producer, true, false)
	return err
}

func (c *cluster) want(got, want error) {
	c.t.Helper()
	if !errors.Is(got, want) {
		c.t.Fatalf("got the error %v, want %v", got, want)
	}
}

// wantMarkers checks those written since its last call, a second from now.
func (c *cluster) wantMarkers(want ...string) {
	c.t.Helper()
	time.Sleep(time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.Sort(c.markers)
	if !slices.Equal(c.markers, want) {
		c.t.Fatalf("got the markers %q, want %q", c.markers, want)
	}
	c.markers = nil
}
