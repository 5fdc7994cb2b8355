package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

// transactor is the producer behind a transactional write, and what its request's version says of it.
type transactor struct {
	id       string
	producer kafka.ProducerID
	epoch    kafka.ProducerEpoch
	// implicit is transaction version 2, in which a write adds its partition to the transaction.
	implicit       bool
	knowsAbortable bool
}

// verifyTransaction asks the coordinator, once, whether a producer may begin its transaction in some partitions
// (KIP-890). It returns the verification for their guards, and a refusal or nil for each.
func (s *Server) verifyTransaction(
	ctx context.Context, t transactor, partitions []kafka.TopicPartition,
) (kafka.Verification, []error) {
	verification := kafka.Verified
	switch {
	case t.implicit:
		verification = kafka.PartitionAdded
	case !s.Settings().Transactions.Verify:
		return kafka.Waived, make([]error, len(partitions))
	}
	refusals := s.Transactions.AddOrVerifyPartitions(ctx, t.id, t.producer, t.epoch, partitions, !t.implicit)
	for i, err := range refusals {
		switch {
		case errors.Is(err, kerr.ProducerFenced):
			refusals[i] = kafka.Errorf(kerr.InvalidProducerEpoch,
				"epoch %d of producer %d is over: its transaction timed out, "+
					"or another producer has its transactional id", t.epoch, t.producer)
		case errors.Is(err, kerr.TransactionAbortable) && !t.knowsAbortable:
			refusals[i] = kafka.Errorf(kerr.InvalidTxnState, "the partition was not added to the transaction")
		case errors.Is(err, kerr.ConcurrentTransactions) && !t.implicit: // only version 2 retries on that
			refusals[i] = kerr.CoordinatorNotAvailable
		}
	}
	return verification, refusals
}
