package network

import (
	"container/list"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
)

var errFull = errors.New(
	"there is no room for more; raise max.connections, the limit on open files or the node's memory")

// census counts the open connections.
type census struct {
	mu        sync.Mutex
	total     int
	byAddress map[netip.Addr]*list.List // of net.Conn, the oldest first
}

// Connections returns how many are open, and how many may be.
func (s *Server) Connections() (open, limit int) {
	s.connections.mu.Lock()
	defer s.connections.mu.Unlock()
	return s.connections.total, s.Limits().MaxConnections
}

func addressOf(socket net.Conn) netip.Addr {
	tcp, _ := socket.RemoteAddr().(*net.TCPAddr) // all that are not TCP count as one
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}

// enter counts a connection until leave is called, or says why there is no room for it.
// The caller must close a connection that it has displaced.
func (c *census) enter(socket net.Conn, limits Limits) (leave func(), displaced net.Conn, err error) {
	from := addressOf(socket)
	limit, overridden := limits.MaxByAddress[from]
	if !overridden {
		limit = limits.MaxPerAddress
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	own := c.byAddress[from]
	if own == nil {
		own = list.New()
	}
	switch {
	case own.Len() >= limit && overridden:
		return nil, nil, errors.New("its address has as many as max.connections.per.ip.overrides allows")
	case own.Len() >= limit:
		return nil, nil, fmt.Errorf("its address has %d; raise max.connections.per.ip", limit)
	case c.total >= limits.MaxConnections:
		displaced = c.displace(max(limits.MaxConnections/2, own.Len()+1))
		if displaced == nil {
			return nil, nil, fmt.Errorf("%d are open, and %w", c.total, errFull)
		}
	}
	c.total, c.byAddress[from] = c.total+1, own
	place := own.PushBack(socket)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.total--
		own.Remove(place)
		if own.Len() == 0 && c.byAddress[from] == own {
			delete(c.byAddress, from)
		}
	}, displaced, nil
}

// displace takes the newest connection of an address that has more than its share, so that one machine
// cannot lock out all others.
func (c *census) displace(share int) net.Conn {
	for _, sockets := range c.byAddress {
		if sockets.Len() > share {
			return sockets.Remove(sockets.Back()).(net.Conn)
		}
	}
	return nil
}
