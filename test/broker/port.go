package broker

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Ports come from below the range that Linux and macOS give to outgoing
// connections, so no client can take one while its broker restarts.
const (
	firstPort    = 20000
	lastPort     = 32767
	portAttempts = 100
)

// port is a TCP port claimed by holding the UDP port of the same number. Other
// processes that use this package see the claim, and it ends with its owner.
type port struct {
	addr  string
	claim net.PacketConn
}

func reservePort() (port, error) {
	var err error
	for range portAttempts {
		var p port
		p, err = claimPort(firstPort + rand.IntN(lastPort-firstPort+1))
		if err == nil {
			return p, nil
		}
	}
	return port{}, fmt.Errorf("no free port from %d to %d: %w", firstPort, lastPort, err)
}

func claimPort(number int) (port, error) {
	addr := fmt.Sprintf("127.0.0.1:%d", number)
	claim, err := net.ListenPacket("udp", addr)
	if err != nil {
		return port{}, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		claim.Close()
		return port{}, err
	}
	listener.Close()
	return port{addr, claim}, nil
}

func (p port) release() { p.claim.Close() }
