package network

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// partingTimeout is how long a client that has been hung up on may take to close its side.
const partingTimeout = 5 * time.Second

type connKey struct{}

// HangUp ends the connection whose Session.Serve was given ctx, in such a way that
// the client knows the fate of every request: those that have been served are
// answered, and no other is served. It never waits, and any goroutine may call it.
func HangUp(ctx context.Context) {
	c, ok := ctx.Value(connKey{}).(*conn)
	if !ok {
		return
	}
	if already := c.parting.Swap(true); !already {
		c.interruptRead()
	}
}

// stopped returns an error once no further request may start.
func (c *conn) stopped() error {
	if c.parting.Load() {
		return context.Canceled
	}
	return c.ctx.Err()
}

// part follows the last reply. Closing a socket with unread bytes would reset
// the connection, and a reset can discard replies that the client has yet to read.
func (c *conn) part() {
	socket, ok := c.socket.(interface{ CloseWrite() error })
	if !ok || socket.CloseWrite() != nil {
		return
	}
	for deadline := time.Now().Add(partingTimeout); time.Now().Before(deadline); {
		_ = c.socket.SetReadDeadline(deadline) // the read reports a closed socket
		if c.ctx.Err() != nil {
			return
		}
		// HangUp's own interruption may come as late as this.
		if _, err := io.Copy(io.Discard, c.socket); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}
