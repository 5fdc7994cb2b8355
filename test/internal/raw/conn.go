// Package raw speaks the Kafka protocol with no client in between: it sends
// exactly the version and bytes that it is given, and never retries.
package raw

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	ioTimeout     = 2 * time.Minute
	maxReplyBytes = 128 << 20
)

// ErrClosed means that the broker hung up.
var ErrClosed = errors.New("the broker closed the connection")

// Conn is one connection. Requests may be pipelined.
type Conn struct {
	// ClientID goes into the header of each request.
	ClientID string

	conn        net.Conn
	correlation int32
}

// Call is a request that has been framed and whose reply may be read.
type Call struct {
	// Frame is the request as it goes on the wire, size included.
	Frame []byte
	// Response is what Receive decodes into. It has the request's version.
	Response kmsg.Response

	correlation int32
}

// Dial connects to a broker.
func Dial(addr string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, ioTimeout)
	if err != nil {
		return nil, err
	}
	return &Conn{ClientID: "raw", conn: conn}, nil
}

// Close hangs up.
func (c *Conn) Close() { c.conn.Close() }

// Prepare frames a request without sending it.
func (c *Conn) Prepare(req kmsg.Request) Call {
	c.correlation++
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.ClientID)).AppendRequest(nil, req, c.correlation)
	return Call{Frame: frame, Response: req.ResponseKind(), correlation: c.correlation}
}

// Write sends any bytes.
func (c *Conn) Write(data []byte) error {
	if err := c.conn.SetWriteDeadline(time.Now().Add(ioTimeout)); err != nil {
		return err
	}
	_, err := c.conn.Write(data)
	return hangUp(err)
}

// Do sends a request and reads its reply.
func (c *Conn) Do(req kmsg.Request) (kmsg.Response, error) {
	call := c.Prepare(req)
	if err := c.Write(call.Frame); err != nil {
		return nil, err
	}
	return call.Response, c.Receive(call)
}

// Receive reads the next reply, which must be the one to call. The reply must
// encode back to the same bytes: the decoder alone forgives trailing bytes and
// nulls where none are allowed, and some clients do not.
func (c *Conn) Receive(call Call) error {
	frame, err := c.readFrame()
	if err != nil {
		return hangUp(err)
	}
	resp, reader := call.Response, kbin.Reader{Src: frame}
	if got := reader.Int32(); got != call.correlation {
		return fmt.Errorf("got the reply to request %d, want the one to %d", got, call.correlation)
	}
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&reader)
	}
	if err := resp.ReadFrom(reader.Src); err != nil {
		return fmt.Errorf("decode a %s v%d reply: %w", kmsg.NameForKey(resp.Key()), resp.GetVersion(), err)
	}
	if again := resp.AppendTo(nil); !bytes.Equal(again, reader.Src) {
		return fmt.Errorf("a %s v%d reply is not in canonical form:\n got %.300x\nwant %.300x",
			kmsg.NameForKey(resp.Key()), resp.GetVersion(), reader.Src, again)
	}
	return nil
}

func (c *Conn) readFrame() ([]byte, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(ioTimeout)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c.conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxReplyBytes {
		return nil, fmt.Errorf("a reply claims %d bytes", size)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.conn, frame)
	return frame, err
}

func hangUp(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return ErrClosed
	}
	return err
}
