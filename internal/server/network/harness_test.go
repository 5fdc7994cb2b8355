package network

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// The test protocol has two APIs. A request is a key, a number and padding.
const (
	bulkKey = iota
	plainKey
	unknownKey
)

const (
	testIdle      = 10 * time.Minute
	testMaxBytes  = 4 << 20
	testBulkBytes = 100 << 10
	testConns     = 4
	testWaiting   = 2
)

// pipeListener connects clients through net.Pipe, on which synctest's clock can move.
type pipeListener struct {
	sockets chan net.Conn
	closed  chan struct{}
	close   func()
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
func (l *pipeListener) Close() error   { l.close(); return nil }
func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case socket := <-l.sockets:
		return socket, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// fixture is a server and its handler. A request is answered with its number at once, unless on says otherwise.
type fixture struct {
	t        *testing.T
	server   *Server
	listener *pipeListener

	mu     sync.Mutex
	rules  map[int]serveFunc
	served []int
	log    bytes.Buffer
}

func newFixture(t *testing.T, listener net.Listener) *fixture {
	f := &fixture{t: t, rules: map[int]serveFunc{}}
	f.server = Serve([]Listener{{Listener: listener}}, Options{
		Handler: f, BulkMemoryBytes: testBulkBytes, WorkMemoryBytes: testBulkBytes,
		Logger:     slog.New(slog.NewTextHandler(f, nil)),
		MaxWaiting: testWaiting,
		Limits: func() Limits {
			return Limits{
				MaxConnections: testConns, MaxPerAddress: 2 * testConns, MaxIdle: testIdle, MaxLogin: time.Minute,
			}
		},
	})
	t.Cleanup(f.server.Close)
	return f
}

func inBubble(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		l := &pipeListener{sockets: make(chan net.Conn), closed: make(chan struct{})}
		l.close = sync.OnceFunc(func() { close(l.closed) })
		f := newFixture(t, l)
		f.listener = l
		test(t, f)
	})
}

func (f *fixture) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(p)
}

func (f *fixture) Admit(key int16) (Admission, error) {
	if key >= unknownKey {
		return Admission{}, errors.New("no such key")
	}
	return Admission{MaxBytes: testMaxBytes, Bulk: key == bulkKey}, nil
}

func (f *fixture) Connect(Peer) (Session, error) { return f, nil }
func (f *fixture) LoggedIn() bool                { return true }
func (f *fixture) BareBytes() int                { return 0 }

type serveFunc func(context.Context, *Frame) (Reply, error)

func (f *fixture) Serve(ctx context.Context, frame *Frame) (Reply, error) {
	n := int(binary.BigEndian.Uint32(frame.Bytes[4:]))
	f.mu.Lock()
	f.served = append(f.served, n)
	rule := f.rules[n]
	f.mu.Unlock()
	if rule != nil {
		return rule(ctx, frame)
	}
	return numbered(n), nil
}

func (f *fixture) on(n int, rule serveFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rules[n] = rule
}

func (f *fixture) answer(n int, reply Reply, err error) {
	f.on(n, func(context.Context, *Frame) (Reply, error) { return reply, err })
}

// hold makes the reply to a request wait until its gate is closed.
func (f *fixture) hold(n int) *testReply {
	reply := numbered(n)
	reply.gate = make(chan struct{})
	f.answer(n, reply, nil)
	return reply
}

// park keeps a request in its handler until release is called or its context ends.
func (f *fixture) park(n int, first func(*Frame)) (release func()) {
	gate := make(chan struct{})
	f.on(n, func(ctx context.Context, frame *Frame) (Reply, error) {
		first(frame)
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return numbered(n), nil
	})
	return func() { close(gate) }
}

func keepBudget(*Frame) {}

func (f *fixture) wantServed(want ...int) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.served, want) {
		f.t.Fatalf("served %v, want %v", f.served, want)
	}
}

func (f *fixture) wantLog(text string, times int) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got := strings.Count(f.log.String(), text); got != times {
		f.t.Fatalf("the log has %q %d times, want %d:\n%s", text, got, times, &f.log)
	}
}

type testReply struct {
	gate  chan struct{} // nil if it is ready from the start
	size  int
	write func(*Writer) error
}

func numbered(n int) *testReply {
	return &testReply{write: func(w *Writer) error { return w.Bytes(binary.BigEndian.AppendUint32(nil, uint32(n))) }}
}

func (r *testReply) Size() int             { return r.size }
func (r *testReply) Write(w *Writer) error { return r.write(w) }

func (r *testReply) Ready() bool {
	select {
	case <-r.gate:
		return true
	default:
		return r.gate == nil
	}
}

func (r *testReply) Wait(ctx context.Context) {
	select {
	case <-r.gate:
	case <-ctx.Done():
	}
}

func sized(key, n, size int) []byte {
	frame := make([]byte, sizeBytes+size)
	binary.BigEndian.PutUint32(frame, uint32(size))
	binary.BigEndian.PutUint16(frame[4:], uint16(key))
	binary.BigEndian.PutUint32(frame[8:], uint32(n))
	return frame
}

func bulk(n int) []byte  { return sized(bulkKey, n, minFrameBytes) }
func plain(n int) []byte { return sized(plainKey, n, minFrameBytes) }

// client collects the replies on one connection.
type client struct {
	net.Conn
	t       *testing.T
	replies chan int
	gone    chan struct{}
}

// dialDeaf returns a client that reads nothing.
func (f *fixture) dialDeaf() *client {
	near, far := net.Pipe()
	f.listener.sockets <- far
	f.t.Cleanup(func() { _ = near.Close() })
	return &client{Conn: near, t: f.t, replies: make(chan int, 1024), gone: make(chan struct{})}
}

func (f *fixture) dial() *client {
	c := f.dialDeaf()
	go func() {
		defer close(c.gone)
		for reply := make([]byte, 4); ; {
			if _, err := io.ReadFull(c, reply); err != nil {
				return
			}
			c.replies <- int(binary.BigEndian.Uint32(reply))
		}
	}()
	return c
}

// send returns when the server has done all that it can with the frames.
func (c *client) send(frames ...[]byte) {
	go c.Write(slices.Concat(frames...)) //nolint:errcheck // the server may hang up first, which the tests check
	synctest.Wait()
}

// want checks the replies that have come since the last call.
func (c *client) want(want ...int) {
	c.t.Helper()
	synctest.Wait()
	var got []int
	for len(c.replies) > 0 {
		got = append(got, <-c.replies)
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("got replies %v, want %v", got, want)
	}
}

func (c *client) wantClosedAfter(want time.Duration) {
	c.t.Helper()
	start := time.Now()
	<-c.gone
	if time.Since(start) != want {
		c.t.Fatalf("the connection closed after %v, want %v", time.Since(start), want)
	}
}

func (f *fixture) wantConnections(want int) {
	f.t.Helper()
	synctest.Wait()
	f.server.connections.mu.Lock()
	defer f.server.connections.mu.Unlock()
	if got := f.server.connections.total; got != want {
		f.t.Fatalf("%d connections are open, want %d", got, want)
	}
}
