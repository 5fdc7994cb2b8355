package archive

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

// A partition's rows sort together: its head, its aborts, and its extents by their ends. The packs' rows come last.
// docs/internals/disk-format.md has the layouts.
//
// Writers cannot conflict. A leader writes heads, and adds rows above its head's end or in a new generation. The one
// node that tidies writes no head of a topic that exists, and changes only rows below a head's end.
const (
	partitionRows, packRows = 'p', 'z'

	rowVersion = 0

	partitionKeyBytes = 1 + 16 + 4 + 1
	offsetKeyBytes    = partitionKeyBytes + 4 + 8
	idBytes           = 4 + 8 + 8
)

// Kind is what a partition's row holds.
type Kind byte

// The kinds, in the order of their rows.
const (
	HeadRow Kind = iota
	AbortRow
	ExtentRow
)

var (
	be           = binary.BigEndian
	errMalformed = errors.New("a row of the bucket's tables has an unknown version or impossible fields")
)

// Partition names a partition for good.
type Partition struct {
	Topic  kafka.TopicID
	Number kafka.Partition
}

// Owner returns the name that its batches have in a pack's directory.
func (p Partition) Owner() (owner datafile.Owner) {
	copy(owner[:], p.key(HeadRow)[1:partitionKeyBytes-1])
	return owner
}

func (p Partition) key(kind Kind) []byte {
	key := append(make([]byte, 0, offsetKeyBytes), partitionRows)
	key = append(key, p.Topic[:]...)
	return append(be.AppendUint32(key, uint32(p.Number)), byte(kind))
}

func (p Partition) keyAt(kind Kind, generation Generation, offset kafka.Offset) []byte {
	return be.AppendUint64(be.AppendUint32(p.key(kind), uint32(generation)), uint64(offset))
}

// Generation counts the times that a partition has been uploaded anew from its start, as after compaction. The rows of
// all but its head's are dead.
type Generation uint32

// Head says how far a partition's copy has come. The rows below its start are dead. The zero value is that of a
// partition of which the bucket has nothing.
type Head struct {
	log.ArchiveHead
	Generation Generation
	Bytes      int64           // of the batches that its generation has had
	Begun      kafka.Timestamp // when that began
	Written    kafka.Timestamp // when its last upload began
	Carried    metadata.Index  // the last step that had taken keys out of the partition before that began
}

// Row returns the head as a partition's row.
func (h *Head) Row(p Partition) table.Row {
	value := appendVarints([]byte{rowVersion}, int64(h.Generation), h.Bytes, int64(h.Begun), int64(h.Written),
		int64(h.Carried))
	return table.Row{Key: p.key(HeadRow), Value: append(value, h.Encode()...)}
}

// DecodeHead reads the value of a head's row.
func DecodeHead(value []byte) (h Head, err error) {
	in := kbin.Reader{Src: value}
	known := in.Int8() == rowVersion
	h.Generation, h.Bytes = Generation(in.Varlong()), in.Varlong()
	h.Begun, h.Written = kafka.Timestamp(in.Varlong()), kafka.Timestamp(in.Varlong())
	h.Carried = metadata.Index(in.Varlong())
	h.ArchiveHead, err = log.DecodeArchiveHead(in.Src)
	if err != nil || !known || !in.Ok() {
		return Head{}, errMalformed
	}
	return h, nil
}

// Abort returns the row of an aborted transaction.
func (p Partition) Abort(generation Generation, a log.Abort) table.Row {
	return table.Row{Key: p.keyAt(AbortRow, generation, a.Marker), Value: a.Encode()}
}

// Extent is some of a partition's batches, and the pack that has them.
type Extent struct {
	log.Archived
	Pack metadata.ObjectID
}

// Row returns the extent as a partition's row.
func (e *Extent) Row(p Partition, generation Generation) table.Row {
	_, end := e.Offsets()
	return table.Row{Key: p.keyAt(ExtentRow, generation, end), Value: append(appendID(nil, e.Pack), e.Encode()...)}
}

func decodeExtent(end kafka.Offset, value []byte) (e Extent, err error) {
	if len(value) < idBytes {
		return e, errMalformed
	}
	e.Pack = parseID(value)
	e.Archived, err = log.DecodeArchived(end, value[idBytes:])
	return e, err
}

// Entry is one of a partition's rows. Its slices last only as long as the visit that it was given to.
type Entry struct {
	Partition
	table.Row
	Kind       Kind
	Generation Generation   // unless it is a head
	Offset     kafka.Offset // an extent's end, or an abort's marker
}

func parseEntry(key, value []byte) (e Entry, err error) {
	if len(key) < partitionKeyBytes {
		return e, errMalformed
	}
	e.Partition = Partition{kafka.TopicID(key[1:]), kafka.Partition(be.Uint32(key[17:]))}
	e.Row, e.Kind = table.Row{Key: key, Value: value}, Kind(key[partitionKeyBytes-1])
	switch rest := key[partitionKeyBytes:]; {
	case e.Kind == HeadRow && len(rest) == 0:
	case (e.Kind == AbortRow || e.Kind == ExtentRow) && len(key) == offsetKeyBytes:
		e.Generation, e.Offset = Generation(be.Uint32(rest)), kafka.Offset(be.Uint64(rest[4:]))
	default:
		return e, errMalformed
	}
	return e, nil
}

// Extent decodes an ExtentRow.
func (e *Entry) Extent() (Extent, error) { return decodeExtent(e.Offset, e.Value) }

// Tombstone returns the row that deletes this one.
func (e *Entry) Tombstone() table.Row { return table.Row{Key: slices.Clone(e.Key)} }

// Pack describes an object of batches. It has a row for as long as any extent may name it.
type Pack struct {
	ID             metadata.ObjectID
	Bytes, Payload int64 // of the object, and of its batches
	Extents        int64
	Class          log.RetentionClass
	Level          uint8           // how often its batches have been merged
	DeadSince      kafka.Timestamp // since when it has been seen to hold a deleted record, or 0
}

func packKey(id metadata.ObjectID) []byte { return appendID([]byte{packRows}, id) }

// Row returns the pack's row.
func (p *Pack) Row() table.Row {
	return table.Row{
		Key: packKey(p.ID),
		Value: appendVarints([]byte{rowVersion}, p.Bytes, p.Payload, p.Extents, int64(p.Class), int64(p.Level),
			int64(p.DeadSince)),
	}
}

// Tombstone returns the row that deletes the pack's.
func (p *Pack) Tombstone() table.Row { return table.Row{Key: packKey(p.ID)} }

func decodePack(key, value []byte) (Pack, error) {
	in := kbin.Reader{Src: value}
	known := in.Int8() == rowVersion
	p := Pack{
		Bytes: in.Varlong(), Payload: in.Varlong(), Extents: in.Varlong(), Class: log.RetentionClass(in.Varlong()),
		Level: uint8(in.Varlong()), DeadSince: kafka.Timestamp(in.Varlong()),
	}
	if !known || !in.Ok() || len(key) != 1+idBytes {
		return Pack{}, errMalformed
	}
	p.ID = parseID(key[1:])
	return p, nil
}

func appendID(dst []byte, id metadata.ObjectID) []byte {
	return be.AppendUint64(be.AppendUint64(be.AppendUint32(dst, uint32(id.Incarnation)), uint64(id.Stamp)), id.Random)
}

func parseID(data []byte) metadata.ObjectID {
	return metadata.ObjectID{
		Incarnation: metadata.Incarnation(be.Uint32(data)), Stamp: metadata.Index(be.Uint64(data[4:])),
		Random: be.Uint64(data[12:]),
	}
}

func appendVarints(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}
