package simulation

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/disk/disktest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/store"
)

// host is a machine. It starts its node whenever that is down and due.
type host struct {
	id        kafka.NodeID
	disk      *disktest.FS
	run       *run // nil while it is down
	downUntil time.Time
	doom      *doom             // how the run ends once its disk has stopped
	flipped   []store.ReplicaID // replicas whose content is not checked until the end
}

// doom is a crash. A host that stops dead leaves its peers waiting; a process that dies hangs up on them.
type doom struct {
	downtime time.Duration
	silent   bool
	after    func(*disktest.FS) *disktest.FS // what the next run finds
}

// run is one life of a node's process.
type run struct {
	disk    *disktest.FS
	started atomic.Pointer[node.Node]
	stop    func() // cleanly
	kill    func()
	ended   chan struct{}
	err     error // valid once it has ended

	parts    *node.Parts // nil until it has been seen to serve
	stopping bool
	views    map[store.ReplicaID]*view
}

// serving reports whether the node can be driven and checked.
func (h *host) serving() bool { return h.run != nil && h.run.parts != nil && !h.run.disk.Stopped() }

func (w *world) serving() (hosts []*host) {
	for _, h := range w.hosts {
		if h.serving() {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (w *world) boot(h *host) {
	settings, err := w.settings(h.id)
	w.must(err)
	alive, kill := context.WithCancel(context.Background())
	wanted, stop := context.WithCancel(alive)
	r := &run{disk: h.disk, stop: stop, kill: kill, ended: make(chan struct{}), views: map[store.ReplicaID]*view{}}
	h.run = r
	options := node.Options{Settings: settings, Logger: w.trace.logger(h.id), Machine: w.machine(h)}
	go func() {
		defer close(r.ended)
		defer kill()
		n, err := node.Start(wanted, options)
		if r.err = err; err != nil {
			return
		}
		r.started.Store(n)
		select {
		case <-wanted.Done():
		case <-n.Done():
		}
		if r.disk.Stopped() {
			r.err = n.Kill()
		} else {
			r.err = n.Stop()
		}
	}()
}

// tend follows a host through its life.
func (w *world) tend(h *host) {
	r := h.run
	if r == nil {
		if !time.Now().Before(h.downUntil) {
			w.trace.add("n%d boots", h.id)
			w.boot(h)
		}
		return
	}
	if n := r.started.Load(); n != nil && r.parts == nil {
		w.trace.add("n%d serves", h.id)
		r.parts = new(n.Parts())
	}
	if r.parts != nil {
		w.learn(r.parts.Quorum.Image())
	}
	if h.disk.Stopped() {
		w.trace.add("n%d has reached its last write", h.id)
		w.strike(h, h.doom)
	}
	select {
	case <-r.ended:
		if !r.disk.Stopped() && (!r.stopping || r.err != nil && r.parts != nil) {
			w.failf("n%d has stopped: %v", h.id, r.err)
		}
		h.run = nil
	default:
	}
}

// strike ends whatever runs on a host, at once.
func (w *world) strike(h *host, d *doom) {
	h.disk, h.doom, h.downUntil = d.after(h.disk), nil, time.Now().Add(d.downtime)
	if d.silent {
		mend := w.cutOff(h.id, true, true)
		w.after(d.downtime, func() {
			for _, other := range w.hosts {
				w.network.Reset(hostName(h.id), hostName(other.id))
			}
			mend()
		})
	}
	if h.run != nil {
		h.run.kill()
	}
}

func powerLoss(rng *rand.Rand) func(*disktest.FS) *disktest.FS {
	return func(disk *disktest.FS) *disktest.FS { return disk.Crash(rng) }
}

// machine gives a run a network that falls silent with its disk, so that nothing gets out after the moment of a crash.
func (w *world) machine(h *host) node.Machine {
	disk, dial := h.disk, w.network.Dialer(hostName(h.id))
	return node.Machine{
		FS: disk,
		Listen: func(address string) (net.Listener, error) {
			l, err := w.network.Listen(address)
			return mortalListener{l, disk}, err
		},
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			c, err := dial(ctx, address)
			return mortalConn{c, disk}, err
		},
	}
}

type mortalListener struct {
	net.Listener
	disk *disktest.FS
}

func (l mortalListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return mortalConn{c, l.disk}, err
}

type mortalConn struct {
	net.Conn
	disk *disktest.FS
}

func (c mortalConn) Write(data []byte) (int, error) {
	if c.disk.Stopped() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// connectAll gives the links from a host their usual delay.
func (w *world) connectAll(h *host) {
	for _, to := range w.hosts {
		w.network.Delay(hostName(h.id), hostName(to.id), w.usualDelay(h.id, to.id))
	}
}

func (w *world) usualDelay(from, to kafka.NodeID) time.Duration {
	return upTo(rand.New(rand.NewPCG(w.seed, 100+uint64(from*10+to))), w.latency)
}

// cut holds back one direction until the returned function is called, and every other cut of it has ended.
func (w *world) cut(from, to kafka.NodeID) (mend func()) {
	direction := [2]kafka.NodeID{from, to}
	w.cuts[direction]++
	w.network.Cut(hostName(from), hostName(to))
	return sync.OnceFunc(func() {
		if w.cuts[direction]--; w.cuts[direction] == 0 {
			w.network.Mend(hostName(from), hostName(to))
		}
	})
}

// cutOff is cut for what a node hears, what it says, or both.
func (w *world) cutOff(id kafka.NodeID, deaf, mute bool) (mend func()) {
	var mends []func()
	for _, other := range w.hosts {
		if deaf {
			mends = append(mends, w.cut(other.id, id))
		}
		if mute {
			mends = append(mends, w.cut(id, other.id))
		}
	}
	return func() {
		for _, mend := range mends {
			mend()
		}
	}
}
