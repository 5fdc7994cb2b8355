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

// door bounds the open connections without letting any client keep the others out. When there is no room for
// one more, it dismisses all that are waiting for their clients: to send a request, or to take a finished reply.
// A request that is being handled is left alone, so the server must keep those well below the limit.
type door struct {
	net.Listener
	limit  int
	left   chan struct{} // has a token after a guest has left
	closed context.Context
	close  context.CancelFunc

	mu     sync.Mutex
	guests map[*guest]struct{}
}

// newDoor counts the connection that waits for a place as one of maxConnections.
func newDoor(listener net.Listener, maxConnections int) *door {
	d := &door{Listener: listener, limit: maxConnections - 1, guests: map[*guest]struct{}{}}
	d.left = make(chan struct{}, 1)
	d.closed, d.close = context.WithCancel(context.Background())
	return d
}

func (d *door) Accept() (net.Conn, error) {
	conn, err := d.Listener.Accept()
	if err != nil {
		return nil, err
	}
	g := &guest{Conn: conn, door: d}
	for !d.admit(g) {
		select {
		case <-d.left:
		case <-time.After(patience / 4):
		case <-d.closed.Done():
			_ = conn.Close() // nothing was written
			return nil, net.ErrClosed
		}
	}
	return g, nil
}

func (d *door) Close() error {
	d.close()
	return d.Listener.Close()
}

// admit gives a guest a place, or else sets about making one.
func (d *door) admit(newcomer *guest) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if len(d.guests) < d.limit {
		newcomer.since = now
		d.guests[newcomer] = struct{}{}
		return true
	}
	for g := range d.guests {
		switch {
		case g.handled || now.Sub(g.since) < patience:
		case g.writing:
			_ = g.Conn.Close() // its client takes nothing more
			delete(d.guests, g)
		case g.reading:
			// Only reading ends, because the server also reads ahead while it has a reply to send. It then closes.
			g.dismissed = true
			_ = g.SetReadDeadline(now) // it fails only if the connection is closed
		}
	}
	return false
}

// crowded reports whether connections should close after their replies. Busy ones would never be dismissed.
func (d *door) crowded() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.guests) > d.limit/2
}

// guest is an open connection. The door's lock guards its state.
type guest struct {
	net.Conn
	door *door

	since            time.Time // when it was let in, or its last request had been handled
	handled          bool      // a handler is running
	reading, writing bool
	dismissed        bool
}

// mark sets one of the guest's flags, and reports whether it has been dismissed.
func (g *guest) mark(flag *bool, value bool) (dismissed bool) {
	g.door.mu.Lock()
	defer g.door.mu.Unlock()
	*flag = value
	return g.dismissed
}

// handle keeps the guest's place for the length of a call.
func (g *guest) handle(call func()) {
	g.mark(&g.handled, true)
	defer func() {
		g.door.mu.Lock()
		defer g.door.mu.Unlock()
		g.handled, g.since = false, time.Now()
	}()
	call()
}

func (g *guest) Read(data []byte) (int, error) {
	defer g.mark(&g.reading, false)
	if dismissed := g.mark(&g.reading, true); dismissed {
		return 0, &net.OpError{Op: "read", Err: net.ErrClosed}
	}
	return g.Conn.Read(data)
}

func (g *guest) Write(data []byte) (int, error) {
	g.mark(&g.writing, true)
	defer g.mark(&g.writing, false)
	return g.Conn.Write(data)
}

// CloseWrite is the server's last word before it lingers, so that a client that is still sending can read its reply.
func (g *guest) CloseWrite() error {
	g.mark(&g.writing, true)
	if halves, ok := g.Conn.(interface{ CloseWrite() error }); ok {
		return halves.CloseWrite()
	}
	return nil
}

func (g *guest) Close() error {
	err := g.Conn.Close()
	g.door.mu.Lock()
	defer g.door.mu.Unlock()
	delete(g.door.guests, g)
	select {
	case g.door.left <- struct{}{}:
	default:
	}
	return err
}
