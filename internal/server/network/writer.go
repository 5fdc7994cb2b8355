package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	writeBufferBytes = 256 << 10
	// A buffer is held for as long as its client does not read. When so many are, others get small ones.
	maxWriteBuffers  = 128
	smallBufferBytes = 16 << 10
	// replyFactor is the memory behind each byte of an encoded reply.
	replyFactor = 4
	// Below sendfileBytes, copying a range costs less than the two system calls that sending it from its file takes.
	sendfileBytes = 32 << 10
)

// ErrExtent marks a failure to read the bytes that a reply had promised.
var ErrExtent = errors.New("cannot read the records of a reply")

var (
	writeBuffers = sync.Pool{New: func() any { return new(make([]byte, writeBufferBytes)) }}
	smallBuffers = sync.Pool{New: func() any { return new(make([]byte, smallBufferBytes)) }}
)

// Writer sends replies on one connection. It gathers small pieces into one
// write, and holds a buffer only while it has something to send. After an
// error the stream is broken, and every call fails.
type Writer struct {
	socket net.Conn
	raw    syscall.RawConn // nil if the socket cannot take sendfile
	server *Server
	work   *account
	buffer *[]byte
	used   int
	err    error
}

func newWriter(s *Server, socket net.Conn, work *account) Writer {
	w := Writer{server: s, socket: socket, work: work}
	if tcp, ok := socket.(*net.TCPConn); ok {
		w.raw, _ = tcp.SyscallConn() // fails only for a closed socket, which the first write reports
	}
	return w
}

// Bytes sends p.
func (w *Writer) Bytes(p []byte) error {
	if len(p) > FreeBytes && int64(len(p)) > w.work.held.Load() { // more than its request foresaw
		extra := w.work.overdraw(int64(len(p)) * replyFactor)
		defer extra.release()
	}
	for len(p) > 0 && w.err == nil {
		p = p[copy(w.take(len(p)), p):]
	}
	return w.err
}

// Extent sends a range of a file, without copying it if it is large.
func (w *Writer) Extent(e disk.Extent) error {
	if e.Length >= sendfileBytes && w.raw != nil && w.flush() == nil {
		w.sendfile(&e)
	}
	for e.Length > 0 && w.err == nil {
		room := w.take(e.Length)
		if err := e.Cache.ReadAt(e.Name, room, e.Position); err != nil {
			w.err = fmt.Errorf("%w: %w", ErrExtent, err)
		}
		e.Position += int64(len(room))
		e.Length -= len(room)
	}
	return w.err
}

// take returns up to n bytes of the buffer for the caller to fill.
func (w *Writer) take(n int) []byte {
	if w.buffer != nil && w.used == len(*w.buffer) {
		_ = w.flush() // kept in w.err
	}
	if w.buffer == nil {
		w.borrow()
	}
	from := w.used
	w.used = min(from+n, len(*w.buffer))
	return (*w.buffer)[from:w.used]
}

func (w *Writer) borrow() {
	pool := &writeBuffers
	if w.server.writeBuffers.Add(1) > maxWriteBuffers {
		w.server.writeBuffers.Add(-1)
		pool = &smallBuffers
	}
	w.buffer = pool.Get().(*[]byte)
}

func (w *Writer) flush() error {
	if w.buffer == nil {
		return w.err
	}
	if w.err == nil {
		w.allowWrite()
		_, w.err = w.socket.Write((*w.buffer)[:w.used])
		w.work.end(w.used)
		w.server.Traffic.Sent(w.used)
	}
	if len(*w.buffer) == writeBufferBytes {
		w.server.writeBuffers.Add(-1)
		writeBuffers.Put(w.buffer)
	} else {
		smallBuffers.Put(w.buffer)
	}
	w.buffer, w.used = nil, 0
	return w.err
}

// allowWrite starts a wait for the client.
func (w *Writer) allowWrite() {
	now := time.Now()
	w.work.begin(now)
	_ = w.socket.SetWriteDeadline(now.Add(w.server.Limits().MaxIdle)) // the write reports a closed socket
}

// sendfile sends as much of e as the kernel will, and leaves the rest in e. If
// the kernel refuses, copying the rest either works or tells whether the file
// or the socket is at fault. The file is not pinned while the socket is full,
// so slow readers cannot exhaust the file cache.
func (w *Writer) sendfile(e *disk.Extent) {
	w.allowWrite()
	defer w.work.end(0)
	w.err = w.raw.Write(func(socket uintptr) (done bool) {
		for e.Length > 0 {
			err := e.Cache.Use(e.Name, func(f disk.File) error {
				fd, ok := disk.Descriptor(f)
				if !ok {
					return os.ErrInvalid
				}
				position := e.Position
				sent, err := unix.Sendfile(int(socket), fd, &position, e.Length)
				if sent > 0 {
					e.Position += int64(sent)
					e.Length -= sent
					w.work.end(sent)
					w.server.Traffic.Sent(sent)
					w.work.begin(time.Now())
				} else if err == nil {
					return io.ErrUnexpectedEOF
				}
				return err
			})
			if err != nil {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
		return true
	})
}
