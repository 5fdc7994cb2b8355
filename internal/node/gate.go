package node

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/server/api"
)

// gate is a port for clients that refuses connections while the node is not part of a quorum: until it
// has joined its cluster, as Kafka's does, and once it has been cut off for long. Only a refusal sends
// every client to another node. After a hang-up franz-go may blame its security settings and fail its
// records, and a group member of kafka-go asks the same node for ever.
type gate struct {
	listen func() (net.Listener, error)
	addr   net.Addr

	mu       sync.Mutex
	changed  *sync.Cond
	listener net.Listener // nil while the gate is shut
	release  func()       // gives up the hold that a shut gate has on its port
	closed   bool
}

// gated replaces a listener, which has shown that its port can be had, by a shut gate. One whose port was
// left to the system stays as it is, since nobody can know that port before the node has registered.
func (n *Node) gated(listener net.Listener, address string) net.Listener {
	_, portText, _ := net.SplitHostPort(address) // it has been bound
	if port, _ := strconv.Atoi(portText); port == 0 {
		return listener
	}
	g := &gate{listener: listener, addr: listener.Addr()}
	g.listen = func() (net.Listener, error) { return n.openPort(address, clientsPurpose, clientsFlag) }
	g.changed = sync.NewCond(&g.mu)
	g.shut()
	n.clients.gates = append(n.clients.gates, g)
	n.closers = append(n.closers, g.Close)
	return g
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener != nil {
		g.release = closeAndHold(g.listener)
		g.listener = nil
	}
}

func (g *gate) open() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener != nil || g.closed {
		return nil
	}
	g.release()
	listener, err := g.listen()
	if err != nil {
		return err
	}
	g.listener = listener
	g.changed.Broadcast()
	return nil
}

// Accept waits while the gate is shut.
func (g *gate) Accept() (net.Conn, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.closed {
		listener := g.listener
		if listener == nil {
			g.changed.Wait()
			continue
		}
		g.mu.Unlock()
		socket, err := listener.Accept()
		g.mu.Lock()
		if err == nil || g.listener == listener {
			return socket, err
		}
	}
	return nil, net.ErrClosed
}

func (g *gate) Addr() net.Addr { return g.addr }

// Close never fails, and may be called again.
func (g *gate) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener != nil {
		_ = g.listener.Close() // nothing is written to a listener
	}
	g.release()
	g.listener, g.closed = nil, true
	g.changed.Broadcast()
	return nil
}

func (p *clientPorts) open() (err error) {
	for _, g := range p.gates {
		err = errors.Join(err, g.open())
	}
	return err
}

// openGates is for a node that has registered. Connections wait in the system's queue until it serves them.
func (n *Node) openGates() error {
	if err := n.clients.open(); err != nil || len(n.clients.gates) == 0 {
		return err
	}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(n.running)
	running.Go(func() { n.keepGates(ctx) })
	n.closers = append(n.closers, always(running.Wait), always(cancel))
	return nil
}

// keepGates shuts them once the node holds no more writes in the hope that the quorum comes back.
func (n *Node) keepGates(ctx context.Context) {
	const retryPause = time.Second
	for n.controller.AwaitLoss(ctx, api.ProducerPatience) {
		n.logger.Warn("refusing clients' connections until this node reaches a majority of the voters")
		for _, g := range n.clients.gates {
			g.shut()
		}
		if !n.controller.AwaitReturn(ctx) {
			return
		}
		for err := n.clients.open(); err != nil && clock.Sleep(ctx, retryPause); err = n.clients.open() {
			n.logger.Error("cannot take clients again", "error", err)
		}
	}
}

// closeAndHold puts a socket that is bound, but does not listen, in a listener's place. It keeps other
// programs and outgoing connections from taking the port. Without it the node only risks
// a clear error when it listens again, so a failure here is passed over.
func closeAndHold(listener net.Listener) (release func()) {
	address, err := boundAddress(listener)
	_ = listener.Close() // nothing was accepted
	if err != nil {
		return func() {}
	}
	family := unix.AF_INET
	if _, ok := address.(*unix.SockaddrInet6); ok {
		family = unix.AF_INET6
	}
	syscall.ForkLock.RLock() // so that no child process inherits the socket
	defer syscall.ForkLock.RUnlock()
	socket, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return func() {}
	}
	unix.CloseOnExec(socket)
	// The last run's connections may still have the port. From the bind on, it is not shared.
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	_ = unix.Bind(socket, address)
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 0)
	return sync.OnceFunc(func() { _ = unix.Close(socket) })
}

func boundAddress(listener net.Listener) (address unix.Sockaddr, err error) {
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(socket uintptr) { address, err = unix.Getsockname(int(socket)) })
	return address, errors.Join(controlErr, err)
}
