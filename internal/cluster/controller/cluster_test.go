package controller

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// cluster is three controllers on a real quorum, in a bubble. It has a topic t with three partitions.
type cluster struct {
	t       *testing.T
	network *peertest.Network
	members map[kafka.NodeID]*member
}

// member has no replicas, so its ISRs grow only when a test says so.
type member struct {
	*Controller
	fs      *disktest.FS
	full    atomic.Bool
	stalled atomic.Int64
	ended   chan error // the result of Run
	kill    func()
}

var everyNode = []kafka.NodeID{1, 2, 3}

func host(id kafka.NodeID) string { return fmt.Sprint("node", id) }

func withCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, network: peertest.New(), members: map[kafka.NodeID]*member{}}
		for _, id := range everyNode {
			c.members[id] = &member{fs: disktest.New()}
			testutil.Must(t, quorum.Found(c.members[id].fs, uint64(id)))
		}
		defer func() {
			for _, m := range c.members {
				m.kill()
			}
		}()
		c.start(false, everyNode...)
		_, err := c.members[1].CreateTopics(t.Context(), []NewTopic{{Name: "t", Partitions: 3, ReplicationFactor: 3}},
			false)
		testutil.Must(t, err)
		time.Sleep(5 * time.Second)
		test(t, c)
	})
}

func (c *cluster) start(lostData bool, ids ...kafka.NodeID) {
	var starting sync.WaitGroup
	for _, id := range ids {
		starting.Go(func() {
			if err := c.members[id].start(c, id, lostData); err != nil {
				c.t.Error(err)
			}
		})
	}
	starting.Wait()
}

func (m *member) start(c *cluster, id kafka.NodeID, lostData bool) error {
	founders := map[kafka.NodeID]string{}
	for _, id := range everyNode {
		founders[id] = host(id) + ":1"
	}
	listener, err := c.network.Listen(founders[id])
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("on", id)
	settings := brokerSettings(c.t, fmt.Sprint("node.id=", id))
	peers := peer.New(peer.Options{
		Node: id, RaftID: uint64(id), Level: metadata.CurrentLevel, Address: founders[id], Peers: founders,
		Listener: listener, Dial: c.network.Dialer(host(id)), Logger: logger,
	})
	var listening atomic.Pointer[Controller]
	options := quorum.Options{
		FS: m.fs, NodeID: id, RaftID: uint64(id), Logger: logger, Transport: peers, Peers: founders, OnFull: func() {},
		OnFault: func(error) {},
		OnDelta: func(delta metadata.Delta) {
			if controller := listening.Load(); controller != nil {
				controller.Apply(delta)
			}
		},
	}
	if err := quorum.Form(c.t.Context(), options, quorum.Repair{}); err != nil {
		return err
	}
	q, err := quorum.Open(options)
	if err != nil {
		return err
	}
	m.Controller = New(Options{
		Quorum: q, Peers: peers, Settings: func() *config.Broker { return settings }, Logger: logger,
		MayHaveLostData: lostData,
		Health:          func() (bool, time.Duration) { return m.full.Load(), time.Duration(m.stalled.Load()) },
		LogEnd: func(_ kafka.TopicID, p kafka.Partition) (kafka.Epoch, kafka.Offset, error) {
			return 0, kafka.Offset((int(id) + int(p)) % 3), nil
		},
	})
	listening.Store(m.Controller)
	err = m.RegisterBroker(c.t.Context(), metadata.Node{ID: id})
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	m.ended = make(chan error, 1)
	running.Go(func() { m.ended <- m.Run(ctx) })
	m.kill = sync.OnceFunc(func() {
		peers.Close()
		cancel()
		running.Wait()
		testutil.Must(c.t, q.Close())
	})
	return err
}

// roles returns the active controller and the two others.
func (c *cluster) roles() (active, second, third kafka.NodeID) {
	active, _, _ = c.members[1].options.Quorum.Leader()
	others := without(everyNode, active)
	return active, others[0], others[1]
}

func (c *cluster) isolate(id kafka.NodeID) {
	for _, other := range without(everyNode, id) {
		c.network.Cut(host(id), host(other))
		c.network.Cut(host(other), host(id))
	}
}

// await returns how long it took for a node's image to satisfy a condition.
func (c *cluster) await(on kafka.NodeID, what string, satisfies func(*metadata.Image) bool) time.Duration {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	start := time.Now()
	if c.members[on].awaitImage(ctx, satisfies) == nil {
		c.t.Fatalf("node %d never saw that %s", on, what)
	}
	return time.Since(start)
}

func (c *cluster) awaitFenced(on, id kafka.NodeID, least, most time.Duration) {
	c.t.Helper()
	took := c.await(on, "the node is fenced", func(image *metadata.Image) bool { return image.Node(id).Fenced })
	wantBetween(c.t, "fencing", took, least, most)
	if leads(c.image(on), id) {
		c.t.Errorf("node %d is fenced and leads", id)
	}
}

func (c *cluster) image(on kafka.NodeID) *metadata.Image { return c.members[on].images.Get() }

func leads(image *metadata.Image, id kafka.NodeID) bool {
	for _, p := range image.Topic("t").Partitions.All() {
		if p.Leader == id {
			return true
		}
	}
	return false
}

func wantBetween(t *testing.T, what string, took, least, most time.Duration) {
	t.Helper()
	if took < least || took > most {
		t.Errorf("%s took %v, want %v to %v", what, took, least, most)
	}
}

// catchUp has every node join every ISR.
func (c *cluster) catchUp(on kafka.NodeID) {
	image := c.image(on)
	var changes []ISRChange
	for number, p := range image.Topic("t").Partitions.All() {
		change := ISRChange{
			image.Topic("t").ID, number, p.LeaderEpoch, p.PartitionEpoch, p.Replicas, nil,
		}
		for _, node := range image.Nodes() {
			change.Joining = append(change.Joining, Joiner{node.ID, node.Epoch})
		}
		changes = append(changes, change)
	}
	testutil.Must(c.t, c.members[on].AlterISR(c.t.Context(), changes))
}
