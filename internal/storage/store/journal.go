package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/storage/disk"
)

// The journal is a series of commits, each synced before the next is written.
// Successive generations of it take turns in two preallocated files.
const (
	// blockBytes aligns commits, so that a torn write cannot harm an earlier one.
	blockBytes = 4096

	kindCommit envelope.Kind = 1
	// commitHeaderBytes is an envelope around the fields of a commitHeader.
	commitHeaderBytes = 2 + 4*8 + 2*4 + 4
)

// journalMark is where a generation of the journal begins.
type journalMark struct {
	// Salt is drawn at each start. Old commits in a reused file lack it, and so does any record that mimics one.
	Salt       uint64
	Generation uint64
	Sequence   uint64 // of its first commit
}

func (m journalMark) file() string { return fmt.Sprintf("journal.%d", m.Generation%2) }

// commitHeader has a checksum of its own, so that it can be found behind damage.
type commitHeader struct {
	journalMark        // with this commit's own sequence number
	Synced      uint64 // the last commit known to be synced when this one was written
	Length      uint32
	Checksum    uint32 // of the records
}

func (h *commitHeader) encode() []byte {
	var body []byte
	for _, field := range []uint64{h.Salt, h.Generation, h.Sequence, h.Synced} {
		body = be.AppendUint64(body, field)
	}
	return envelope.Seal(kindCommit, 0, be.AppendUint32(be.AppendUint32(body, h.Length), h.Checksum))
}

func parseCommitHeader(block []byte) (commitHeader, error) {
	body, err := envelope.OpenAs(kindCommit, 0, block[:commitHeaderBytes])
	if err != nil {
		return commitHeader{}, err
	}
	mark := journalMark{be.Uint64(body), be.Uint64(body[8:]), be.Uint64(body[16:])}
	return commitHeader{mark, be.Uint64(body[24:]), be.Uint32(body[32:]), be.Uint32(body[36:])}, nil
}

func roundUpToBlock(size int64) int64 { return (size + blockBytes - 1) &^ (blockBytes - 1) }

// journal writes commits. Its user serialises the calls.
type journal struct {
	files    [2]disk.File
	capacity int64

	current  journalMark
	sequence uint64 // of the next commit
	position int64
	// olderNeeded means that the other file holds commits that no checkpoint has passed.
	olderNeeded bool
}

// openJournal prepares both files for a journal that starts at mark. Their old content must no longer be needed.
func openJournal(fsys disk.FS, mark journalMark, capacity int64) (*journal, error) {
	j := &journal{capacity: roundUpToBlock(capacity), current: mark, sequence: mark.Sequence}
	for i := range j.files {
		name := journalMark{Generation: uint64(i)}.file()
		f, err := fsys.Create(name)
		if err == nil {
			j.files[i] = f
			err = resize(f, j.capacity)
		}
		if err != nil {
			j.close()
			return nil, fmt.Errorf("cannot set aside %d bytes for %s: %w; free some space or lower log.journal.bytes",
				j.capacity, fsys.Path(name), err)
		}
	}
	return j, nil
}

// resize leaves a file with exactly size bytes, all of them allocated. A sparse copy has the size without the space.
func resize(f disk.File, size int64) error {
	was, err := f.Size()
	if err != nil {
		return err
	}
	if was > size {
		if err := f.Truncate(size); err != nil {
			return err
		}
		was = size
	}
	if held, err := f.Allocated(); err != nil || held == size {
		return err
	}
	if err := f.Allocate(size); err != nil {
		return errors.Join(err, f.Truncate(was))
	}
	return f.Sync()
}

func (j *journal) close() {
	for _, f := range j.files {
		if f != nil {
			_ = f.Close() // every commit has been synced
		}
	}
}

// fits reports whether a commit of that size belongs in the current file. The first always does.
func (j *journal) fits(size int) bool { return j.position == 0 || j.position+int64(size) <= j.capacity }

// rotate starts the next generation. The other file must be free.
func (j *journal) rotate() {
	j.current.Generation++
	j.current.Sequence = j.sequence
	j.position = 0
	j.olderNeeded = true
}

// commit writes and syncs the records that follow the first commitHeaderBytes of buffer.
func (j *journal) commit(buffer []byte) error {
	records := buffer[commitHeaderBytes:]
	h := commitHeader{
		journalMark: j.current, Synced: j.sequence - 1, Length: uint32(len(records)),
		Checksum: envelope.Checksum(records),
	}
	h.Sequence = j.sequence
	copy(buffer, h.encode())

	used, size := len(buffer), int(roundUpToBlock(int64(len(buffer))))
	buffer = slices.Grow(buffer, size-used)[:size]
	clear(buffer[used:])

	f := j.files[j.current.Generation%2]
	if _, err := f.WriteAt(buffer, j.position); err != nil {
		return err
	}
	j.sequence, j.position = j.sequence+1, j.position+int64(size)
	return f.Sync()
}
