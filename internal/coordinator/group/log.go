package group

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
)

// Record is a key and a value. A nil Value is a tombstone.
type Record = record.Raw

// Log is the partitions of __consumer_offsets that this node leads.
type Log = coordinator.Log[Record]

// NewLog returns the Log that a node's replicas hold.
func NewLog(replicas *replica.Manager) Log {
	return offsetsLog{coordinator.ReplicaLog{Replicas: replicas, Topic: kafka.OffsetsTopic}}
}

type offsetsLog struct{ coordinator.ReplicaLog }

func (o offsetsLog) Load(
	ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(Record) error,
) error {
	return o.Scan(ctx, p, epoch, func(r *batch.Record) error {
		raw, err := RecordOf(r)
		if err != nil {
			return err
		}
		return visit(raw)
	})
}

func (o offsetsLog) Append(p kafka.Partition, epoch kafka.Epoch, records []Record) (kafka.Offset, error) {
	if marker := records[0].Marker; marker != nil {
		return o.AppendMarker(p, epoch, *marker)
	}
	builder, now := batch.NewBuilder(batch.None), kafka.TimestampOf(time.Now())
	guard := joinTransaction(builder, records[0].Txn)
	for _, r := range records {
		builder.Add(now, r.Key, r.Value, r.Headers...)
	}
	return o.AppendBatch(p, epoch, builder, guard)
}

// RecordOf adds to a record what its batch says of a transaction.
func RecordOf(r *batch.Record) (Record, error) {
	out := Record{Key: r.Key, Value: r.Value, Headers: coordinator.HeadersOf(r)}
	switch h := r.Batch; {
	case h.Attributes.Has(batch.Control):
		marker, err := r.Marker()
		return Record{Marker: &marker}, err
	case h.Attributes.Has(batch.Transactional):
		out.Txn = &record.Txn{Producer: h.Producer, Epoch: h.ProducerEpoch}
	}
	return out, nil
}

// joinTransaction makes a batch part of txn, unless that is nil, and returns its guard.
func joinTransaction(builder *batch.Builder, txn *record.Txn) kafka.VerificationGuard {
	if txn == nil {
		return kafka.VerificationGuard{}
	}
	builder.From(txn.Producer, txn.Epoch, 0).InTransaction()
	guard := txn.Guard
	guard.Unsequenced = true
	return guard
}
