package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	firstProduceWithAbortable      = 11
	firstProduceThatAddsPartitions = 12
)

// errUnverified is no refusal: the batch begins a transaction in its partition,
// and must wait for the coordinator's word.
var errUnverified = errors.New("the coordinator has not been asked")

// takeGuard readies a transactional batch. The guard is taken before the coordinator is asked, so that a marker which
// arrives in between voids it.
func (b *produced) takeGuard() (err error) {
	var open bool
	b.guard, open, err = b.partition.VerificationGuard(b.header.Producer, b.header.ProducerEpoch)
	if err == nil && !open {
		return errUnverified
	}
	return err
}

// beginTransactions appends the batches that were put aside. The connection
// reads no request meanwhile, so none can overtake them.
func (s *Server) beginTransactions(ctx context.Context, c *caller, req *kmsg.ProduceRequest, reply *produceReply) {
	batches, first := reply.unverified, &reply.unverified[0].header
	reply.unverified = nil // they point into the frame
	who := transactor{
		id: *req.TransactionID, producer: first.Producer, epoch: first.ProducerEpoch,
		implicit:       req.Version >= firstProduceThatAddsPartitions,
		knowsAbortable: req.Version >= firstProduceWithAbortable,
	}
	partitions := make([]kafka.TopicPartition, len(batches))
	mixed := false
	for i := range batches {
		b := &batches[i]
		partitions[i] = kafka.TopicPartition{Topic: b.topic, Partition: b.index}
		mixed = mixed || b.header.Producer != who.producer || b.header.ProducerEpoch != who.epoch
	}
	if mixed {
		for i := range batches {
			reply.conclude(c, req, &batches[i], noReceipt, kafka.Errorf(kerr.InvalidProducerIDMapping,
				"the transactional batches of one request must have one producer id and epoch"))
		}
		return
	}
	verification, refusals := s.verifyTransaction(ctx, who, partitions)
	reply.appends = s.Replicas.Gather(ctx)
	defer reply.appends.Done()
	for i := range batches {
		b, receipt, err := &batches[i], noReceipt, refusals[i]
		switch {
		//rule:kip890-verify-transaction
		case err == nil:
			b.guard.Verification = verification
			receipt, err = b.append(req, reply.appends)
		case errors.Is(err, kerr.CoordinatorNotAvailable): // a code that every producer retries on
			err = kafka.Errorf(kerr.NotEnoughReplicas,
				"the transaction's coordinator cannot confirm the write just now")
		}
		reply.conclude(c, req, b, receipt, err)
	}
}
