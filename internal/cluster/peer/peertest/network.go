// Package peertest is an in-memory network that behaves as TCP does on a bad
// day: it delays bytes, holds them behind a cut in one direction or both,
// resets connections, and refuses those to a port where nothing listens.
//
// It waits only on channels and timers, so it runs under testing/synctest.
package peertest

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// Network joins hosts, which are known by name. It is safe for concurrent use.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener // by address
	paths     map[direction]*path
	conns     map[*conn]struct{}
}

type direction struct{ from, to string }

// path is the state of one direction between two hosts.
type path struct {
	cut     bool
	delay   time.Duration
	changed signal
}

// New returns a network with no faults.
func New() *Network {
	return &Network{listeners: map[string]*listener{}, paths: map[direction]*path{}, conns: map[*conn]struct{}{}}
}

func (n *Network) path(from, to string) *path {
	if n.paths[direction{from, to}] == nil {
		n.paths[direction{from, to}] = &path{}
	}
	return n.paths[direction{from, to}]
}

// Cut holds back all that one host sends to another, a hang-up included, until Heal.
func (n *Network) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.path(from, to).cut = true
}

// Mend undoes one Cut.
func (n *Network) Mend(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.path(from, to)
	p.cut = false
	p.changed.raise()
}

// Delay makes what one host sends to another from now on take this long.
func (n *Network) Delay(from, to string, delay time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.path(from, to).delay = delay
}

// Heal ends every cut and delay.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.paths {
		p.cut, p.delay = false, 0
		p.changed.raise()
	}
}

// Reset breaks the connections between two hosts, and drops the bytes that are on their way.
func (n *Network) Reset(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if ends := (direction{c.local.host(), c.remote.host()}); ends == (direction{a, b}) ||
			ends == (direction{b, a}) {
			c.reset()
		}
	}
}

// Listen binds an address of the form host:port.
func (n *Network) Listen(hostPort string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[hostPort] != nil {
		return nil, &net.OpError{Op: "listen", Addr: address(hostPort), Err: syscall.EADDRINUSE}
	}
	n.listeners[hostPort] = &listener{network: n, address: address(hostPort)}
	return n.listeners[hostPort], nil
}

// Dialer returns the way for a host to connect to others. A dial across a cut waits for Heal.
func (n *Network) Dialer(host string) func(ctx context.Context, hostPort string) (net.Conn, error) {
	return func(ctx context.Context, hostPort string) (net.Conn, error) {
		local, remote := address(net.JoinHostPort(host, "0")), address(hostPort)
		n.mu.Lock()
		defer n.mu.Unlock()
		out, back := n.path(host, remote.host()), n.path(remote.host(), host)
		for (out.cut || back.cut) && ctx.Err() == nil {
			n.await(time.Time{}, ctx.Done(), out.changed.next())
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		l := n.listeners[hostPort]
		if l == nil {
			return nil, &net.OpError{Op: "dial", Addr: remote, Err: syscall.ECONNREFUSED}
		}
		up, down := &stream{path: out}, &stream{path: back}
		client := &conn{network: n, local: local, remote: remote, in: down, out: up}
		server := &conn{network: n, local: remote, remote: local, in: up, out: down}
		n.conns[client], n.conns[server] = struct{}{}, struct{}{}
		l.backlog = append(l.backlog, server)
		l.changed.raise()
		return client, nil
	}
}

// await releases the lock until either channel is ready, or until a time if that is set.
func (n *Network) await(until time.Time, a, b <-chan struct{}) {
	n.mu.Unlock()
	defer n.mu.Lock()
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-a:
	case <-b:
	case <-due:
	}
}

// signal wakes those who wait for a change. The network's lock guards it.
type signal struct{ waiting chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) raise() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

func (a address) host() string {
	host, _, _ := net.SplitHostPort(string(a)) // nothing listens at a malformed address
	return host
}

type listener struct {
	network *Network
	address address
	backlog []*conn
	closed  bool
	changed signal
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, net.ErrClosed
		}
		l.network.await(time.Time{}, l.changed.next(), nil)
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	for _, c := range l.backlog {
		c.reset()
	}
	l.closed, l.backlog = true, nil
	delete(l.network.listeners, string(l.address))
	l.changed.raise()
	return nil
}
