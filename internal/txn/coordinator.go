// Package txn coordinates transactions.
package txn

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

// Coordinator serves the transactional ids of the partitions that this node leads.
type Coordinator struct{}

// Enrol adds partitions to a producer's open transaction, or with verifyOnly
// checks that they are in it, on whichever node coordinates the id. It returns an
// error or nil for each partition, within a few seconds.
func (c *Coordinator) Enrol(_ context.Context, _ string, _ kafka.ProducerID, _ kafka.ProducerEpoch, partitions []kafka.TopicPartition, _ bool) []error {
	return slices.Repeat([]error{kerr.CoordinatorNotAvailable}, len(partitions))
}
