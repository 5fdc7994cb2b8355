package upgrade

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/store"
)

// The journal is a series of commits, each synced before the next was written, and each at the start of a block.
// Successive generations of it take turns in two files.
const (
	blockBytes = 4096

	kindCommit envelope.Kind = 1
	// A commit's header is an envelope around a mark, the last sequence number known to be synced, and the length and
	// checksum of its records.
	commitHeaderBytes = 2 + 4*8 + 2*4 + 4
)

// mark names a commit.
type mark struct{ salt, generation, sequence uint64 }

func parseMark(data []byte) mark {
	return mark{be.Uint64(data), be.Uint64(data[8:]), be.Uint64(data[16:])}
}

// journalState says where the journal has what the catalogue lacks.
type journalState struct {
	from    mark
	settled bool // it lacks nothing
}

const (
	kindAppend   envelope.Kind = 1 + iota // batches that end at the offset were written at a position of a segment
	kindDurable                           // the log was synced in place up to the offset
	kindTruncate                          // the log was truncated at the offset, which began the epoch
	kindStart                             // the log starts at the offset
	kindRemove                            // the replica was removed
)

type record struct {
	kind    envelope.Kind
	replica store.ReplicaID
	epoch   truncationEpoch
	offset  kafka.Offset

	// Only for kindAppend.
	base     kafka.Offset
	position int64
	data     []byte
}

type journalReader struct {
	next  mark // the commit that is due
	visit func(*record) error
}

// readJournal visits every record from a mark on. The first commit that is bad or missing ends the journal, as a torn
// write that nobody was promised, unless a later one shows that it had been synced.
func readJournal(fsys disk.FS, from mark, visit func(*record) error) error {
	r := journalReader{next: from, visit: visit}
	for range 2 {
		name := journalFile(r.next.generation)
		w, err := openWindow(fsys, name)
		if err == nil {
			err = errors.Join(r.readFile(w), w.file.Close())
		}
		if err != nil {
			return fmt.Errorf("replay %s: %w", fsys.Path(name), err)
		}
		r.next.generation++
	}
	return nil
}

func (r *journalReader) readFile(w *window) error {
	for position := int64(0); position+blockBytes <= w.size; position += blockBytes {
		header, err := w.read(position, commitHeaderBytes)
		if err != nil {
			return err
		}
		body, err := envelope.OpenAs(kindCommit, 0, header)
		if err != nil {
			continue
		}
		at, synced := parseMark(body), be.Uint64(body[24:])
		length, sum := int64(be.Uint32(body[32:])), be.Uint32(body[36:])
		if at.salt == r.next.salt && at.generation == r.next.generation && synced >= r.next.sequence {
			return fmt.Errorf("commit %d, before byte %d, had been synced and cannot be read; %s",
				r.next.sequence, position, restoreRemedy)
		}
		if at != r.next || position+commitHeaderBytes+length > w.size {
			continue
		}
		records, err := w.read(position+commitHeaderBytes, length)
		if err == nil && envelope.Checksum(records) == sum {
			r.next.sequence++
			err = eachRecord(records, r.visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func eachRecord(records []byte, visit func(*record) error) error {
	for in := (kbin.Reader{Src: records}); len(in.Src) > 0; {
		r := record{kind: envelope.Kind(in.Int8())}
		if version := envelope.Version(in.Int8()); r.kind < kindAppend || r.kind > kindRemove || version != 0 {
			return envelope.Unknown(r.kind, version)
		}
		owner := in.Span(datafile.OwnerBytes)
		r.epoch, r.offset = truncationEpoch(in.Uint32()), kafka.Offset(in.Int64())
		if r.kind == kindAppend {
			r.base = kafka.Offset(in.Int64())
			r.position = int64(in.Uint32())
			r.data = in.Bytes()
		}
		if !in.Ok() || r.offset < 0 {
			return errMalformed
		}
		r.replica = store.ReplicaOf(datafile.Owner(owner))
		if err := visit(&r); err != nil {
			return err
		}
	}
	return nil
}
