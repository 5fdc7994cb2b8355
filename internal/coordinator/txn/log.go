package txn

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
)

// Record is a record as the log holds it.
type Record = record.Raw

// Log is the partitions of __transaction_state that this node leads.
type Log = coordinator.Log[Record]

// NewLog returns the Log that a node's replicas hold.
func NewLog(replicas *replica.Manager) Log {
	return transactionLog{coordinator.ReplicaLog{Replicas: replicas, Topic: kafka.TransactionsTopic}}
}

type transactionLog struct{ coordinator.ReplicaLog }

func (l transactionLog) Load(
	ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(Record) error,
) error {
	return l.Scan(ctx, p, epoch, func(r *batch.Record) error {
		if r.Batch.Attributes.Has(batch.Control) { // a client may name this partition in a transaction, like any other
			return nil
		}
		return visit(Record{Key: r.Key, Value: r.Value, Headers: coordinator.HeadersOf(r)})
	})
}

func (l transactionLog) Append(p kafka.Partition, epoch kafka.Epoch, records []Record) (kafka.Offset, error) {
	builder, now := batch.NewBuilder(batch.None), kafka.TimestampOf(time.Now())
	for _, r := range records {
		builder.Add(now, r.Key, r.Value, r.Headers...)
	}
	return l.AppendBatch(p, epoch, builder, kafka.VerificationGuard{})
}
