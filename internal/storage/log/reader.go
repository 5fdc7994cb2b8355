package log

import (
	"context"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// Reader is the part of a Log that anyone may call. Its changes must go through package store, which journals them.
type Reader interface {
	Bounds() (Bounds, error)
	Levels() (Levels, error)
	Tail() (Tail, error)
	Outline() Summary
	Keyed() bool
	TruncationEpoch() TruncationEpoch
	Damage() []*Damage
	LocalStart() kafka.Offset

	Read(Query) (Slice, error)
	Copy(c *Copier, maxBytes int) (Batches, error)
	Scan(visit func(*batch.Record) bool) error
	ScanAround(visit func(*batch.Record) bool, skip func(*Damage) bool) error
	Walk(ctx context.Context, w Walk, visit func(*batch.Record) bool) (next kafka.Offset, err error)
	FindTime(kafka.Timestamp) (Found, error)
	FindNewest() (Found, error)
	CommittedEnd(below kafka.Offset) (end kafka.Offset, settled bool, err error)

	EpochAt(kafka.Offset) kafka.Epoch
	EpochEnd(kafka.Epoch) (kafka.Epoch, kafka.Offset)

	Shared(*ArchiveHead) kafka.Offset
	Export(h *ArchiveHead, to kafka.Offset, policy *Config, now kafka.Timestamp, out Exporter) (bool, error)
	ActiveFrom() kafka.Offset

	Knows(kafka.ProducerID) bool
	Past(id kafka.ProducerID, from, to kafka.Offset) kafka.Past
	Producers(policy *Config, now kafka.Timestamp) ([]Producer, error)
	InTransaction(kafka.ProducerID, kafka.ProducerEpoch) (open bool, since kafka.Offset, err error)
	HasOpenTransaction() bool
	Stable() kafka.Offset
	MayLackMarker(from kafka.Offset) bool
	PinMarkers(pin *MarkerPin, from kafka.Offset)
}
