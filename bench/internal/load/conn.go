package load

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	ioTimeout     = 2 * time.Minute
	maxReplyBytes = 2 * fetchMaxBytes
	correlationAt = 8 // in a request's frame
	// replyHeaderBytes is a correlation id and an empty list of tags.
	replyHeaderBytes = 5
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench"))

// conn carries pipelined requests of flexible versions.
type conn struct {
	socket         net.Conn
	reader         *bufio.Reader // so that a small reply takes one system call
	sent, received uint32
	reply          []byte
}

// Endpoint says where connections go. They take the addresses in turn.
type Endpoint struct {
	Addrs []string
	TLS   *tls.Config // nil for plain text
}

// At is one broker, in plain text.
func At(addr string) Endpoint { return Endpoint{Addrs: []string{addr}} }

func (e Endpoint) dial(ctx context.Context, connection int) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: ioTimeout}).DialContext(ctx, "tcp", e.Addrs[connection%len(e.Addrs)])
	if err != nil {
		return nil, err
	}
	if e.TLS != nil {
		socket = tls.Client(socket, e.TLS)
	}
	return &conn{socket: socket, reader: bufio.NewReader(socket)}, nil
}

func (c *conn) close() { c.socket.Close() }

func (c *conn) inFlight() int { return int(c.sent - c.received) }

// send writes the next correlation id into frame, and frame to the socket.
func (c *conn) send(frame []byte) error {
	binary.BigEndian.PutUint32(frame[correlationAt:], c.sent)
	c.sent++
	if err := c.socket.SetDeadline(time.Now().Add(ioTimeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(frame)
	return err
}

// receive decodes the oldest request's reply. Its byte slices are valid until the next call.
func (c *conn) receive(into kmsg.Response) error {
	var prefix [4]byte
	if _, err := io.ReadFull(c.reader, prefix[:]); err != nil {
		return fmt.Errorf("read a reply: %w", err)
	}
	size := int(binary.BigEndian.Uint32(prefix[:]))
	if size < replyHeaderBytes || size > maxReplyBytes {
		return fmt.Errorf("a reply claims %d bytes; allowed %d to %d", size, replyHeaderBytes, maxReplyBytes)
	}
	c.reply = slices.Grow(c.reply[:0], size)[:size]
	if _, err := io.ReadFull(c.reader, c.reply); err != nil {
		return fmt.Errorf("read a reply: %w", err)
	}
	if id := binary.BigEndian.Uint32(c.reply); id != c.received {
		return fmt.Errorf("got the reply to request %d while waiting for %d", id, c.received)
	}
	c.received++
	return into.ReadFrom(c.reply[replyHeaderBytes:])
}
