package upgrade

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/partita-log/partita/internal/storage/disk"
)

// readBytes is the least that a window reads at a time.
const readBytes = 1 << 20

// window reads the first bytes of a file from front to back.
type window struct {
	file     disk.File
	size     int64
	buffer   []byte
	bufferAt int64
}

func openWindow(fsys disk.FS, name string) (*window, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &window{file: file, size: size}, nil
}

func (w *window) has(at, n int64) bool {
	return at >= w.bufferAt && at+n <= w.bufferAt+int64(len(w.buffer))
}

// read returns n bytes, or none if there are fewer. They last until the next call.
func (w *window) read(at, n int64) ([]byte, error) {
	if at+n > w.size {
		return nil, nil
	}
	if !w.has(at, n) {
		length := int(min(max(n, readBytes), w.size-at))
		w.buffer, w.bufferAt = slices.Grow(w.buffer[:0], length)[:length], at
		if err := w.fill(w.buffer, at); err != nil {
			w.buffer = w.buffer[:0]
			return nil, err
		}
	}
	return w.buffer[at-w.bufferAt:][:n], nil
}

// peek is read for a few bytes, and leaves those of the last read alone.
func (w *window) peek(at, n int64) ([]byte, error) {
	if at+n > w.size || w.has(at, n) {
		return w.read(at, n)
	}
	data := make([]byte, n)
	return data, w.fill(data, at)
}

// fill fails for a block that the disk cannot read. That says nothing of its bytes, which may come back; and an upgrade
// cannot be taken back.
func (w *window) fill(p []byte, at int64) error {
	switch _, err := w.file.ReadAt(p, at); {
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	case errors.Is(err, syscall.EIO):
		return errors.Join(err, errors.New("copy the directory to a sound disk, with zeros for what cannot be read"))
	default:
		return err
	}
}
