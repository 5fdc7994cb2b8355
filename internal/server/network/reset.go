package network

import (
	"errors"
	"net"
)

// A stream that ends before the first answer is how a broker says that it expects TLS or a login.
// franz-go does not retry after that, and fails its records. After a reset every client tries
// again. So a connection is reset if the node itself is the reason for ending it unanswered.

// ErrUnavailable marks a Session's error that is no fault of the client's, which should try again or elsewhere.
var ErrUnavailable = errors.New("this node cannot serve it for now")

// resetOnClose holds until conn.close. The kernel honours it too, when the process is killed.
func resetOnClose(socket net.Conn) { setLinger(socket, 0) }

func setLinger(socket net.Conn, seconds int) {
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(seconds) // it fails only if the socket is closed
	}
}

// close ends a connection for a cause. It never discards a reply, other than one to a greeting.
func (c *conn) close(cause error) {
	ours := errors.Is(cause, ErrUnavailable) || errors.Is(cause, errNoMemory) || c.server.serving.Err() != nil
	if ours && !c.answered {
		_ = c.raw.Close() // without TLS's last message, which a client reads as the end of the stream
		return
	}
	const sendTheRest = -1
	setLinger(c.raw, sendTheRest)
	_ = c.socket.Close() // TLS writes a last message, which may wait
}
