package httpport

import (
	"context"
	"net"
	"sync"
	"time"
)

// patience is how long a client may keep its connection waiting while others wait for a place.
// It lets about a thousand waiting connections in each second, whatever those ahead of them do.
const patience = 25 * time.Millisecond

// limitListener bounds the open connections without letting any client keep the others out. When there is no room for
// one more, it dismisses all that are waiting for their clients: to send a request, or to take a finished reply.
// A request that is being handled is left alone, so the server must keep those well below the limit.
type limitListener struct {
	net.Listener
	limit  int
	left   chan struct{} // has a token after a connection has left
	closed context.Context
	close  context.CancelFunc

	mu    sync.Mutex
	conns map[*limitedConn]struct{}
}

// newLimitListener counts the connection that waits for a place as one of maxConnections.
func newLimitListener(listener net.Listener, maxConnections int) *limitListener {
	l := &limitListener{Listener: listener, limit: maxConnections - 1, conns: map[*limitedConn]struct{}{}}
	l.left = make(chan struct{}, 1)
	l.closed, l.close = context.WithCancel(context.Background())
	return l
}

func (l *limitListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &limitedConn{Conn: conn, limiter: l}
	for !l.admit(c) {
		select {
		case <-l.left:
		case <-time.After(patience / 4):
		case <-l.closed.Done():
			_ = conn.Close() // nothing was written
			return nil, net.ErrClosed
		}
	}
	return c, nil
}

func (l *limitListener) Close() error {
	l.close()
	return l.Listener.Close()
}

// admit gives a connection a place, or else sets about making one.
func (l *limitListener) admit(newcomer *limitedConn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if len(l.conns) < l.limit {
		newcomer.since = now
		l.conns[newcomer] = struct{}{}
		return true
	}
	for c := range l.conns {
		switch {
		case c.handled || now.Sub(c.since) < patience:
		case c.writing:
			_ = c.Conn.Close() // its client takes nothing more
			delete(l.conns, c)
		case c.reading:
			// Only reading ends, because the server also reads ahead while it has a reply to send. It then closes.
			c.dismissed = true
			_ = c.SetReadDeadline(now) // it fails only if the connection is closed
		}
	}
	return false
}

// crowded reports whether connections should close after their replies. Busy ones would never be dismissed.
func (l *limitListener) crowded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns) > l.limit/2
}

// limitedConn is an open connection. The listener's lock guards its state.
type limitedConn struct {
	net.Conn
	limiter *limitListener

	since            time.Time // when it was let in, or its last request had been handled
	handled          bool      // a handler is running
	reading, writing bool
	dismissed        bool
}

// mark sets one of the connection's flags, and reports whether it has been dismissed.
func (c *limitedConn) mark(flag *bool, value bool) (dismissed bool) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	*flag = value
	return c.dismissed
}

// handle keeps the connection's place for the length of a call.
func (c *limitedConn) handle(call func()) {
	c.mark(&c.handled, true)
	defer func() {
		c.limiter.mu.Lock()
		defer c.limiter.mu.Unlock()
		c.handled, c.since = false, time.Now()
	}()
	call()
}

func (c *limitedConn) Read(data []byte) (int, error) {
	defer c.mark(&c.reading, false)
	if dismissed := c.mark(&c.reading, true); dismissed {
		return 0, &net.OpError{Op: "read", Err: net.ErrClosed}
	}
	return c.Conn.Read(data)
}

func (c *limitedConn) Write(data []byte) (int, error) {
	c.mark(&c.writing, true)
	defer c.mark(&c.writing, false)
	return c.Conn.Write(data)
}

// CloseWrite is the server's last word before it lingers, so that a client that is still sending can read its reply.
func (c *limitedConn) CloseWrite() error {
	c.mark(&c.writing, true)
	if halves, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return halves.CloseWrite()
	}
	return nil
}

func (c *limitedConn) Close() error {
	err := c.Conn.Close()
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	delete(c.limiter.conns, c)
	select {
	case c.limiter.left <- struct{}{}:
	default:
	}
	return err
}
