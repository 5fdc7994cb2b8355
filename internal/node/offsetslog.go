package node

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/batch"
	"github.com/partita-log/partita/internal/group"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
)

// offsetsLog implements group.Log on the replicas of the offsets topic, so groups take the same path to disk as any record.
type offsetsLog struct{ replicas *replica.Manager }

func (o offsetsLog) Load(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(group.Record) error) error {
	return o.use(p, func(partition *replica.Partition) error {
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
			record, err := offsetsRecord(r)
			if err != nil {
				return err
			}
			return visit(record)
		})
	})
}

func (o offsetsLog) Append(p kafka.Partition, epoch kafka.Epoch, records []group.Record) (kafka.Offset, error) {
	if marker := records[0].Marker; marker != nil {
		return o.appendMarker(p, epoch, *marker)
	}
	builder, now := batch.NewBuilder(batch.None), kafka.TimestampOf(time.Now())
	guard := joinTransaction(builder, records[0].Txn)
	for _, r := range records {
		builder.Add(now, r.Key, r.Value)
	}
	data, err := builder.Bytes()
	if err != nil {
		return 0, err
	}
	h, err := batch.Frame(data)
	if err != nil {
		return 0, err
	}
	var receipt replica.Receipt
	err = o.use(p, func(partition *replica.Partition) (err error) {
		receipt, err = partition.Append(epoch, &replica.Write{Header: h, Data: data, Stage: replica.Replicated, Guard: guard})
		return err
	})
	return receipt.End, err
}

func (o offsetsLog) Await(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, end kafka.Offset) error {
	return o.use(p, func(partition *replica.Partition) error {
		return await(ctx, replica.Mark{Partition: partition, Epoch: epoch, End: end})
	})
}

func await(ctx context.Context, mark replica.Mark) error {
	var wait replica.Wait
	wait.Add(mark)
	wait.Block(ctx)
	return mark.Outcome()
}

// use narrows a partition's errors to those that group.Log names.
func (o offsetsLog) use(p kafka.Partition, do func(*replica.Partition) error) error {
	partition, err := o.replicas.Partition(kafka.OffsetsTopic, p)
	if err == nil {
		err = do(partition)
	}
	switch {
	case errors.Is(err, kerr.RecordListTooLarge):
		return kerr.MessageTooLarge
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.FencedLeaderEpoch), errors.Is(err, kerr.UnknownLeaderEpoch):
		return kerr.NotLeaderForPartition
	}
	return err
}
