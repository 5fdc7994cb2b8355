package log

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// A log's rows are lists of zigzag varints; docs/internals/disk-format.md names the fields. Each begins with its
// version, and the table that holds it has the checksum.
const rowVersion = 0

var errMalformed = errors.New("a row has a good checksum, but an unknown version or impossible fields")

// number is every type that is stored as a varint.
type number interface {
	~int | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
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

// codeFlags stores flags as the bits of one number, from the lowest on.
func codeFlags(c *coder, flags ...*bool) {
	var n uint8
	for i, flag := range flags {
		if *flag {
			n |= 1 << i
		}
	}
	code(c, &n)
	for i, flag := range flags {
		*flag = n&(1<<i) != 0
	}
}

// trustedCount is how many elements a list gets room for before they have been read.
const trustedCount = 1024

func codeList[S ~[]E, E epochStart | producer](c *coder, list *S, element func(*E)) {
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

func encode(fields func(*coder)) []byte {
	c := coder{out: append(make([]byte, 0, 128), rowVersion)}
	fields(&c)
	return c.out
}

func decode(row []byte, fields func(*coder)) error {
	c := coder{in: &kbin.Reader{Src: row}}
	c.bad = c.in.Int8() != rowVersion
	fields(&c)
	if c.bad || !c.in.Ok() {
		return errMalformed
	}
	return nil
}

func (s *Summary) fields(c *coder) {
	code(c, &s.Start, &s.HighWatermark, &s.End)
	code(c, &s.Size, &s.CleanBytes, &s.DirtyBytes)
	code(c, &s.OldestSize)
	code(c, &s.Oldest, &s.DirtyAge, &s.DirtySince)
	codeDue(c, &s.ActiveSince)
	codeDue(c, &s.Horizon)
	code(c, &s.FirstEpoch, &s.LastEpoch)
	codeFlags(c, &s.Keyed)
	codeFlags(c, &s.InTransaction)
	codeFlags(c, &s.Damaged, &s.Offloaded)
	c.bad = c.bad || s.Start < 0 || s.Start > s.HighWatermark || s.HighWatermark > s.End
}

// codeDue stores a time that is most often Never, which then takes one byte.
func codeDue(c *coder, t *kafka.Timestamp) {
	comes := *t != Never
	codeFlags(c, &comes)
	if comes {
		code(c, t)
	} else {
		*t = Never
	}
}

// fields leaves out what the summary has.
func (h *head) fields(c *coder, offloaded bool) {
	code(c, &h.applied)
	code(c, &h.truncationEpoch)
	code(c, &h.segment.base, &h.cleanedTo, &h.abortedTo, &h.sweptTo, &h.unmarkedTo)
	code(c, &h.segment.bytes)
	h.lists(c)
	if offloaded {
		code(c, &h.offloadedTo)
	}
}

// lists also reads the heads of directory format 0, through Past.
func (h *head) lists(c *coder) {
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
	codeFlags(c, &p.open)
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

func encodeHead(summary Summary, h *head) []byte {
	return encode(func(c *coder) {
		summary.fields(c)
		h.fields(c, summary.Offloaded)
	})
}

func decodeHead(row []byte) (h head, summary Summary, err error) {
	err = decode(row, func(c *coder) {
		summary.fields(c)
		h.fields(c, summary.Offloaded)
	})
	h.Bounds, h.keyed = summary.Bounds, summary.Keyed
	if h.segment.bytes > 0 {
		h.segment.created = summary.ActiveSince
	}
	return h, summary, err
}

// PeekSummary reads the start of a stored head.
func PeekSummary(head []byte) (summary Summary, err error) {
	err = decode(head, summary.fields)
	return summary, err
}

func (e *extent) fields(c *coder) {
	file, position := e.file(), e.at.Byte()
	offsets, lifetime := e.end-e.base, e.modified-e.created
	code(c, &file)
	code(c, &position, &e.bytes, &e.ref.Position, &e.ref.Sum)
	code(c, &e.ref.Batches, &e.first, &e.batches)
	code(c, &offsets)
	code(c, &e.maxTimestamp, &e.created, &lifetime)
	codeDue(c, &e.horizon)
	codeFlags(c, &e.damaged)
	e.at, e.end, e.modified = file.At(position), e.base+offsets, e.created+lifetime
}

func (e *extent) encode() []byte { return encode(e.fields) }

func (e *extent) decode(row ExtentRow) error {
	e.base = row.Base
	err := decode(row.Row, e.fields)
	e.counted = e.bytes
	indexed := e.ref.Batches > 0
	if e.end <= e.base || e.bytes == 0 || e.batches == 0 || e.batches > datafile.MaxBatches ||
		indexed && int(e.first)+int(e.batches) > int(e.ref.Batches) {
		return errMalformed
	}
	return err
}

// Use returns the bytes of a file that a stored extent uses.
func (r ExtentRow) Use() (Use, error) {
	var e extent
	err := e.decode(r)
	return Use{e.file(), int64(e.bytes)}, err
}

func (a *Abort) fields(c *coder) {
	code(c, &a.Producer)
	code(c, &a.First, &a.Marker, &a.Stable)
}

// Encode returns the stored form of a.
func (a *Abort) Encode() []byte { return encode(a.fields) }

// DecodeAbort reads what Encode wrote.
func DecodeAbort(row []byte) (a Abort, err error) {
	err = decode(row, a.fields)
	return a, err
}
