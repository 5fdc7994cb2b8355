package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"
)

func (n *Node) listen() (err error) {
	settings := n.settings.Load()
	err = n.listenForClients()
	if err != nil {
		return err
	}
	if settings.ClusterListen != "" {
		n.cluster, err = n.bind(settings.ClusterListen, "other nodes", "--cluster-listen")
		if err != nil {
			return err
		}
	}
	return n.listenForHTTP()
}

// bind is openPort for the life of the node.
func (n *Node) bind(address, purpose, flag string) (net.Listener, error) {
	listener, err := n.openPort(address, purpose, flag)
	if err != nil {
		return nil, err
	}
	// Once a server has the listener, it is closed twice.
	n.closers = append(n.closers, always(func() { _ = listener.Close() }))
	return listener, nil
}

func (n *Node) openPort(address, purpose, flag string) (net.Listener, error) {
	listen := n.options.Machine.Listen
	if listen == nil {
		listen = func(address string) (net.Listener, error) { return net.Listen("tcp", address) }
	}
	listener, err := listen(address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf(
			"cannot listen for %s on %s: the port is already in use; stop what is using it, or choose another with %s",
			purpose, address, flag)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen for %s on %s: %w; choose another address with %s",
			purpose, address, failed.Err, flag)
	}
	return listener, err
}

// advertised returns the address that clients are told to use: the configured
// one, or else the listener's. A wildcard, which no client can dial, becomes
// the machine's name, and port 0 the port that was bound.
func advertised(configured, listen string, bound net.Addr) (string, uint16, error) {
	if configured == "" {
		configured = listen
	}
	host, portText, err := net.SplitHostPort(configured)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", 0, err
	}
	if port == 0 {
		port = uint64(bound.(*net.TCPAddr).Port)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
		if err != nil {
			return "", 0, fmt.Errorf("cannot tell which name to give clients: %w; set it with --advertise", err)
		}
	}
	return host, uint16(port), nil
}
