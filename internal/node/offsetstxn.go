package node

import (
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
)

// offsetsRecord adds to a record what its batch says of a transaction.
func offsetsRecord(r *batch.Record) (group.Record, error) {
	out := group.Record{Key: r.Key, Value: r.Value, Headers: headersOf(r)}
	switch h := r.Batch; {
	case h.Attributes.Has(batch.Control):
		marker, err := r.Marker()
		return group.Record{Marker: &marker}, err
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

func (o offsetsLog) appendMarker(p kafka.Partition, epoch kafka.Epoch, marker kafka.Marker) (kafka.Offset, error) {
	var receipt replica.AppendInfo
	err := o.use(p, func(partition *replica.Partition) (err error) {
		receipt, err = partition.AppendMarker(epoch, marker)
		return err
	})
	return receipt.End, err
}
