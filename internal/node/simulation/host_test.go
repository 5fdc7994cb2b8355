package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
	"github.com/partita-log/partita/internal/storage/store"
)

// host is a machine. It starts its node whenever that is down and due.
type host struct {
	id        kafka.NodeID
	disk      *disktest.FS
	bucket    *objecttest.Store // nil unless the scenario has one
	run       *run              // nil while it is down
	downUntil time.Time
	lanes     lanes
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
		r.err = err
		if err != nil {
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

// observe notes what has become of a host's run, and disturbs nothing.
func (w *world) observe(h *host) {
	r := h.run
	if r == nil {
		return
	}
	if n := r.started.Load(); n != nil && r.parts == nil {
		w.trace.add("n%d serves", h.id)
		r.parts = new(n.Parts())
	}
	if r.parts != nil {
		w.learn(r.parts.Quorum.Image())
	}
	select {
	case <-r.ended:
		switch {
		case r.disk.Stopped(), r.stopping && r.err == nil:
		case (w.budget == anyLoss || !w.sync) && strings.Contains(fmt.Sprint(r.err), "accept-loss"):
			// Otherwise no wiped disk has an only copy. Without log.sync it may seem to, since any crash casts doubt on
			// the other replicas. They must then turn out to have every record.
			w.acceptLoss(h)
		default:
			w.failf("n%d has stopped: %v", h.id, r.err)
		}
		h.run = nil
	default:
	}
}

// tend finishes a crash that has begun, or boots the host if that is due.
func (w *world) tend(h *host) {
	switch {
	case h.disk.Stopped():
		w.trace.add("n%d has reached its last write", h.id)
		w.strike(h, h.doom)
	case h.run == nil && !time.Now().Before(h.downUntil):
		w.trace.add("n%d boots", h.id)
		w.boot(h)
	}
}

// strike ends whatever runs on a host, at once.
func (w *world) strike(h *host, d *doom) {
	h.disk = d.after(h.disk)
	h.doom = nil
	h.downUntil = time.Now().Add(d.downtime)
	if d.silent {
		mend := w.cutOff(h.id, true, true)
		w.after(d.downtime, func() {
			w.resetAll(h)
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
