package object

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// exactBody yields just so many bytes of a body, or an error.
type exactBody struct {
	io.ReadCloser
	name string
	left int64
}

func (b *exactBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p[:min(int64(len(p)), b.left)])
	b.left -= int64(n)
	if err == nil || b.left == 0 {
		return n, nil
	}
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return n, fmt.Errorf("read %s: %w", b.name, err)
}

// getEmpty answers a Get that needs no request, or that is mistaken. It reports whether this is one.
func getEmpty(key string, from, length int64) (body io.ReadCloser, settled bool, err error) {
	switch err := CheckKey(key); {
	case err != nil:
		return nil, true, err
	case from < 0 || from+max(length, 0) < 0:
		return nil, true, fmt.Errorf("%s cannot be read for %d bytes from byte %d", key, length, from)
	case length == 0:
		return http.NoBody, true, nil
	default:
		return nil, false, nil
	}
}

func errPastEnd(name string, from int64) error {
	return fmt.Errorf("%s has no byte %d: %w", name, from, io.ErrUnexpectedEOF)
}

var errRecalled = errors.New("the upload has been given up")

// loan is a caller's bytes in the hands of a goroutine that may outlive the call.
type loan struct {
	mu   sync.RWMutex
	body io.ReaderAt // nil once recalled
}

func (l *loan) ReadAt(p []byte, position int64) (int, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.body == nil {
		return 0, errRecalled
	}
	return l.body.ReadAt(p, position)
}

// recall returns once the bytes are no longer read.
func (l *loan) recall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.body = nil
}

const chunkBytes = 256 << 10

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// copyAll writes a section from its start. It fails if the source is shorter.
func copyAll(to io.Writer, from *io.SectionReader) error {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	// Without its ReadFrom, a file takes these chunks and not smaller ones.
	n, err := io.CopyBuffer(struct{ io.Writer }{to}, rewound(from), chunk[:])
	if err == nil && n < from.Size() {
		return fmt.Errorf("the body has %d of its %d bytes: %w", n, from.Size(), io.ErrUnexpectedEOF)
	}
	return err
}

// rewound returns a reader of a section with a position of its own.
func rewound(section *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(section.Outer())
}
