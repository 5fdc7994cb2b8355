package coordinator

import (
	"context"

	"github.com/partita-log/partita/internal/kafka"
)

// Log is the partitions of a coordinator's topic that this node leads. Each call
// names a leader epoch, and fails with kerr.NotLeaderForPartition in any other.
type Log[Record any] interface {
	// Load visits every record up to the log's end, in order, and returns once
	// all of them are committed. A record's bytes are valid only during visit.
	Load(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(Record) error) error

	// Append adds one atomic batch after those of earlier calls, and returns the log's new end. On an error nothing
	// was written. It wraps kerr.MessageTooLarge, kerr.KafkaStorageError, kerr.NotEnoughReplicas,
	// kerr.NotLeaderForPartition or, for a transaction's batch, a code that blames its producer.
	Append(p kafka.Partition, epoch kafka.Epoch, records []Record) (end kafka.Offset, err error)

	// Await returns once the records below end are committed: durable, and below the high watermark.
	Await(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, end kafka.Offset) error
}
