package txn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// call sends a request about count partitions to another node, and returns its result for each.
func (c *Coordinator) call(ctx context.Context, node kafka.NodeID, request []byte, count int) ([]error, error) {
	if node == kafka.NoNode || c.peers == nil {
		return nil, kerr.LeaderNotAvailable
	}
	reply, err := c.peers.Call(ctx, node, request)
	if err != nil {
		return nil, err
	}
	return decodeResults(reply, count)
}

// admit takes another node's requests, in the order in which it sent them.
func (c *Coordinator) admit(request []byte) (peer.Work, error) {
	kind, version, body, err := envelope.Open(request)
	switch {
	case err != nil:
		return nil, err
	case kind == kindEnrolment && version == firstVersion:
		e, err := decodeEnrolment(body)
		return func(ctx context.Context) []byte {
			ctx, cancel := context.WithTimeout(ctx, workTimeout)
			defer cancel()
			return encodeResults(c.enrol(ctx, e))
		}, err
	case kind == kindMarking && version == firstVersion:
		return c.admitMarking(body)
	default:
		return nil, envelope.Unknown(kind, version)
	}
}

// admitMarking refuses a retry while the attempt before it is still at work. Otherwise the retry
// could complete the transaction, and the first attempt end the next one, which may have the same epoch.
func (c *Coordinator) admitMarking(body []byte) (peer.Work, error) {
	m, err := decodeMarking(body)
	if err != nil {
		return nil, err
	}
	if _, busy := c.marking.LoadOrStore(m.marker.Producer, nil); busy {
		return nil, kerr.ConcurrentTransactions
	}
	return func(ctx context.Context) []byte {
		defer c.marking.Delete(m.marker.Producer)
		return encodeResults(c.Mark(ctx, m.marker, m.targets))
	}, nil
}
