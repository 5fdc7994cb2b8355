package network

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	readBufferBytes = 8 << 10
	sizeBytes       = 4
	prefixBytes     = sizeBytes + 2 // the size and the API key
	minFrameBytes   = 8             // key, version and correlation id

	// frameTimeout bounds the arrival of a frame that has begun, and so holds memory.
	frameTimeout = 30 * time.Second
	// These bound how far a client's requests run ahead of their replies.
	maxWaitingReplies = 128
	maxWaitingBytes   = 8 << 20
	// A request that has been parked for hangUpDelay starts to watch for its client leaving.
	hangUpDelay = time.Second
)

// conn is one client. Its goroutine reads and serves requests, and writes a
// reply itself when that is ready and next in line. Other replies queue for a
// second goroutine, which owns the writer for as long as any are waiting.
//
// No lock guards the writer. Only the first goroutine raises waiting, so once it has seen 0 the writer is its own.
type conn struct {
	server   *Server
	listener string
	vouched  string
	raw      net.Conn
	socket   net.Conn // raw, or TLS over it
	reader   *bufio.Reader
	writer   Writer
	session  Session
	frame    Frame

	ctx    context.Context
	cancel context.CancelFunc

	loginTimer *time.Timer // nil once the client has logged in
	answered   bool        // a request other than a greeting has had a reply
	refused    bool        // the last reply says why the connection ends
	parting    atomic.Bool // see HangUp

	bulk, control, work account
	delivered           int64         // the bytes of whole frames so far
	evicted             atomic.Bool   // see account.hurry
	muted               time.Duration // see Frame.Mute

	queue        chan pendingReply // nil until a reply has had to wait
	waiting      atomic.Int32      // replies that are queued or being written
	waitingBytes atomic.Int64      // the sum of their sizes
	drained      sync.WaitGroup    // done when none is waiting
	writeErr     error             // the queue's; read only while nothing is waiting
}

func newConn(s *Server, l Listener, raw net.Conn) *conn {
	if tcp, ok := raw.(*net.TCPConn); ok && s.SendBufferBytes > 0 {
		_ = tcp.SetWriteBuffer(s.SendBufferBytes) // the first read reports a closed socket
	}
	socket := raw
	if l.TLS != nil {
		socket = tls.Server(raw, l.TLS)
	}
	c := &conn{
		server: s, listener: l.Name, vouched: l.vouched, raw: raw, socket: socket,
		reader: bufio.NewReaderSize(socket, readBufferBytes),
	}
	c.writer = newWriter(s, socket, &c.work)
	c.work.yield = make(chan struct{}, 1)
	c.ctx, c.cancel = context.WithCancel(context.WithValue(s.serving, connKey{}, c))
	return c
}

// run serves the connection to its end. Every reply that is owed is written or given up before the accounts close.
func (c *conn) run() {
	c.bulk.open(c.server.bulk, c)
	c.control.open(c.server.control, c)
	c.work.open(c.server.work, c)
	defer c.bulk.close()
	defer c.control.close()
	defer c.work.close()
	defer context.AfterFunc(c.server.draining, func() { _ = c.raw.Close() })()
	var err error
	defer func() { c.close(err) }()
	defer c.cancel()
	defer context.AfterFunc(c.ctx, c.interruptRead)()

	err = c.greet()
	for err == nil {
		err = c.next()
	}
	c.drained.Wait()
	if c.queue != nil {
		close(c.queue)
	}
	_ = c.writer.flush() // earlier requests are still owed their replies
	if c.parting.Load() {
		c.part()
	}
	if c.writeErr != nil {
		err = c.writeErr
	}
	if c.evicted.Load() {
		err = errTooSlow
	}
	if c.loginTimer != nil && !c.loginTimer.Stop() {
		err = errLoginTimeout
	}
	if !isRoutine(err) {
		c.server.warn("closed a connection", "client", c.socket.RemoteAddr(), "listener", c.listener, "cause", err)
	}
	// kafka-python drops a reply that it reads together with the end of the stream, and so would
	// not say why it was refused.
	if c.refused && c.allowRead(refusalLinger) == nil {
		_, _ = c.reader.Peek(1) // until the client hangs up, or goes on regardless
	}
}

const refusalLinger = 2 * time.Second

// isRoutine reports whether a connection ended for a reason that needs nobody's attention.
func isRoutine(err error) bool {
	for _, routine := range []error{
		io.EOF, context.Canceled, net.ErrClosed, io.ErrClosedPipe, os.ErrDeadlineExceeded, syscall.ECONNRESET,
		syscall.EPIPE,
	} {
		if errors.Is(err, routine) {
			return true
		}
	}
	return false
}

func (c *conn) interruptRead() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

// allowRead sets the read deadline without undoing an interruption.
func (c *conn) allowRead(timeout time.Duration) error {
	_ = c.socket.SetReadDeadline(time.Now().Add(timeout)) // the read reports a closed socket
	return c.stopped()
}

// next reads and serves one request.
func (c *conn) next() error {
	if c.muted > 0 {
		if err := c.stayMute(); err != nil {
			return err
		}
	}
	size, admission, err := c.readPrefix()
	if err != nil {
		return err
	}
	// Only produce requests overlap. Any other must see the effects of those before it, as on Kafka, which serves
	// one request of a connection at a time.
	if !admission.Bulk || c.waitingBytes.Load() > maxWaitingBytes {
		c.drained.Wait()
	}
	if !admission.Bulk || c.reader.Buffered() < size {
		if err := c.flushIfOwner(); err != nil {
			return err
		}
	}
	if err := c.stopped(); err != nil { // bytes that had been read ahead start nothing new
		return err
	}
	reply, err := c.readAndServe(size, admission)
	c.noteLogin()
	switch {
	case reply.Reply == nil:
		reply.timing.Stop()
		return err
	case err != nil:
		c.enqueue(reply) // the last
		c.refused = true
		return err
	case c.waiting.Load() > 0 || !reply.Ready():
		c.enqueue(reply)
		return nil
	}
	defer reply.memory.release()
	defer reply.timing.Stop()
	if c.writeErr != nil { // this reply would pass for the one that is missing
		return c.writeErr
	}
	return reply.Write(&c.writer)
}

// stayMute sits out a span that a handler has imposed, or as much of it as a connection may be idle.
func (c *conn) stayMute() error {
	span := min(c.muted, c.server.Limits().MaxIdle)
	over := time.After(span)
	c.muted = 0
	if err := errors.Join(c.flushIfOwner(), c.allowRead(span)); err != nil {
		return err
	}
	// A client that has left is let go at once, unless it has sent more: with acks=0 it expects that to be served.
	if _, err := c.reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if err := c.stopped(); err != nil {
		return err
	}
	select {
	case <-over:
	case <-c.ctx.Done():
	}
	return c.stopped()
}

// flushIfOwner runs before anything that may wait. Until then, the replies to a burst of requests share one write.
func (c *conn) flushIfOwner() error {
	if c.waiting.Load() > 0 {
		return nil
	}
	return c.writer.flush()
}

// readPrefix learns the size and the API of the next frame, and refuses it before any memory is spent on it.
func (c *conn) readPrefix() (int, Admission, error) {
	if c.reader.Buffered() < prefixBytes {
		if err := c.flushIfOwner(); err != nil {
			return 0, Admission{}, err
		}
		if err := c.allowRead(c.server.Limits().MaxIdle); err != nil {
			return 0, Admission{}, err
		}
	}
	prefix, err := c.reader.Peek(sizeBytes)
	if err != nil {
		return 0, Admission{}, err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if limit := c.session.BareBytes(); limit > 0 {
		if size < 0 || size > limit {
			return 0, Admission{}, fmt.Errorf("a SASL message has %d bytes, and the limit is %d", size, limit)
		}
		_, err = c.reader.Discard(sizeBytes)
		return size, Admission{MaxBytes: limit, Greeting: true}, err
	}
	if size < minFrameBytes {
		return 0, Admission{}, fmt.Errorf("a frame of %d bytes cannot be a Kafka request", size)
	}
	if size > maxFrameBytes {
		return 0, Admission{}, fmt.Errorf("the bytes %q do not start a Kafka request; "+
			"neither HTTP nor TLS is expected here, so check the client's port and security.protocol", prefix)
	}
	prefix, err = c.reader.Peek(prefixBytes)
	if err != nil {
		return 0, Admission{}, err
	}
	key := int16(binary.BigEndian.Uint16(prefix[sizeBytes:]))
	admission, err := c.session.Admit(key)
	if err != nil {
		return 0, Admission{}, err
	}
	if size > admission.MaxBytes {
		return 0, Admission{}, fmt.Errorf(
			"a request with API key %d has %d bytes, and the limit is %d; send less at a time",
			key, size, admission.MaxBytes)
	}
	if admission.Bulk && int64(size) > c.server.BulkMemoryBytes {
		return 0, Admission{}, fmt.Errorf("a request with API key %d has %d bytes, and the node's memory allows %d; "+
			"send less at a time, or give the node more", key, size, c.server.BulkMemoryBytes)
	}
	admission.latency = c.server.Traffic.Arriving(key, sizeBytes+size)
	_, err = c.reader.Discard(sizeBytes)
	return size, admission, err
}

// maxFrameBytes is above any request, and below what the first bytes of TLS or HTTP spell as a size.
const maxFrameBytes = 0x1600_0000 - 1

func (c *conn) readAndServe(size int, admission Admission) (_ pendingReply, err error) {
	c.frame, err = c.allocate(size, admission.Bulk)
	if err != nil {
		return pendingReply{}, err
	}
	defer c.frame.release()
	if c.reader.Buffered() < size {
		if err := c.allowRead(frameTimeout); err != nil {
			return pendingReply{}, err
		}
	}
	switch n, err := c.frame.receive(c.reader); {
	case errors.Is(err, os.ErrDeadlineExceeded) && c.stopped() == nil:
		return pendingReply{}, fmt.Errorf(
			"only %d of a request's %d bytes came within %v; check the network, or send less at a time",
			n, size, frameTimeout)
	case n > 0 && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
		return pendingReply{}, fmt.Errorf("the client left after %d of a request's %d bytes", n, size)
	case err != nil:
		return pendingReply{}, fmt.Errorf("read a request of %d bytes: %w", size, err)
	}
	c.delivered += int64(size)
	if size > FreeBytes {
		// A client that always has its next frame ready never parks this goroutine. If that runs on the thread which
		// was watching the sockets, Go looks at the others only every 10 ms, even with a CPU idle.
		// Yielding wakes another thread.
		runtime.Gosched()
	}
	if !admission.Bulk {
		defer c.watchForHangUp()()
	}
	timing := admission.latency.Start()
	reply, err := c.session.Serve(c.ctx, &c.frame)
	if reply != nil && !admission.Greeting {
		c.answered = true
	}
	return c.pend(reply, timing), err
}

// watchForHangUp cancels the connection's context if the client leaves while a
// request is parked. The function that it returns gives the reader back.
func (c *conn) watchForHangUp() (stop func()) {
	var stopped atomic.Bool
	done := make(chan struct{})
	timer := time.AfterFunc(hangUpDelay, func() {
		defer close(done)
		if c.allowRead(c.server.Limits().MaxIdle) != nil || stopped.Load() {
			return
		}
		// The end of the stream lies behind whatever the client has pipelined.
		_, err := c.reader.Peek(readBufferBytes)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.cancel()
		}
	})
	return func() {
		if !timer.Stop() {
			stopped.Store(true)
			c.interruptRead()
			<-done
		}
	}
}
