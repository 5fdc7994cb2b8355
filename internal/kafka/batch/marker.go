package batch

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka"
)

// A marker is a control batch of one record. Its key is a version and a type,
// and its value a version and the coordinator's epoch.
const (
	markerKeyBytes   = 4
	markerValueBytes = 6

	typeAbort  = 0
	typeCommit = 1
)

var errNoMarker = errors.New("a control batch holds no transaction marker")

// NewMarker returns the batch that ends a transaction.
func NewMarker(m kafka.Marker, now kafka.Timestamp) (Accepted, error) {
	var key [markerKeyBytes]byte
	var value [markerValueBytes]byte
	if m.Commit {
		be.PutUint16(key[2:], typeCommit)
	}
	be.PutUint32(value[2:], uint32(m.CoordinatorEpoch))
	b := NewBuilder(None).From(m.Producer, m.ProducerEpoch, -1).Add(now, key[:], value[:])
	b.header.Attributes |= Transactional | Control
	data, err := b.Bytes()
	return Accepted{Header: b.header, Data: data}, err
}

// ReadMarker reads one whole control batch.
func ReadMarker(h Header, data []byte) (kafka.Marker, error) {
	m, err := kafka.Marker{}, errNoMarker
	if failed := Each(&h, data, func(r *Record) bool {
		m, err = r.Marker()
		return false
	}); failed != nil {
		return m, failed
	}
	return m, err
}

// Marker reads a record of a control batch.
func (r *Record) Marker() (kafka.Marker, error) {
	if len(r.Key) < markerKeyBytes || len(r.Value) < markerValueBytes {
		return kafka.Marker{}, errNoMarker
	}
	kind := be.Uint16(r.Key[2:])
	if kind != typeAbort && kind != typeCommit {
		return kafka.Marker{}, errNoMarker
	}
	return kafka.Marker{
		Producer: r.Batch.Producer, ProducerEpoch: r.Batch.ProducerEpoch,
		CoordinatorEpoch: kafka.Epoch(be.Uint32(r.Value[2:])), Commit: kind == typeCommit,
	}, nil
}
