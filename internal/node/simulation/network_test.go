package simulation

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// lanes divide a host's connections, so that some can stall while the rest go on.
// That is how a node gets records ahead of its metadata, or heartbeats through without records.
type lanes struct {
	opened       atomic.Uint32
	stalledUntil [5]atomic.Int64 // in Unix nanoseconds
}

// machine gives a run a network that falls silent with its disk, so that nothing gets out after the moment of a crash.
func (w *world) machine(h *host) node.Machine {
	disk, dial := h.disk, w.network.Dialer(hostName(h.id))
	wrap := func(c net.Conn, err error) (net.Conn, error) {
		if err != nil {
			return nil, err
		}
		lane := int(h.lanes.opened.Add(1)) % len(h.lanes.stalledUntil)
		open, closed := context.WithCancel(context.Background())
		return &conn{c, disk, &h.lanes.stalledUntil[lane], open, closed}, nil
	}
	machine := node.Machine{
		FS: disk,
		Listen: func(address string) (net.Listener, error) {
			l, err := w.network.Listen(address)
			return listener{l, wrap}, err
		},
		Dial: func(ctx context.Context, address string) (net.Conn, error) { return wrap(dial(ctx, address)) },
	}
	if w.tiering {
		machine.Bucket = h.bucket
	}
	return machine
}

type listener struct {
	net.Listener
	wrap func(net.Conn, error) (net.Conn, error)
}

func (l listener) Accept() (net.Conn, error) { return l.wrap(l.Listener.Accept()) }

type conn struct {
	net.Conn
	disk         *disktest.FS
	stalledUntil *atomic.Int64
	open         context.Context
	closed       context.CancelFunc
}

func (c *conn) Write(data []byte) (int, error) {
	if c.disk.Stopped() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *conn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if stall := time.Until(time.Unix(0, c.stalledUntil.Load())); stall > 0 && n > 0 {
		select {
		case <-time.After(stall):
		case <-c.open.Done():
			return 0, net.ErrClosed
		}
	}
	return n, err
}

func (c *conn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (w *world) resetAll(h *host) {
	for _, other := range w.hosts {
		w.network.Reset(hostName(h.id), hostName(other.id))
	}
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
		w.cuts[direction]--
		if w.cuts[direction] == 0 {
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
