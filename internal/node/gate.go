package node

import (
	"net"
	"sync/atomic"
)

// gate is a listener that hangs up on everyone until it is opened. A node may
// wait long for its cluster, and clients should try another meanwhile.
type gate struct {
	net.Listener
	open  atomic.Bool
	first chan net.Conn // the connection that found the gate open, if any; then closed
}

func newGate(listener net.Listener) *gate {
	g := &gate{Listener: listener, first: make(chan net.Conn, 1)}
	go func() {
		defer close(g.first)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return // whoever accepts next meets the same error, or need not know of it
			}
			if g.open.Load() {
				g.first <- conn
				return
			}
			_ = conn.Close() // nothing was written
		}
	}()
	return g
}

func (g *gate) Accept() (net.Conn, error) {
	if conn, ok := <-g.first; ok {
		return conn, nil
	}
	return g.Listener.Accept()
}
