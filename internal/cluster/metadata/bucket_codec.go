package metadata

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	kindSetBucket       recordKind = 49
	kindSetTiered       recordKind = 50
	kindSetDeletedTopic recordKind = 51
)

func (SetBucket) kind() recordKind       { return kindSetBucket }
func (SetTiered) kind() recordKind       { return kindSetTiered }
func (SetDeletedTopic) kind() recordKind { return kindSetDeletedTopic }

func (r SetBucket) appendBody(dst []byte) []byte {
	b := &r.Bucket
	dst = kbin.AppendUvarint(dst, uint32(b.Incarnation))
	dst = kbin.AppendBool(dst, b.Disowned)
	dst = appendEach(dst, b.Tables, func(dst []byte, t Table) []byte {
		dst = kbin.AppendUvarint(dst, uint32(t.ID.Incarnation))
		dst = appendIndex(dst, t.ID.Stamp)
		dst = kbin.AppendInt64(dst, int64(t.ID.Random))
		return kbin.AppendVarlong(dst, t.Bytes)
	})
	dst = appendIndex(appendIndex(dst, b.Floor), b.Tidied)
	dst = appendEach(dst, b.Rounds, func(dst []byte, r Round) []byte {
		return appendInstant(appendIndex(appendNodeID(dst, r.Node), r.Index), r.Covers)
	})
	dst = appendEach(dst, b.Doubts, func(dst []byte, d Doubt) []byte {
		return appendIndex(kbin.AppendUuid(appendNodeID(dst, d.Node), d.Topic), d.Index)
	})
	dst = appendInstant(dst, b.RestoresTo)
	return appendInstant(appendIndex(dst, b.Restored.Index), b.Restored.To)
}

func (d *decoder) setBucket() SetBucket {
	return SetBucket{Bucket{
		Incarnation: Incarnation(d.Uvarint()),
		Disowned:    d.Bool(),
		Tables: list(d, func() Table {
			return Table{ObjectID{Incarnation(d.Uvarint()), d.index(), uint64(d.Int64())}, d.Varlong()}
		}),
		Floor:      d.index(),
		Tidied:     d.index(),
		Rounds:     list(d, func() Round { return Round{d.nodeID(), d.index(), d.instant()} }),
		Doubts:     list(d, func() Doubt { return Doubt{d.nodeID(), d.Uuid(), d.index()} }),
		RestoresTo: d.instant(),
		Restored:   Restored{d.index(), d.instant()},
	}}
}

func (r SetTiered) appendBody(dst []byte) []byte { return kbin.AppendUuid(dst, r.Topic) }

func (r SetDeletedTopic) appendBody(dst []byte) []byte {
	dst = appendText(kbin.AppendUuid(dst, r.Topic.ID), r.Topic.Name)
	dst = appendInstant(appendInstant(dst, r.Topic.At), r.Topic.RestoresTo)
	return kbin.AppendCompactBytes(dst, r.Topic.Records)
}

func (d *decoder) setDeletedTopic() SetDeletedTopic {
	return SetDeletedTopic{DeletedTopic{
		d.Uuid(), d.CompactString(), d.instant(), d.instant(), bytes.Clone(d.CompactBytes()),
	}}
}

// appendBucket adds nothing for a cluster without one, so that a snapshot needs no higher level than its entries did.
func (m *Image) appendBucket(dst []byte) []byte {
	if m.bucket.Incarnation != 0 {
		dst = appendRecord(dst, SetBucket{m.bucket})
	}
	for _, topic := range m.deleted {
		dst = appendRecord(dst, SetDeletedTopic{topic})
	}
	return dst
}
