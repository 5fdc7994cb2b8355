package node

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
)

// stateLog is the replicas of an internal topic, so a coordinator's state takes the same path to disk as any record.
type stateLog struct {
	replicas *replica.Manager
	topic    string
}

// transactionsLog implements txn.Log.
type transactionsLog struct{ stateLog }

func (t transactionsLog) Load(
	ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(txn.Record) error,
) error {
	return t.load(ctx, p, epoch, func(r *batch.Record) error {
		if r.Batch.Attributes.Has(batch.Control) { // a client may name this partition in a transaction, like any other
			return nil
		}
		return visit(txn.Record{Key: r.Key, Value: r.Value, Headers: headersOf(r)})
	})
}

func (t transactionsLog) Append(p kafka.Partition, epoch kafka.Epoch, r txn.Record) (kafka.Offset, error) {
	builder := batch.NewBuilder(batch.None)
	builder.Add(kafka.TimestampOf(time.Now()), r.Key, r.Value, r.Headers...)
	return t.append(p, epoch, builder, kafka.VerificationGuard{})
}

// headersOf returns a record's headers, whose values are as short-lived as its other bytes.
func headersOf(r *batch.Record) (headers []kmsg.Header) {
	for name, value := range r.Headers() {
		headers = append(headers, kmsg.Header{Key: string(name), Value: value})
	}
	return headers
}

func (s stateLog) load(
	ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(*batch.Record) error,
) error {
	return s.use(p, func(partition *replica.Partition) error {
		end, err := partition.End(epoch)
		if err == nil {
			err = await(ctx, end)
		}
		if err != nil {
			return err
		}
		return partition.Scan(epoch, func(r *batch.Record) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return visit(r)
		})
	})
}

func (s stateLog) append(
	p kafka.Partition, epoch kafka.Epoch, builder *batch.Builder, guard kafka.VerificationGuard,
) (kafka.Offset, error) {
	data, err := builder.Bytes()
	if err != nil {
		return 0, err
	}
	h, err := batch.Frame(data)
	if err != nil {
		return 0, err
	}
	var receipt replica.AppendInfo
	err = s.use(p, func(partition *replica.Partition) (err error) {
		receipt, err = partition.Append(epoch, &replica.Write{
			Header: h, Data: data, Acks: replica.Replicated, Guard: guard,
		})
		return err
	})
	return receipt.End, err
}

func (s stateLog) Await(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, end kafka.Offset) error {
	return s.use(p, func(partition *replica.Partition) error {
		return await(ctx, replica.RequiredOffset{Partition: partition, Epoch: epoch, End: end})
	})
}

func await(ctx context.Context, mark replica.RequiredOffset) error {
	var wait replica.DelayedOperation
	wait.Add(mark)
	wait.Await(ctx)
	return mark.Outcome()
}

// use narrows a partition's errors to those that the coordinators expect.
func (s stateLog) use(p kafka.Partition, do func(*replica.Partition) error) error {
	partition, err := s.replicas.Partition(s.topic, p)
	if err == nil {
		err = do(partition)
	}
	switch {
	case errors.Is(err, kerr.RecordListTooLarge):
		return kerr.MessageTooLarge
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.FencedLeaderEpoch),
		errors.Is(err, kerr.UnknownLeaderEpoch):
		return kerr.NotLeaderForPartition
	}
	return err
}
