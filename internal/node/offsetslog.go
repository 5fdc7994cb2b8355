package node

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// offsetsLog implements group.Log.
type offsetsLog struct{ stateLog }

func (o offsetsLog) Load(
	ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(group.Record) error,
) error {
	return o.load(ctx, p, epoch, func(r *batch.Record) error {
		record, err := offsetsRecord(r)
		if err != nil {
			return err
		}
		return visit(record)
	})
}

func (o offsetsLog) Append(p kafka.Partition, epoch kafka.Epoch, records []group.Record) (kafka.Offset, error) {
	if marker := records[0].Marker; marker != nil {
		return o.appendMarker(p, epoch, *marker)
	}
	builder, now := batch.NewBuilder(batch.None), kafka.TimestampOf(time.Now())
	guard := joinTransaction(builder, records[0].Txn)
	for _, r := range records {
		builder.Add(now, r.Key, r.Value, r.Headers...)
	}
	return o.append(p, epoch, builder, guard)
}
