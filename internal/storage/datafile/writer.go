package datafile

import (
	"io"

	"github.com/partita-log/partita/internal/base/envelope"
)

// writeBytes is how much a Writer gathers for one write.
const writeBytes = 1 << 20

// Writer fills a pack, or adds the indexes and the directory to a file that has its batches already.
// After an error it writes nothing more, and Finish returns that error.
type Writer struct {
	id        ID
	file      Target
	buffer    []byte
	bufferAt  uint32
	directory []byte
	batches   uint32 // of the listed extents
	payload   int64
	err       error
}

// Target is a file, or the memory that becomes an object.
type Target interface {
	io.WriterAt
	Truncate(size int64) error
}

// NewWriter writes to a file from a position on. The caller closes the file.
func NewWriter(file Target, from Position) *Writer {
	return &Writer{id: from.File(), file: file, bufferAt: from.Byte()}
}

// End returns where the next bytes go.
func (w *Writer) End() Position { return w.id.At(w.bufferAt + uint32(len(w.buffer))) }

// Err returns the first error.
func (w *Writer) Err() error { return w.err }

// Add writes bytes at End.
func (w *Writer) Add(data []byte) {
	w.buffer = append(w.buffer, data...)
	if len(w.buffer) >= writeBytes {
		w.flush()
	}
}

// Rewind takes back the batches from a position on. No index may have been added since it was the End.
func (w *Writer) Rewind(to Position) {
	w.bufferAt = min(w.bufferAt, to.Byte())
	w.buffer = w.buffer[:to.Byte()-w.bufferAt]
}

// AddIndex writes an extent's index, and lists it in the directory.
func (w *Writer) AddIndex(owner Owner, index Index) IndexRef {
	ref := IndexRef{Position: w.End().Byte(), Sum: envelope.Checksum(index.Entries), Batches: uint16(index.Len())}
	w.Add(index.Entries)
	listing := Listing{Owner: owner, Base: index.Base, Index: ref}
	w.directory = listing.appendTo(w.directory)
	w.batches += uint32(index.Len())
	w.payload += int64(index.Bytes())
	return ref
}

// Extents returns how many indexes have been added.
func (w *Writer) Extents() int { return len(w.directory) / ListingBytes }

// Listed returns the number of batches that the indexes name, and their size.
func (w *Writer) Listed() (batches uint32, bytes int64) { return w.batches, w.payload }

// Finish writes the directory and ends the file there, at End. It does not sync.
func (w *Writer) Finish() error {
	footer := sealFooter(w.id, w.End().Byte(), w.directory)
	w.Add(w.directory)
	w.Add(footer)
	w.flush()
	if w.err == nil {
		w.err = w.file.Truncate(int64(w.bufferAt))
	}
	return w.err
}

func (w *Writer) flush() {
	if w.err == nil && len(w.buffer) > 0 {
		_, w.err = w.file.WriteAt(w.buffer, int64(w.bufferAt))
	}
	w.bufferAt += uint32(len(w.buffer))
	w.buffer = w.buffer[:0]
}
