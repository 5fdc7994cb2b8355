package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

func (s *Server) initProducerID(
	ctx context.Context, c *caller, req *kmsg.InitProducerIDRequest,
) *kmsg.InitProducerIDResponse {
	producer, err := s.startProducer(ctx, c, req)
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerID = int64(producer.ID)
	resp.ProducerEpoch = int16(producer.Epoch)
	resp.ErrorCode = fencingCode(err, req.Version >= 4)
	return resp
}

// startProducer gives an idempotent producer a fresh id, also when it only asks to have its epoch bumped.
func (s *Server) startProducer(
	ctx context.Context, c *caller, req *kmsg.InitProducerIDRequest,
) (record.Producer, error) {
	if err := s.authorizeProducer(c, req.TransactionalID); err != nil {
		return record.Nobody, err
	}
	was := producerOf(req.ProducerID, req.ProducerEpoch)
	if (was.ID == record.Nobody.ID) != (was.Epoch == record.Nobody.Epoch) {
		return record.Nobody, kerr.InvalidRequest
	}
	if req.TransactionalID != nil {
		return s.Transactions.InitProducerID(ctx, *req.TransactionalID,
			time.Duration(req.TransactionTimeoutMillis)*time.Millisecond, was)
	}
	id, err := s.Controller.NextProducerID(ctx)
	if err != nil { // as in Kafka, a code on which every client tries again
		return record.Nobody, kerr.CoordinatorLoadInProgress
	}
	return record.Producer{ID: id}, nil
}

func producerOf(id int64, epoch int16) record.Producer {
	return record.Producer{ID: kafka.ProducerID(id), Epoch: kafka.ProducerEpoch(epoch)}
}

// fencingCode is kafka.Code for a request whose older versions do not know PRODUCER_FENCED.
func fencingCode(err error, knowsFenced bool) int16 {
	if code := kafka.Code(err); knowsFenced || code != kerr.ProducerFenced.Code {
		return code
	}
	return kerr.InvalidProducerEpoch.Code
}
