package journal

import (
	"bytes"
	"slices"

	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
)

// readBytes is the least that a window reads at a time.
const readBytes = 1 << 20

// window reads a journal file from front to back.
type window struct {
	file     disk.File
	size     int64
	buffer   []byte
	bufferAt int64
}

func openWindow(fsys disk.FS, id datafile.ID) (*window, error) {
	f, err := fsys.Open(id.Name())
	if err != nil {
		return nil, err
	}
	w := &window{file: f}
	w.size, err = f.Size()
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *window) close() { _ = w.file.Close() } // nothing was written through it

// read returns n bytes, or as many as the file has. They last until the next call.
func (w *window) read(at, n int64) ([]byte, error) {
	n = min(n, w.size-at)
	if n <= 0 {
		return nil, nil
	}
	if at < w.bufferAt || at+n > w.bufferAt+int64(len(w.buffer)) {
		length := int(min(max(n, readBytes), w.size-at))
		w.buffer, w.bufferAt = slices.Grow(w.buffer[:0], length)[:length], at
		// An error says nothing about the bytes behind it, so it must not pass for a torn write.
		if _, err := w.file.ReadAt(w.buffer, at); err != nil {
			w.buffer = w.buffer[:0]
			return nil, err
		}
	}
	return w.buffer[at-w.bufferAt:][:n], nil
}

// commit is what stands where a commit might.
type commit struct {
	commitHeader
	data     []byte // its records
	readable bool   // the header and every record are intact, apart from what the batches' own checksums cover
	intact   bool   // that is too
	batches  int
	payload  int64
}

func (w *window) commit(salt Salt, at datafile.Position) (commit, error) {
	data, err := w.read(int64(at.Byte()), commitHeaderBytes)
	header, ok := parseCommitHeader(data, salt, at)
	if !ok {
		return commit{}, err
	}
	c := commit{commitHeader: header, intact: true}
	c.data, err = w.read(int64(at.Byte())+commitHeaderBytes, int64(c.records))
	if err != nil || len(c.data) < int(c.records) {
		return commit{}, err
	}
	for rest := c.data; len(rest) > 0; {
		r, size, batches := parseRecord(rest)
		if size == 0 {
			c.intact = false
			return c, nil
		}
		if r.Kind == Append {
			c.intact = c.intact && areIntact(r.Data)
			c.batches += batches
			c.payload += int64(len(r.Data))
		}
		rest = rest[size:]
	}
	c.readable = true
	return c, nil
}

// areIntact verifies the batches of a record that has been parsed.
func areIntact(data []byte) bool {
	for len(data) > 0 {
		h, _ := batch.ParseHeader(data)
		if batch.Verify(data[:h.Size]) != nil {
			return false
		}
		data = data[h.Size:]
	}
	return true
}

// each visits the commit's records, up to the first that is not intact.
func (c *commit) each(visit Visit) error {
	for read := 0; read < len(c.data); {
		r, size, _ := parseRecord(c.data[read:])
		if size == 0 {
			return nil
		}
		read += size
		if err := visit(&r, c.at+commitHeaderBytes+datafile.Position(read)); err != nil {
			return err
		}
	}
	return nil
}

// eachHeader finds the intact commit headers of one file from a position on, whatever lies between them.
func (s Source) eachHeader(from datafile.Position, visit func(*window, *commitHeader) error) error {
	id := from.File()
	w, err := openWindow(s.FS, id)
	if err != nil {
		return err
	}
	defer w.close()
	for at := int64(from.Byte()); at+commitHeaderBytes <= w.size; {
		data, err := w.read(at, pageBytes)
		if err != nil {
			return err
		}
		found := bytes.Index(data, s.Salt[:])
		if found < 0 {
			at += int64(len(data) - len(s.Salt) + 1)
			continue
		}
		at += int64(found)
		data, err = w.read(at, commitHeaderBytes)
		if h, ok := parseCommitHeader(data, s.Salt, id.At(uint32(at))); ok {
			err = visit(w, &h)
		}
		if err != nil {
			return err
		}
		at++
	}
	return nil
}

// list returns the journal files from the first on, in order.
func (s Source) list() ([]datafile.ID, error) {
	names, err := s.FS.List(datafile.Folder)
	var ids []datafile.ID
	for _, name := range names {
		if id, ok := datafile.ParseName(name); ok && !id.IsPack() && id >= s.From {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}
