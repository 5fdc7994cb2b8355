//go:build linux

package faults

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/partita-log/partita/test/broker"
)

// diallerAt is where the first message on a connection between nodes has the
// sender's node id. That part of the handshake is the same in every release.
const diallerAt = 36

// direction is the way that bytes go, whichever node dialled.
type direction struct{ from, to int32 }

// network is a proxy in front of every cluster port. Clients do not go through it.
type network struct {
	t *testing.T

	mu    sync.Mutex
	links map[direction]*link
}

// link carries one direction. While its gate is shut nothing arrives, not even a
// hang-up; afterwards all of that does, late, as when TCP sends lost packets again.
type link struct {
	gate

	// Guarded by the network's lock.
	rejecting bool
	conns     map[net.Conn]struct{} // dialled in this direction
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t, links: map[direction]*link{}}
	t.Cleanup(n.mend)
	return n
}

// route starts a node's proxy and returns its address.
func (n *network) route(node *broker.Broker) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	n.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go n.relay(conn, node)
		}
	}()
	return listener.Addr().String(), nil
}

func (n *network) relay(dialler net.Conn, node *broker.Broker) {
	defer dialler.Close()
	incoming := bufio.NewReader(dialler)
	hello, err := incoming.Peek(diallerAt + 4)
	if err != nil {
		return
	}
	from := int32(binary.BigEndian.Uint32(hello[diallerAt:]))
	forth, back := n.link(direction{from, node.ID}), n.link(direction{node.ID, from})
	if !n.admit(forth, dialler) {
		return
	}
	defer n.forget(forth, dialler)
	forth.pass()
	target, err := net.Dial("tcp", node.ClusterAddr)
	if err != nil {
		back.pass()
		return
	}
	go func() {
		defer target.Close()
		forth.carry(target, incoming)
	}()
	back.carry(dialler, target)
}

// carry copies until either side fails.
func (l *link) carry(to io.Writer, from io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := from.Read(buffer)
		l.pass()
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

func (n *network) link(d direction) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[d] == nil {
		n.links[d] = &link{conns: map[net.Conn]struct{}{}}
	}
	return n.links[d]
}

func (n *network) admit(l *link, conn net.Conn) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !l.rejecting {
		l.conns[conn] = struct{}{}
	}
	return !l.rejecting
}

func (n *network) forget(l *link, conn net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(l.conns, conn)
}

// reject hangs up on a direction's connections, present and future, as some
// firewalls do. To the dialler that looks like a dead node.
func (n *network) reject(d direction) {
	l := n.link(d)
	n.mu.Lock()
	defer n.mu.Unlock()
	l.rejecting = true
	for conn := range l.conns {
		conn.Close()
	}
}

func (n *network) mend() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		l.rejecting = false
		l.open()
	}
}
