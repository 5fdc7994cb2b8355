package peertest

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// windowBytes is how much may be unread before a writer waits.
const windowBytes = 1 << 20

// stream is one direction of a connection.
type stream struct {
	path    *path
	packets []packet
	unread  int
	broken  bool // by a reset
	deaf    bool // its reader has closed the connection
	changed signal
}

// packet without data is a hang-up.
type packet struct {
	data    []byte
	arrives time.Time
}

func (s *stream) push(data []byte) {
	s.packets = append(s.packets, packet{data, time.Now().Add(s.path.delay)})
	s.unread += len(data)
	s.changed.raise()
}

func (s *stream) pop(into []byte) (int, error) {
	head := &s.packets[0]
	if head.data == nil {
		return 0, io.EOF
	}
	n := copy(into, head.data)
	head.data = head.data[n:]
	if len(head.data) == 0 {
		s.packets = s.packets[1:]
	}
	s.unread -= n
	s.changed.raise()
	return n, nil
}

// conn is one end of a connection. The network's lock guards it.
type conn struct {
	network         *Network
	local, remote   address
	in, out         *stream
	readBy, writeBy time.Time
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

// obstacle returns what ends a read or write that has the given deadline.
func (c *conn) obstacle(deadline time.Time) error {
	switch {
	case c.in.deaf:
		return net.ErrClosed
	case c.in.broken:
		return syscall.ECONNRESET
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return os.ErrDeadlineExceeded
	default:
		return nil
	}
}

func (c *conn) Read(into []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		if err := c.obstacle(c.readBy); err != nil {
			return 0, err
		}
		wake := c.readBy
		if len(c.in.packets) > 0 && !c.in.path.cut {
			arrives := c.in.packets[0].arrives
			if !time.Now().Before(arrives) {
				return c.in.pop(into)
			}
			if wake.IsZero() || arrives.Before(wake) {
				wake = arrives
			}
		}
		c.network.await(wake, c.in.changed.next(), c.in.path.changed.next())
	}
}

func (c *conn) Write(data []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		if err := c.obstacle(c.writeBy); err != nil || len(data) == 0 {
			return 0, err
		}
		if c.out.deaf && !c.in.path.cut && !c.out.path.cut {
			return 0, syscall.EPIPE
		}
		if c.out.unread < windowBytes {
			c.out.push(bytes.Clone(data))
			return len(data), nil
		}
		c.network.await(c.writeBy, c.out.changed.next(), c.out.path.changed.next())
	}
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.in.deaf {
		return net.ErrClosed
	}
	c.in.deaf = true
	c.in.changed.raise()
	c.out.push(nil)
	delete(c.network.conns, c)
	return nil
}

// CloseWrite hangs up, but goes on reading.
func (c *conn) CloseWrite() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.out.push(nil)
	return nil
}

func (c *conn) reset() {
	for _, s := range []*stream{c.in, c.out} {
		s.broken, s.packets = true, nil
		s.changed.raise()
	}
	delete(c.network.conns, c)
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.readBy = t
	c.in.changed.raise()
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.writeBy = t
	c.out.changed.raise()
	return nil
}
