package log

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
)

// The kinds of record that a log keeps in the catalogue. All are at version 0,
// and are lists of zigzag varints; docs/internals/disk-format.md names the fields.
const (
	kindHead envelope.Kind = 1 + iota
	kindSegment
	kindReplay
	kindAbort
)

var errMalformed = errors.New("a record has a good checksum but the wrong length")

// number is every type that is stored as a varint.
type number interface {
	~int | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint32
}

// coder either writes or reads a record, so that one list of fields serves both.
type coder struct {
	out []byte
	in  *kbin.Reader // nil when writing
	bad bool
}

func code[T number](c *coder, fields ...*T) {
	for _, field := range fields {
		if c.in == nil {
			c.out = binary.AppendVarint(c.out, int64(*field))
		} else {
			*field = T(c.in.Varlong())
		}
	}
}

func codeFlag(c *coder, flag *bool) {
	var n uint8
	if *flag {
		n = 1
	}
	code(c, &n)
	*flag = n != 0
}

// trustedCount is how many elements a list gets room for before they have been read.
const trustedCount = 1024

func codeList[S ~[]E, E epochStart | producer | Truncation](c *coder, list *S, element func(*E)) {
	n := len(*list)
	code(c, &n)
	if c.in != nil {
		c.bad = c.bad || n < 0 || n > len(c.in.Src)
		if c.bad {
			return
		}
		*list = make(S, 0, min(n, trustedCount))
	}
	for i := 0; i < n && (c.in == nil || c.in.Ok()); i++ {
		if c.in != nil {
			*list = append(*list, *new(E))
		}
		element(&(*list)[i])
	}
}

func encode(kind envelope.Kind, fields func(*coder)) []byte {
	c := coder{out: make([]byte, 0, 128)}
	fields(&c)
	return envelope.Seal(kind, 0, c.out)
}

func decode(kind envelope.Kind, record []byte, fields func(*coder)) error {
	body, err := envelope.OpenAs(kind, 0, record)
	if err != nil {
		return err
	}
	c := coder{in: &kbin.Reader{Src: body}}
	fields(&c)
	if c.bad || !c.in.Ok() {
		return errMalformed
	}
	return nil
}

func (s *Summary) fields(c *coder) {
	code(c, &s.Size, &s.OldestSize, &s.CleanBytes, &s.DirtyBytes)
	code(c, &s.Oldest, &s.ActiveSince, &s.DirtyAge, &s.DirtySince, &s.Horizon)
}

func (h *head) fields(c *coder) {
	code(c, &h.Start, &h.HighWatermark, &h.End, &h.cleanedTo, &h.abortedTo, &h.unmarkedTo)
	codeFlag(c, &h.keyed)
	codeList(c, &h.epochs, func(e *epochStart) {
		code(c, &e.epoch)
		code(c, &e.offset)
	})
	codeList(c, &h.producers, func(p *producer) { p.fields(c) })
}

func (p *producer) fields(c *coder) {
	code(c, &p.id)
	code(c, &p.epoch)
	code(c, &p.lastWrite)
	code(c, &p.markerEnd)
	if p.markerEnd > 0 {
		code(c, &p.coordinator)
	}
	codeFlag(c, &p.open)
	if p.open {
		code(c, &p.first)
	}
	code(c, &p.count)
	c.bad = c.bad || p.count > rememberedBatches
	if c.bad {
		return
	}
	for i := range p.count {
		sent := &p.batches[i]
		code(c, &sent.base)
		code(c, &sent.timestamp)
		code(c, &sent.first)
		code(c, &sent.lastDelta)
	}
}

func (s *segmentInfo) fields(c *coder) {
	code(c, &s.End)
	code(c, &s.Size, &s.IndexEntries, &s.IndexedTo)
	code(c, &s.MaxTimestamp, &s.Created, &s.Modified, &s.Horizon)
	codeFlag(c, &s.HasEmpty)
}

func (r *Replay) fields(c *coder) {
	code(c, &r.Start, &r.Durable)
	codeList(c, &r.Truncations, func(truncation *Truncation) {
		code(c, &truncation.Epoch)
		code(c, &truncation.End)
	})
}

func encodeHead(summary Summary, h *head) []byte {
	return encode(kindHead, func(c *coder) {
		code(c, &h.truncationEpoch)
		summary.fields(c)
		h.fields(c)
	})
}

func decodeHead(record []byte) (h head, summary Summary, err error) {
	err = decode(kindHead, record, func(c *coder) {
		code(c, &h.truncationEpoch)
		summary.fields(c)
		h.fields(c)
	})
	return h, summary, err
}

// Peek reads the start of a stored head.
func Peek(head []byte) (truncationEpoch TruncationEpoch, summary Summary, err error) {
	err = decode(kindHead, head, func(c *coder) {
		code(c, &truncationEpoch)
		summary.fields(c)
		code(c, &summary.Start, &summary.HighWatermark) // the head begins with these
	})
	return truncationEpoch, summary, err
}

func encodeSegment(info *segmentInfo) []byte { return encode(kindSegment, info.fields) }

func decodeSegment(record SegmentRecord) (segmentInfo, error) {
	info := segmentInfo{ID: record.ID}
	err := decode(kindSegment, record.Record, info.fields)
	return info, err
}

// Encode returns the stored form of r.
func (r *Replay) Encode() []byte { return encode(kindReplay, r.fields) }

// DecodeReplay reads what Encode wrote.
func DecodeReplay(record []byte) (r Replay, err error) {
	err = decode(kindReplay, record, r.fields)
	return r, err
}

func (a *Abort) fields(c *coder) {
	code(c, &a.Producer)
	code(c, &a.First, &a.Marker, &a.Stable)
}

// Encode returns the stored form of a.
func (a *Abort) Encode() []byte { return encode(kindAbort, a.fields) }

// DecodeAbort reads what Encode wrote.
func DecodeAbort(record []byte) (a Abort, err error) {
	err = decode(kindAbort, record, a.fields)
	return a, err
}

// SegmentIDBytes is the size of a segment id in a key or a journal record.
const SegmentIDBytes = 16

// AppendTo writes the id so that a log's segments sort by their base offset.
func (id SegmentID) AppendTo(dst []byte) []byte {
	return be.AppendUint32(be.AppendUint32(be.AppendUint64(dst, uint64(id.Base)), uint32(id.TruncationEpoch)), id.Pass)
}

// ParseSegmentID reads what AppendTo wrote.
func ParseSegmentID(data [SegmentIDBytes]byte) SegmentID {
	return SegmentID{kafka.Offset(be.Uint64(data[:])), TruncationEpoch(be.Uint32(data[8:])), be.Uint32(data[12:])}
}
