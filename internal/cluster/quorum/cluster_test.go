package quorum

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// cluster runs members on an in-memory network, within a bubble: every wait in these tests is on its clock.
type cluster struct {
	*testing.T
	net      *peertest.Network
	machines []*machine
}

// machine is a data directory and the command line that goes with it.
type machine struct {
	c      *cluster
	node   kafka.NodeID
	host   string
	fs     *disktest.FS
	raftID uint64
	level  metadata.Level

	peers           map[kafka.NodeID]string
	join            []string
	portless        bool
	recover, rejoin bool

	writeTime atomic.Int64 // how long each update of the table takes
	process   *process     // nil while it is off
}

type process struct {
	kill      context.CancelFunc
	ended     chan struct{}
	err       error // that it exited with
	transport *peer.Transport
	quorum    atomic.Pointer[Quorum] // nil until it is open
	diffs     atomic.Int32           // deltas that changed more than one topic
}

func inBubble(t *testing.T, test func(*cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, net: peertest.New()}
		defer func() { c.stop(c.machines...) }()
		test(c)
	})
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) machine(node kafka.NodeID) *machine {
	m := &machine{
		c: c, node: node, host: fmt.Sprintf("%c%d", 'a'+len(c.machines)%26, node), level: metadata.CurrentLevel,
	}
	m.wipe()
	c.machines = append(c.machines, m)
	return m
}

func (m *machine) address() string { return m.host + ":9093" }

func (m *machine) wipe() {
	m.fs, m.raftID = disktest.New(), 1+rand.Uint64N(1<<62)
	m.c.must(Found(m.fs, m.raftID))
}

// founders returns machines with the ids from 0, which have not been started.
func (c *cluster) founders(count int) (machines []*machine) {
	for node := range kafka.NodeID(count) {
		machines = append(machines, c.machine(node))
	}
	introduce(machines...)
	return machines
}

func introduce(machines ...*machine) {
	peers := map[kafka.NodeID]string{}
	for _, m := range machines {
		peers[m.node], m.peers = m.address(), peers
	}
}

func (c *cluster) found(count int) []*machine {
	c.Helper()
	machines := c.founders(count)
	c.start(machines...)
	c.awaitLeader(machines...)
	return machines
}

func (c *cluster) joiner(node kafka.NodeID, through *machine) *machine {
	m := c.machine(node)
	m.join = []string{through.address()}
	c.start(m)
	return m
}

func (c *cluster) start(machines ...*machine) {
	for _, m := range machines {
		ctx, kill := context.WithCancel(context.Background())
		p := &process{kill: kill, ended: make(chan struct{})}
		options := Options{
			FS: slowFS{m.fs, m, ctx}, NodeID: m.node, RaftID: m.raftID, Peers: m.peers, Join: m.join, OnFull: func() {},
			RenewRaftID: m.renewRaftID,
			Logger:      slog.New(slog.NewTextHandler(c.Output(), nil)).With("host", m.host),
		}
		if !m.portless {
			listener, err := c.net.Listen(m.address())
			c.must(err)
			p.transport = peer.New(peer.Options{
				Node: m.node, RaftID: m.raftID, Level: m.level, Address: m.address(), Peers: m.peers,
				Listener: listener, Dial: c.net.Dialer(m.host), Logger: options.Logger,
			})
			options.Transport = p.transport
		}
		m.process = p
		repair := m.repair()
		go func() {
			defer close(p.ended)
			p.err = m.run(ctx, p, options, repair)
		}()
	}
}

func (m *machine) repair() Repair {
	return Repair{Recover: m.recover, Rejoin: m.rejoin}
}

func (m *machine) renewRaftID() (uint64, error) {
	m.raftID = 1 + rand.Uint64N(1<<62)
	return m.raftID, nil
}

func (m *machine) run(ctx context.Context, p *process, options Options, repair Repair) error {
	if p.transport != nil {
		defer p.transport.Close()
	}
	if err := Form(ctx, options, repair); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var last *metadata.Image
	options.RaftID, options.OnFault = m.raftID, fail
	options.OnDelta = func(d metadata.Delta) {
		if last != nil && (d.Before != last || d.After.Index() < last.Index()) {
			m.c.Errorf("%s: a delta from %d to %d follows the image %d",
				m.host, d.Before.Index(), d.After.Index(), last.Index())
		}
		if last != nil && len(d.Topics) > 1 {
			p.diffs.Add(1)
		}
		last = d.After
	}
	q, err := Open(options)
	if err != nil {
		return err
	}
	p.quorum.Store(q)
	<-ctx.Done()
	return errors.Join(context.Cause(ctx), q.Close())
}

// stop ends processes as kill -9 would.
func (c *cluster) stop(machines ...*machine) {
	for _, m := range machines {
		if p := m.process; p != nil {
			m.fs = m.fs.Kill()
			if p.transport != nil {
				p.transport.Close()
			}
			p.kill()
			<-p.ended
			m.process = nil
		}
	}
}

func (c *cluster) restart(machines ...*machine) {
	c.stop(machines...)
	c.start(machines...)
}

// q returns nil unless the machine's quorum is open.
func (m *machine) q() *Quorum {
	if m.process == nil || m.exited() {
		return nil
	}
	return m.process.quorum.Load()
}

func (m *machine) exited() bool {
	select {
	case <-m.process.ended:
		return true
	default:
		return false
	}
}

func (c *cluster) isolate(m *machine) {
	for _, other := range c.machines {
		if other != m {
			c.net.Cut(m.host, other.host)
			c.net.Cut(other.host, m.host)
		}
	}
}

// eventually returns how long it took.
func (c *cluster) eventually(what string, holds func() bool) time.Duration {
	c.Helper()
	began := time.Now()
	for synctest.Wait(); !holds(); synctest.Wait() {
		if time.Since(began) > time.Minute {
			c.Fatalf("waited in vain until %s:\n%s", what, c.describe())
		}
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(began)
}

func (c *cluster) describe() string {
	var lines []string
	for _, m := range c.machines {
		if q := m.q(); q != nil {
			v := q.view.Get()
			lines = append(lines, fmt.Sprintf("%s: leader %d, term %d, image %d, %+v",
				m.host, v.leader, v.term, q.Image().Index(), v.membership.members))
		} else if m.process != nil && m.exited() {
			lines = append(lines, fmt.Sprintf("%s: exited with %v", m.host, m.process.err))
		}
	}
	return strings.Join(lines, "\n")
}

// agreed returns the leader if the machines all follow one of their number, and have one membership and image.
func agreed(machines []*machine) *machine {
	if slices.ContainsFunc(machines, func(m *machine) bool { return m.q() == nil }) {
		return nil
	}
	first := machines[0].q().view.Get()
	var leader *machine
	for _, m := range machines {
		v := m.q().view.Get()
		if v.leader != first.leader || v.term != first.term ||
			!slices.Equal(v.membership.members, first.membership.members) ||
			m.q().Image().Index() != machines[0].q().Image().Index() {
			return nil
		}
		if m.node == v.leader {
			leader = m
		}
	}
	return leader
}

// resolve waits until the machines agree, with as many voters as the membership should have, and returns their leader.
func (c *cluster) awaitLeader(machines ...*machine) (leader *machine) {
	c.Helper()
	c.eventually("the members agree", func() bool {
		leader = agreed(machines)
		if leader == nil {
			return false
		}
		members, voters := leader.q().Members()
		return len(voters) == WantedVoters(len(members))
	})
	for _, m := range machines {
		if m.q().ClusterID() != leader.q().ClusterID() ||
			!bytes.Equal(m.q().Image().Snapshot(), leader.q().Image().Snapshot()) {
			c.Fatalf("%s has the topics %q, and %s has %q",
				m.host, topicNames(m.q().Image()), leader.host, topicNames(leader.q().Image()))
		}
	}
	return leader
}

func (c *cluster) wantMembership(m *machine, want string) {
	c.Helper()
	c.eventually("the membership is "+want, func() bool {
		if m.q() == nil {
			return false
		}
		members, voters := m.q().Members()
		return fmt.Sprint(members, " of which ", voters, " vote") == want
	})
}

// wantExit requires a process to end by itself, with one line.
func (c *cluster) wantExit(m *machine, want string) {
	c.Helper()
	c.eventually(m.host+" exits", m.exited)
	if err := m.process.err; err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		c.Fatalf("%s exited with %v, want %q", m.host, err, want)
	}
	c.stop(m)
}

// create makes topics as the controller would.
func (c *cluster) create(m *machine, paddingBytes int, names ...string) {
	c.Helper()
	for _, name := range names {
		c.must(m.q().ReadIndex(c.Context()))
		c.must(m.q().Commit(c.Context(), creation(m.q(), name, paddingBytes)))
	}
}

func except(machines []*machine, unwanted ...*machine) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return slices.Contains(unwanted, m) })
}

// slowFS has tables whose updates take the machine's writeTime, which may change while they wait.
type slowFS struct {
	disk.FS
	m       *machine
	process context.Context
}

type slowTable struct {
	disk.Table
	slowFS
}

func (s slowFS) OpenTable(name string) (disk.Table, error) {
	table, err := s.FS.OpenTable(name)
	return slowTable{table, s}, err
}

func (s slowTable) Update(write func(disk.Writer) error) error {
	for began := time.Now(); s.process.Err() == nil; {
		left := time.Duration(s.m.writeTime.Load()) - time.Since(began)
		if left <= 0 {
			break
		}
		time.Sleep(min(left, 100*time.Millisecond))
	}
	return s.Table.Update(write)
}

func concurrently(count int, each func(i int)) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { each(i) })
	}
	all.Wait()
}
