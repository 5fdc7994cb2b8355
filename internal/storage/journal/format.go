package journal

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

const (
	// pageBytes is the multiple that a synced commit is padded to, so that no later write touches a page of it.
	pageBytes = 4096

	commitHeaderBytes = 4*8 + 2*4 + 4
	// A record is a checksum, a kind, flags, an owner and the length of its body.
	recordHeaderBytes = 4 + 1 + 1 + datafile.OwnerBytes + 4
	offsetBytes       = 8
)

// Salt is drawn once for a data directory, and begins each commit. No client knows it, so none can put a record into a
// batch that recovery would take for a commit.
type Salt [8]byte

// commitHeader precedes the records of one round.
type commitHeader struct {
	at      datafile.Position // its own
	follows datafile.Position // the end of the commit before, which differs from at only at the start of a file
	synced  datafile.Position // all below it had been synced when this was written
	records uint32            // their length
	padding uint32            // the zeros after them
}

func (h *commitHeader) end() datafile.Position {
	return h.at + commitHeaderBytes + datafile.Position(h.records) + datafile.Position(h.padding)
}

func (h *commitHeader) appendTo(dst []byte, salt Salt) []byte {
	from := len(dst)
	dst = append(dst, salt[:]...)
	dst = be.AppendUint64(dst, uint64(h.at))
	dst = be.AppendUint64(dst, uint64(h.follows))
	dst = be.AppendUint64(dst, uint64(h.synced))
	dst = be.AppendUint32(dst, h.records)
	dst = be.AppendUint32(dst, h.padding)
	return be.AppendUint32(dst, envelope.Checksum(dst[from:]))
}

// parseCommitHeader reports false unless data begins with an intact header that was written at that position.
func parseCommitHeader(data []byte, salt Salt, at datafile.Position) (commitHeader, bool) {
	const atSum = commitHeaderBytes - 4
	if len(data) < commitHeaderBytes || Salt(data) != salt ||
		envelope.Checksum(data[:atSum]) != be.Uint32(data[atSum:]) {
		return commitHeader{}, false
	}
	h := commitHeader{
		at:      datafile.Position(be.Uint64(data[8:])),
		follows: datafile.Position(be.Uint64(data[16:])),
		synced:  datafile.Position(be.Uint64(data[24:])),
		records: be.Uint32(data[32:]),
		padding: be.Uint32(data[36:]),
	}
	return h, h.at == at && h.end().File() == at.File()
}

// Kind is what a record does to its owner's log.
type Kind uint8

// The kinds of record.
const (
	Append   Kind = 1 + iota // adds the batches in Data
	Truncate                 // drops the batches that end above Offset
	Start                    // deletes the records below Offset
	Remove                   // deletes the log
	Adopt                    // replaces the log with the archive that Data describes, which ends at Offset
)

// Flags say more about an Append.
type Flags uint8

// The flags of an Append.
const (
	Keyed Flags = 1 << iota // some record of the log has had a key
	Rolls                   // its first batch begins a segment
)

// Record is one change of one log.
type Record struct {
	Kind   Kind
	Flags  Flags
	Owner  datafile.Owner
	Offset kafka.Offset // for an Append, the log's end after it, which is not stored
	Data   []byte       // whole batches, but for an Adopt
}

// head is all of a stored record but its batches.
type head struct {
	bytes  [recordHeaderBytes + offsetBytes]byte
	length int
}

// encode fills h, and returns the number of batches.
func (h *head) encode(r *Record) (batches int) {
	out := append(h.bytes[:4], byte(r.Kind), byte(r.Flags))
	out = append(out, r.Owner[:]...)
	if r.Kind == Append {
		out = be.AppendUint32(out, uint32(len(r.Data)))
	} else {
		out = be.AppendUint32(out, uint32(offsetBytes+len(r.Data)))
		out = be.AppendUint64(out, uint64(r.Offset))
	}
	sum, batches, _ := checksum(r.Kind, out[4:], r.Data)
	be.PutUint32(out, sum)
	h.length = len(out)
	return batches
}

// checksum covers a record's own fields and the header of each batch, which has the checksum of the rest. So a batch
// is summed once, and damage to its records leaves the journal readable. A marker is covered whole, since replay cannot
// do without what it says. It reports false if data is not whole batches.
func checksum(kind Kind, fields, data []byte) (sum uint32, batches int, ok bool) {
	sum = envelope.Checksum(fields)
	if kind == Adopt {
		return crc32.Update(sum, castagnoli, data), 0, true
	}
	for ; len(data) > 0; batches++ {
		h, err := batch.ParseHeader(data)
		if err != nil || h.Size > len(data) {
			return 0, 0, false
		}
		covered := batch.HeaderBytes
		if h.Attributes.Has(batch.Control) {
			covered = h.Size
		}
		sum = crc32.Update(sum, castagnoli, data[:covered])
		data = data[h.Size:]
	}
	return sum, batches, true
}

// parseRecord reads the record that data begins with, and returns its size, or 0 if it is not intact.
func parseRecord(data []byte) (r Record, size, batches int) {
	if len(data) < recordHeaderBytes {
		return r, 0, 0
	}
	r = Record{Kind: Kind(data[4]), Flags: Flags(data[5]), Owner: datafile.Owner(data[6:])}
	length := int64(be.Uint32(data[recordHeaderBytes-4:]))
	if length > int64(len(data)-recordHeaderBytes) {
		return r, 0, 0
	}
	size = recordHeaderBytes + int(length)
	fields := data[4:size]
	switch {
	case r.Kind == Append && length > 0:
		fields, r.Data = data[4:recordHeaderBytes], data[recordHeaderBytes:size]
	case r.Kind > Append && r.Kind <= Remove && length == offsetBytes:
		r.Offset = kafka.Offset(be.Uint64(data[recordHeaderBytes:]))
	case r.Kind == Adopt && length > offsetBytes:
		r.Offset = kafka.Offset(be.Uint64(data[recordHeaderBytes:]))
		fields, r.Data = data[4:recordHeaderBytes+offsetBytes], data[recordHeaderBytes+offsetBytes:size]
	default:
		return r, 0, 0
	}
	sum, batches, ok := checksum(r.Kind, fields, r.Data)
	if !ok || sum != be.Uint32(data) {
		return r, 0, 0
	}
	return r, size, batches
}
