package peer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	// sendTimeout is how long a peer may take over each megabyte that is sent to it.
	sendTimeout = 30 * time.Second
	// growthBytes is the least by which a receive buffer grows. It grows as bytes arrive, not as they are promised.
	growthBytes = 64 << 10
	// keptBufferBytes is the largest buffer that outlives a smaller message.
	keptBufferBytes = 8 << 20
)

var errTooLarge = errors.New("the message is too large")

// Conn is one connection. Send and Close are safe for concurrent use; one goroutine at a time may Receive.
type Conn struct {
	socket   net.Conn
	remote   Identity
	maxBytes int
	limit    int             // on what is received, if that is lower
	ctx      context.Context // ends when the connection is closed on this side
	cancel   context.CancelFunc
	sending  chan struct{} // holds a token during a Send
	reader   *bufio.Reader
	sealer   *bufio.Writer // gathers a message's parts into TLS records; nil without TLS
	buffer   []byte
}

// newConn starts with the limits of a handshake, and calls release once the connection is closed.
func (t *Transport) newConn(socket net.Conn, release func()) *Conn {
	c := &Conn{
		socket: socket, maxBytes: maxHelloBytes, sending: make(chan struct{}, 1),
		reader: bufio.NewReaderSize(socket, 16<<10),
	}
	c.ctx, c.cancel = context.WithCancel(t.ctx)
	context.AfterFunc(c.ctx, func() {
		_ = socket.Close() // nothing is buffered on this side, and sizes show a cut message without a TLS farewell
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.conns, c)
		release()
	})
	return c
}

// establish ends a handshake that succeeded. The caller holds t.mu.
func (t *Transport) establish(c *Conn, service Service, remote Identity, address string) {
	c.remote, c.maxBytes = remote, service.maxMessageBytes()
	t.found(remote, address)
	if c.ctx.Err() == nil {
		t.conns[c] = struct{}{}
	}
}

// Remote returns the node at the other end.
func (c *Conn) Remote() kafka.NodeID { return c.remote.Node }

// Identity returns all that the other end said about itself. Send it only what its Level knows.
func (c *Conn) Identity() Identity { return c.remote }

// Send writes one message, the concatenation of parts, and keeps none of them.
// Unless the message was too large, a failure closes the connection.
func (c *Conn) Send(parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > c.maxBytes {
		return fmt.Errorf("%w: %d bytes, of at most %d", errTooLarge, size, c.maxBytes)
	}
	c.sending <- struct{}{}
	defer func() { <-c.sending }()
	frame := append(net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(size))}, parts...)
	err := errors.Join(c.ctx.Err(), c.socket.SetWriteDeadline(time.Now().Add(sendTimeout*time.Duration(1+size>>20))))
	if err == nil {
		err = c.write(frame)
	}
	if err != nil {
		c.cancel()
	}
	return err
}

func (c *Conn) write(frame net.Buffers) error {
	if c.sealer == nil {
		_, err := frame.WriteTo(c.socket)
		return err
	}
	_, _ = frame.WriteTo(c.sealer) // Flush repeats any error
	return c.sealer.Flush()
}

// Limit lowers the size of the messages that Receive accepts.
func (c *Conn) Limit(bytes int) { c.limit = min(bytes, c.maxBytes) }

// Receive waits for the next message, which is valid until the next call. A failure closes the connection.
func (c *Conn) Receive() ([]byte, error) {
	if err := c.readMessage(); err != nil {
		c.cancel()
		return nil, err
	}
	return c.buffer, nil
}

// ReceiveWithin is Receive with a limit on the wait, for a peer that is never silent for long.
func (c *Conn) ReceiveWithin(limit time.Duration) ([]byte, error) {
	// These fail only on a closed connection, which Receive reports.
	_ = c.socket.SetReadDeadline(time.Now().Add(limit))
	defer func() { _ = c.socket.SetReadDeadline(time.Time{}) }()
	return c.Receive()
}

func (c *Conn) readMessage() error {
	var header [4]byte
	if _, err := io.ReadFull(c.reader, header[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(header[:]))
	if limit := cmp.Or(c.limit, c.maxBytes); size < 0 || size > limit {
		return fmt.Errorf("%w: %d bytes, of at most %d", errTooLarge, size, limit)
	}
	c.buffer = c.buffer[:0]
	if cap(c.buffer) > max(keptBufferBytes, 2*size) {
		c.buffer = nil
	}
	for have := 0; have < size; have = len(c.buffer) {
		end := min(size, max(cap(c.buffer), 2*have, growthBytes))
		c.buffer = slices.Grow(c.buffer, end-have)[:end]
		if _, err := io.ReadFull(c.reader, c.buffer[have:]); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the connection, and with it any Send or Receive. It never fails.
func (c *Conn) Close() error {
	c.cancel()
	return nil
}
