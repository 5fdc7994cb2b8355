package restore

import (
	"cmp"
	"fmt"

	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
)

// A commit is acknowledged before its markers are written. So a transaction that is open in a copy is committed if that
// had been decided by the time that the restore names: all its records are then in the bucket. Any other is aborted,
// whatever became of it later, since some of its records may be missing.

// decisions has the commits that awaited their markers at that time. A producer has at most one.
type decisions map[kafka.ProducerID]*record.Transaction

// note takes the records of the transaction log in order.
func (d decisions) note(t *record.Transaction, to kafka.Timestamp) {
	switch past := t.Updated <= to; {
	case t.State == record.Dead:
	case past && t.State == record.PrepareCommit:
		d[t.Producer.ID] = t
	case t.Updated < to:
		delete(d, t.Producer.ID)
	}
}

func (a *amender) readDecisions() error {
	a.decisions = decisions{}
	topic := a.Image.Topic(kafka.TransactionsTopic)
	if topic == nil {
		return nil
	}
	for number := range topic.Partitions.Numbers() {
		var failure error
		err := a.Scan(archive.Partition{Topic: topic.ID, Number: number}, 0, func(r *batch.Record) bool {
			if r.Batch.Attributes.Has(batch.Control) {
				return true
			}
			var t *record.Transaction
			t, failure = record.Decode(record.Raw{Key: r.Key, Value: r.Value, Headers: coordinator.HeadersOf(r)})
			if failure == nil {
				a.decisions.note(t, kafka.TimestampOf(a.to))
			}
			return failure == nil
		})
		if err := cmp.Or(err, failure); err != nil {
			return fmt.Errorf("read partition %d of %s: %w", number, topic.Name, err)
		}
	}
	return nil
}

func (a *amender) wasCommitted(topic string, p archive.Partition, open log.OpenTransaction) (bool, error) {
	if a.decisions == nil {
		if err := a.readDecisions(); err != nil {
			return false, err
		}
	}
	producer, sentTo := open.Producer.Origin(p.Number)
	t := a.decisions[producer]
	switch {
	case t == nil || !t.Partitions.Has(kafka.TopicPartition{Topic: topic, Partition: sentTo}):
		return false, nil
	case t.Bumped: // each transaction has an epoch of its own
		return t.Producer.Epoch == open.Epoch+1, nil
	case t.Producer.Epoch != open.Epoch:
		return false, nil
	case open.LastMarker == kafka.NoOffset:
		return true, nil
	}
	// The copy's last marker is from before that transaction began, or else from after its decision, and then a later
	// one is open. Comparing with the middle leaves the most room for two nodes' clocks to differ.
	isEarlier := true
	err := a.Scan(p, open.LastMarker, func(r *batch.Record) bool {
		isEarlier = r.Offset != open.LastMarker || r.Timestamp <= t.Started+(t.Updated-t.Started)/2
		return false
	})
	return isEarlier, err
}
