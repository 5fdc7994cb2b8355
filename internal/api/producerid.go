package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// initProducerID gives an idempotent producer a fresh id, also when it only asks to have its epoch bumped.
func (s *Server) initProducerID(ctx context.Context, _ *caller, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerID, resp.ProducerEpoch = int64(kafka.NoProducer), -1
	switch {
	case (req.ProducerID == int64(kafka.NoProducer)) != (req.ProducerEpoch == -1), req.TransactionalID != nil && *req.TransactionalID == "":
		resp.ErrorCode = kerr.InvalidRequest.Code
	case req.TransactionalID != nil: // there are no transactions, and clients give up on this code
		resp.ErrorCode = kerr.UnsupportedVersion.Code
	default:
		id, err := s.Controller.NextProducerID(ctx)
		if err != nil { // as in Kafka, a code on which every client tries again
			resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			break
		}
		resp.ProducerID, resp.ProducerEpoch = int64(id), 0
	}
	return resp
}
