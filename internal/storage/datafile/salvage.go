package datafile

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

// FS returns the directory that the files are in.
func (f *Files) FS() disk.FS { return f.fs }

// Walk visits the headers of batches that lie back to back in that many bytes from a position on. Nothing has verified
// them. It ends before the first that makes no sense.
func (f *Files) Walk(from Position, bytes uint32, visit func(h *batch.Header, header []byte, at Position)) error {
	return f.use(from.File(), func(file disk.File) error {
		header := make([]byte, batch.HeaderBytes)
		for at, end := from, from+Position(bytes); at < end; {
			if err := readFull(file, header, int64(at.Byte())); err != nil {
				return err
			}
			h, err := batch.ParseHeader(header)
			if err != nil {
				return Malformed{err}
			}
			if h.Size > int(end-at) {
				return Malformed{errors.New("a batch is longer than the rest of its extent")}
			}
			visit(&h, header, at)
			at += Position(h.Size)
		}
		return nil
	})
}
