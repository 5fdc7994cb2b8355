package partitatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// port is a loopback port that is bound but not listened on. That keeps other
// tests from being given it while its node is down, and refuses connections meanwhile.
type port struct {
	socket int
	addr   string
}

func reservePort() (*port, error) {
	syscall.ForkLock.RLock() // so that no child process inherits the socket
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(socket)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, fmt.Errorf("cannot reserve a port: %w", err)
	}
	// Sharing comes after binding, or the port chosen could be another node's.
	bindErr := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, err := unix.Getsockname(socket)
	if err := cmp.Or(bindErr, err, share(socket)); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot reserve a port: %w", err), unix.Close(socket))
	}
	return &port{socket, fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)}, nil
}

func (p *port) release() error { return unix.Close(p.socket) }

func share(socket int) error {
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
}

// listen is net.Listen for a port that may be reserved.
func listen(address string) (net.Listener, error) {
	sharing := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var shareErr error
		err := conn.Control(func(socket uintptr) { shareErr = share(int(socket)) })
		return cmp.Or(err, shareErr)
	}}
	return sharing.Listen(context.Background(), "tcp", address)
}
