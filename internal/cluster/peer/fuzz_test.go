package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
)

// recording is a socket that plays back what a peer sent, and keeps what it is told.
type recording struct {
	net.Conn
	sent  io.Reader
	heard bytes.Buffer
}

func (r *recording) Read(into []byte) (int, error)  { return r.sent.Read(into) }
func (r *recording) Write(data []byte) (int, error) { return r.heard.Write(data) }
func (*recording) Close() error                     { return nil }
func (*recording) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*recording) SetDeadline(time.Time) error      { return nil }
func (*recording) SetReadDeadline(time.Time) error  { return nil }
func (*recording) SetWriteDeadline(time.Time) error { return nil }

type closedListener struct{ net.Listener }

func (closedListener) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (closedListener) Close() error              { return nil }

// facing returns node 1, every connection of which is the socket.
func facing(t *testing.T, socket net.Conn, security *TLS) *Transport {
	transport := New(Options{
		Node: 1, Level: oldestLevel, Listener: closedListener{}, TLS: security, Logger: slog.New(slog.DiscardHandler),
		Dial: func(context.Context, string) (net.Conn, error) { return socket, nil },
	})
	t.Cleanup(transport.Close)
	transport.SetMembership(ours)
	return transport
}

// FuzzHandshake plays bytes to both ends of a handshake, with and without TLS.
// With sealed they start with a hello's body, which a fuzzer could not give a checksum.
func FuzzHandshake(f *testing.F) {
	ca := certtest.NewAuthority(f)
	node := tlsOf(f, ca, ca, nodeName)
	from := Identity{
		Cluster: ours.Cluster, Generation: ours.Generation, Level: oldestLevel, oldestLevel: oldestLevel,
		Address: "n0:1",
	}
	_, _, body, _ := envelope.Open(hello{service: LogEnds, to: 1, from: from}.encode())
	opening := &recording{sent: bytes.NewReader(nil)}
	_ = tls.Client(opening, node.config(x509.ExtKeyUsageServerAuth)).Handshake() // nobody answers
	f.Add(body, framed([]byte("x")), true)
	f.Add(opening.heard.Bytes(), []byte{}, false)
	f.Add(framed(hello{reason: tlsDiffers}.encode()), []byte{}, false)
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"), []byte{}, false)

	f.Fuzz(func(t *testing.T, first, rest []byte, sealed bool) {
		if sealed {
			first = framed(envelope.Seal(kindHello, helloVersion, first))
		}
		for _, security := range []*TLS{nil, node} {
			incoming := &recording{sent: bytes.NewReader(slices.Concat(first, rest))}
			transport := facing(t, &recording{sent: bytes.NewReader(slices.Concat(first, rest))}, security)
			served := false
			transport.handleCalls(LogEnds, func(_ context.Context, _ kafka.NodeID, request []byte) ([]byte, error) {
				served = true
				return request, nil
			})
			transport.serve(transport.newConn(incoming, func() {}))
			_, err := transport.call(t.Context(), 0, LogEnds, nil)
			if security != nil && (served || err == nil || len(transport.Expelled()) > 0) {
				t.Errorf("without a node's key, the bytes were served (%t), taken for an answer (%v) or believed",
					served, err)
			}
		}
	})
}

// FuzzFraming compares Receive with the plainest reading of the same bytes.
func FuzzFraming(f *testing.F) {
	const limit = 2 * growthBytes
	f.Add(slices.Concat(framed([]byte("one")), framed(nil), framed([]byte("three"))))
	f.Add(slices.Concat(framed(make([]byte, growthBytes+1)), framed([]byte("cut"))[:5]))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0})
	f.Fuzz(func(t *testing.T, stream []byte) {
		conn := facing(t, nil, nil).newConn(&recording{sent: bytes.NewReader(stream)}, func() {})
		conn.maxBytes = limit
		for {
			message, err := conn.Receive()
			size := uint32(limit + 1)
			if len(stream) >= 4 {
				size, stream = binary.BigEndian.Uint32(stream), stream[4:]
			}
			if size > limit || int(size) > len(stream) {
				if err == nil {
					t.Fatalf("got %d bytes of a message that is cut short or too large", len(message))
				}
				return
			}
			if err != nil || !bytes.Equal(message, stream[:size]) {
				t.Fatalf("got %x, %v, want %x", message, err, stream[:size])
			}
			stream = stream[size:]
		}
	})
}
