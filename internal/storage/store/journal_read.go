package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/storage/disk"
)

const journalReadBytes = 1 << 20

// readJournal visits every record from a mark on. The first commit that is bad
// or missing ends the journal, as a torn write that nobody was promised, unless
// a later one shows that it had been synced. Then it is damage.
func readJournal(fsys disk.FS, from journalMark, visit func(*record) error) error {
	r := journalReader{next: from, visit: visit}
	for range 2 {
		path := fsys.Path(r.next.file())
		f, err := fsys.Open(r.next.file())
		if err == nil {
			err = errors.Join(r.readFile(f, path), f.Close())
		}
		if err != nil {
			return fmt.Errorf("replay %s: %w", path, err)
		}
		r.next.Generation++
	}
	return nil
}

type journalReader struct {
	next  journalMark // the commit that is due
	visit func(*record) error

	endPath     string // where the last good commit ends
	endPosition int64
	commit      []byte
}

func (r *journalReader) readFile(f disk.File, path string) error {
	size, err := f.Size()
	if err != nil {
		return err
	}
	if r.endPath == "" {
		r.endPath = path
	}
	in := bufio.NewReaderSize(io.NewSectionReader(f, 0, size), journalReadBytes)
	for position := int64(0); position+blockBytes <= size; position += blockBytes {
		block, err := in.Peek(blockBytes)
		if err != nil {
			return err
		}
		h, err := parseCommitHeader(block)
		ours := err == nil && h.Salt == r.next.Salt && h.Generation == r.next.Generation
		if ours && h.Synced >= r.next.Sequence {
			return fmt.Errorf("%s is damaged at byte %d: commit %d had been synced and cannot be read; "+
				"restore the data directory from a backup",
				r.endPath, r.endPosition, r.next.Sequence)
		}
		if ours && h.Sequence == r.next.Sequence && position+commitHeaderBytes+int64(h.Length) <= size {
			if err := r.readCommit(f, path, position, &h); err != nil {
				return err
			}
		}
		if _, err := in.Discard(blockBytes); err != nil {
			return err
		}
	}
	return nil
}

func (r *journalReader) readCommit(f disk.File, path string, position int64, h *commitHeader) error {
	r.commit = slices.Grow(r.commit[:0], int(h.Length))[:h.Length]
	if _, err := f.ReadAt(r.commit, position+commitHeaderBytes); err != nil {
		return err
	}
	r.endPath, r.endPosition = path, position
	if envelope.Checksum(r.commit) != h.Checksum {
		return nil
	}
	r.next.Sequence++
	r.endPosition += roundUpToBlock(commitHeaderBytes + int64(h.Length))
	return eachRecord(r.commit, r.visit)
}
