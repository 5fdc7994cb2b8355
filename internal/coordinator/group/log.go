package group

import (
	"context"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// Record is a key and a value. A nil Value is a tombstone.
type Record = record.Raw

// Log is the partitions of __consumer_offsets that this node leads. Each call
// names a leader epoch, and fails with kerr.NotLeaderForPartition in any other.
type Log interface {
	// Load visits every record up to the log's end, in order, and returns once
	// all of them are durable. A record's bytes are valid only during visit.
	Load(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(Record) error) error

	// Append adds one atomic batch after those of earlier calls, and returns the
	// log's new end. On an error nothing was written; it wraps
	// kerr.MessageTooLarge, kerr.KafkaStorageError, kerr.NotEnoughReplicas or
	// kerr.NotLeaderForPartition.
	Append(p kafka.Partition, epoch kafka.Epoch, records []Record) (end kafka.Offset, err error)

	// Await returns once the records below end are durable.
	Await(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, end kafka.Offset) error
}
