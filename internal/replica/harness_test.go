package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	testTopic   = "t"
	testStreams = 2
)

var testTopicID = kafka.TopicID{1}

// cluster is three real replica managers and stores, under a test that plays the controller and the network.
type cluster struct {
	t      *testing.T
	static *config.Static
	image  *metadata.Image
	nodes  [3]*testNode

	mu        sync.Mutex
	isolated  map[kafka.NodeID]bool
	streams   []*pipeEnd
	proposals []controller.ISRChange
	sentBytes int
}

type testNode struct {
	*Manager
	cluster  *cluster
	id       kafka.NodeID
	fs       *disktest.FS
	store    *store.Store
	settings atomic.Pointer[config.Broker]
	epoch    metadata.Index
	unleased atomic.Bool
	seen     *metadata.Image
}

// run gives a test a topic whose partitions node 0 leads, with all three in sync and a minimum of two.
func run(t *testing.T, partitions int, test func(c *cluster), settings ...string) {
	t.Parallel()
	runAlone(t, partitions, test, settings...)
}

// runAlone is run while no other test does.
func runAlone(t *testing.T, partitions int, test func(c *cluster), settings ...string) {
	synctest.Test(t, func(t *testing.T) {
		var flags []config.Assignment
		for _, setting := range append([]string{"log.journal.bytes=1048576", "log.reserve.bytes=0"}, settings...) {
			name, value, _ := strings.Cut(setting, "=")
			flags = append(flags, config.Assignment{Name: name, Value: value, Origin: "the test"})
		}
		static, err := config.Load(config.Sources{Flags: flags})
		c := &cluster{t: t, static: static, image: metadata.Empty(), isolated: map[kafka.NodeID]bool{}}
		c.must(err)
		state := metadata.NewPartition(0, 1, 2)
		state.MinISR = 2
		c.commit(metadata.CreateTopic{
			Topic: metadata.Topic{
				ID: testTopicID, Name: testTopic,
				Partitions: metadata.PartitionsOf(slices.Repeat([]metadata.Partition{state}, partitions)...),
			},
		})
		for i := range c.nodes {
			c.nodes[i] = &testNode{cluster: c, id: kafka.NodeID(i), fs: disktest.New()}
			c.nodes[i].start()
		}
		defer func() {
			for _, n := range c.nodes {
				n.crash()
			}
		}()
		c.publish()
		test(c)
	})
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) wantErr(got, want error) {
	c.t.Helper()
	if !errors.Is(got, want) {
		c.t.Fatalf("got the error %v, want %v", got, want)
	}
}

func (c *cluster) commit(records ...metadata.Record) {
	c.t.Helper()
	delta, err := c.image.Apply(c.image.Index()+1, metadata.Entry{Basis: c.image.Index(), Records: records})
	c.must(err)
	c.image = delta.After
}

// publish lets the given nodes, or all, see the latest image, and lets that take effect.
func (c *cluster) publish(to ...kafka.NodeID) {
	for _, n := range c.nodes {
		if n.Manager != nil && (len(to) == 0 || slices.Contains(to, n.id)) {
			n.settings.Store(c.static.Resolve(nil, c.image.NodeSettings(n.id)))
			c.must(n.Apply(metadata.Diff(n.seen, c.image)))
			n.seen = c.image
		}
	}
	c.pass(2 * time.Second)
}

func (c *cluster) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (c *cluster) edit(change func(*metadata.Partition)) {
	state := c.image.Topic(testTopic).Partitions.At(0)
	state.PartitionEpoch++
	change(&state)
	c.commit(metadata.SetPartitions{Topic: testTopicID, Changes: []metadata.PartitionChange{{State: state}}})
}

func (c *cluster) setISR(isr ...kafka.NodeID) {
	c.edit(func(p *metadata.Partition) { p.ISR = isr })
	c.publish()
}

// elect makes the first of isr the leader of partition 0.
func (c *cluster) elect(isr ...kafka.NodeID) {
	c.edit(func(p *metadata.Partition) { p.Leader, p.LeaderEpoch, p.ISR = isr[0], p.LeaderEpoch+1, isr })
	c.publish()
}

// isolate cuts the given nodes off, and no others.
func (c *cluster) isolate(nodes ...kafka.NodeID) {
	c.mu.Lock()
	clear(c.isolated)
	for _, id := range nodes {
		c.isolated[id] = true
	}
	for _, s := range c.streams {
		if c.isolated[s.from] || c.isolated[s.to] {
			_ = s.Close()
		}
	}
	c.mu.Unlock()
	c.pass(2 * time.Second)
}

// proposed returns the ISR that was last proposed, and forgets the proposals.
func (c *cluster) proposed() (last controller.ISRChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.proposals); n > 0 {
		last = c.proposals[n-1]
	}
	c.proposals = nil
	return last
}

func (c *cluster) wantProposal(want ...kafka.NodeID) {
	c.t.Helper()
	if got := c.proposed().ISR; !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		c.t.Fatalf("the proposed ISR is %v, want %v", got, want)
	}
}

func (c *cluster) sent() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sentBytes
}

// wantEverywhere checks that every replica of partition 0 holds these values.
func (c *cluster) wantEverywhere(want ...string) {
	c.t.Helper()
	for _, n := range c.nodes {
		n.wantLog(want...)
	}
}

func (n *testNode) start() {
	c := n.cluster
	c.commit(metadata.RegisterBroker{Node: metadata.Node{ID: n.id}})
	n.epoch, n.seen = c.image.Index(), c.image
	n.settings.Store(c.static.Resolve(nil, nil))
	logger := slog.New(slog.DiscardHandler)
	var err error
	n.store, err = store.Open(store.Options{
		FS: n.fs, Reserve: store.NewReserve(n.fs, 0), Settings: n.settings.Load, OpenFiles: 16, Logger: logger,
		OnFatal: func(error) {},
	})
	c.must(err)
	m, err := Start(Options{
		NodeID: n.id, Store: n.store, Settings: n.settings.Load, Logger: logger, Controller: n, Dial: n.dial,
		Streams: testStreams,
	}, c.image)
	c.must(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	n.Manager = m
}

// crash is a power loss.
func (n *testNode) crash() {
	n.cluster.mu.Lock()
	m := n.Manager
	n.Manager = nil
	n.cluster.mu.Unlock()
	if m != nil {
		n.fs = n.fs.Crash(nil)
		m.Close()
		_ = n.store.Close()
	}
}

func (n *testNode) BrokerEpoch() metadata.Index { return n.epoch }
func (n *testNode) Leased() bool                { return !n.unleased.Load() }

func (n *testNode) AlterISR(_ context.Context, changes []controller.ISRChange) error {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.cluster.proposals = append(n.cluster.proposals, changes...)
	return nil
}

func (n *testNode) partition() *Partition {
	n.cluster.t.Helper()
	p, err := n.Partition(testTopic, 0)
	n.cluster.must(err)
	return p
}

func (n *testNode) tryWrite(value string, acks Condition) (AppendInfo, error) {
	data, err := batch.NewBuilder(batch.None).Add(now(), []byte("k"), []byte(value)).Bytes()
	n.cluster.must(err)
	h, err := batch.Frame(data)
	n.cluster.must(err)
	return n.partition().Append(kafka.NoEpoch, &Write{Header: h, Data: data, Acks: acks})
}

// write appends one batch for each value, and returns the last one's required offset for full replication.
func (n *testNode) write(values ...string) (required RequiredOffset) {
	n.cluster.t.Helper()
	for _, value := range values {
		info, err := n.tryWrite(value, Synced)
		n.cluster.must(err)
		required = info.RequiredOffset
	}
	required.Condition = Replicated
	synctest.Wait()
	return required
}

func (n *testNode) records() log.Reader {
	l, err := n.store.Log(n.replicaID(), nil, now()) // which does not wake the replica
	n.cluster.must(err)
	n.cluster.t.Cleanup(l.Release)
	return l.Records()
}

func (n *testNode) replicaID() store.ReplicaID {
	p := n.partition()
	_, id, err := p.assignment(p.topic.meta.Load())
	n.cluster.must(err)
	return id
}

func (n *testNode) bounds() log.Bounds {
	bounds, err := n.records().Bounds()
	n.cluster.must(err)
	return bounds
}

func (n *testNode) wantLog(want ...string) {
	n.cluster.t.Helper()
	var got []string
	for copier := (log.Copier{Next: n.bounds().Start}); ; {
		extent, err := n.records().Copy(&copier, 1)
		n.cluster.must(err)
		if extent.Length == 0 {
			break
		}
		data, err := extent.Bytes()
		n.cluster.must(err)
		h, err := batch.ParseHeader(data)
		n.cluster.must(errors.Join(err, batch.Each(&h, data, func(r *batch.Record) bool {
			got = append(got, string(r.Value))
			return true
		})))
	}
	if !slices.Equal(got, want) {
		n.cluster.t.Fatalf("node %d holds %.20q, want %.20q", n.id, got, want)
	}
}

func (n *testNode) wantHighWatermark(want kafka.Offset) {
	n.cluster.t.Helper()
	if got := n.bounds().HighWatermark; got != want {
		n.cluster.t.Fatalf("the watermark of node %d is %d, want %d", n.id, got, want)
	}
}

func (n *testNode) dial(_ context.Context, leader kafka.NodeID) (Stream, error) {
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes[leader] == nil || c.nodes[leader].Manager == nil || c.isolated[leader] || c.isolated[n.id] {
		return nil, fmt.Errorf("node %d cannot be reached", leader)
	}
	ctx, cancel := context.WithCancel(context.Background())
	up, down := make(chan []byte, 4), make(chan []byte, 4)
	near := &pipeEnd{cluster: c, from: n.id, to: leader, out: up, in: down, closed: ctx.Done(), cancel: cancel}
	far := *near
	far.out, far.in = down, up
	c.streams = append(c.streams, near)
	go c.nodes[leader].Serve(ctx, n.id, &far)
	return near, nil
}

type pipeEnd struct {
	cluster  *cluster
	from, to kafka.NodeID
	in, out  chan []byte
	closed   <-chan struct{}
	cancel   context.CancelFunc
}

func (p *pipeEnd) Send(parts ...[]byte) error {
	frame := slices.Concat(parts...)
	p.cluster.mu.Lock()
	p.cluster.sentBytes += len(frame)
	p.cluster.mu.Unlock()
	select {
	case p.out <- frame:
		return nil
	case <-p.closed:
		return io.ErrClosedPipe
	}
}

func (p *pipeEnd) Receive() ([]byte, error) {
	select {
	case frame := <-p.in:
		return frame, nil
	case <-p.closed:
		return nil, io.EOF
	}
}

func (p *pipeEnd) Close() error {
	p.cancel()
	return nil
}
