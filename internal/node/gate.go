package node

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// gate is a port for clients that refuses connections until the node has joined its cluster,
// as Kafka's does. That may take long, and a refusal is what sends every client to another node
// at once. Accepting and hanging up will not do: franz-go takes it for a mistake in its
// security settings, and fails its records.
type gate struct {
	listener int    // the index in clientPorts.listeners
	address  string // as the settings give it
	release  func() // gives up the hold on the port; it may be called twice
}

// shutGate closes a listener that has shown that its port can be had. One whose port was left to
// the system stays open, since nobody can know that port before the node has registered.
func (n *Node) shutGate(index int, address string) {
	_, portText, _ := net.SplitHostPort(address) // it has been bound
	if port, _ := strconv.Atoi(portText); port == 0 {
		return
	}
	g := gate{listener: index, address: address, release: closeAndHold(n.clients.listeners[index].Listener)}
	n.clients.gates = append(n.clients.gates, g)
	n.closers = append(n.closers, always(g.release))
}

// openGates listens again. Connections wait in the system's queue until the node serves them.
func (n *Node) openGates() error {
	for _, g := range n.clients.gates {
		g.release()
		listener, err := n.bindForClients(g.address)
		if err != nil {
			return err
		}
		n.clients.listeners[g.listener].Listener = listener
	}
	return nil
}

func (n *Node) bindForClients(address string) (net.Listener, error) {
	return n.bind(address, "Kafka clients", "--listen")
}

// closeAndHold puts a socket that is bound, but does not listen, in a listener's place. It keeps other
// programs and outgoing connections from taking the port. Without it the node only risks
// a clear error in openGates, so a failure here is passed over.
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
