package coordinator

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
)

// ReplicaLog is the replicas of an internal topic, so a coordinator's state takes the same path to disk as any record.
// It does the work of Kafka's CoordinatorLoader and PartitionWriter. A coordinator adds its format to make a [Log].
type ReplicaLog struct {
	Replicas *replica.Manager
	Topic    string
}

// HeadersOf returns a record's headers, whose values are as short-lived as its other bytes.
func HeadersOf(r *batch.Record) (headers []kmsg.Header) {
	for name, value := range r.Headers() {
		headers = append(headers, kmsg.Header{Key: string(name), Value: value})
	}
	return headers
}

// Scan is Log.Load for records as their batches hold them.
func (l ReplicaLog) Scan(
	ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(*batch.Record) error,
) error {
	return l.use(p, func(partition *replica.Partition) error {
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

// AppendBatch is Log.Append for a batch. Only one in a transaction needs a guard.
func (l ReplicaLog) AppendBatch(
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
	var appended replica.AppendInfo
	err = l.use(p, func(partition *replica.Partition) (err error) {
		appended, err = partition.Append(epoch, &replica.Write{
			Header: h, Data: data, Acks: replica.Replicated, Guard: guard,
		})
		return err
	})
	return appended.End, err
}

// AppendMarker is Log.Append for the marker of a transaction.
func (l ReplicaLog) AppendMarker(p kafka.Partition, epoch kafka.Epoch, marker kafka.Marker) (kafka.Offset, error) {
	var appended replica.AppendInfo
	err := l.use(p, func(partition *replica.Partition) (err error) {
		appended, err = partition.AppendMarker(epoch, marker)
		return err
	})
	return appended.End, err
}

// Await implements Log.
func (l ReplicaLog) Await(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, end kafka.Offset) error {
	return l.use(p, func(partition *replica.Partition) error {
		return await(ctx, replica.RequiredOffset{Partition: partition, Epoch: epoch, End: end})
	})
}

func await(ctx context.Context, offset replica.RequiredOffset) error {
	var wait replica.DelayedOperation
	wait.Add(offset)
	wait.Await(ctx)
	return offset.Outcome()
}

// use narrows a partition's errors to those that the coordinators expect.
func (l ReplicaLog) use(p kafka.Partition, do func(*replica.Partition) error) error {
	partition, err := l.Replicas.Partition(l.Topic, p)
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
