package txn

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// transactionsCall has a result for each partition of a request.
var transactionsCall = peer.Call[peerRequest, []error]{
	Service:  peer.Transactions,
	Request:  peer.Codec[peerRequest]{Encode: peerRequest.encode, Decode: decodePeerRequest},
	Response: peer.Codec[[]error]{Encode: encodeResults, Decode: decodeResults},
}

// call puts a request about count partitions to a node, which may be this one, and returns its result for each.
func (c *Coordinator) call(ctx context.Context, node kafka.NodeID, r peerRequest, count int) ([]error, error) {
	if node == kafka.NoNode {
		return nil, kerr.LeaderNotAvailable
	}
	switch results, err := c.calls.Ask(ctx, node, r); {
	case errors.Is(err, peer.ErrNoClusterPort):
		return nil, kerr.LeaderNotAvailable
	case err != nil:
		return nil, err
	case len(results) != count:
		return nil, fmt.Errorf("the reply is about %d partitions, not %d", len(results), count)
	default:
		return results, nil
	}
}

// answer takes this node's own requests.
func (c *Coordinator) answer(ctx context.Context, r peerRequest) ([]error, error) {
	if r.kind == kindMarkers {
		return c.WriteTxnMarkers(ctx, r.markers.marker, r.markers.targets), nil
	}
	return c.addOrVerify(ctx, r.addPartitions), nil
}

// admit takes another node's requests, in the order in which it sent them.
func (c *Coordinator) admit(r peerRequest) (func(context.Context) []error, error) {
	if r.kind == kindMarkers {
		return c.admitMarkers(r.markers)
	}
	return func(ctx context.Context) []error {
		ctx, cancel := context.WithTimeout(ctx, workTimeout)
		defer cancel()
		return c.addOrVerify(ctx, r.addPartitions)
	}, nil
}

// admitMarkers refuses a retry while the attempt before it is still at work. Otherwise the retry
// could complete the transaction, and the first attempt end the next one, which may have the same epoch.
func (c *Coordinator) admitMarkers(m markersRequest) (func(context.Context) []error, error) {
	if _, busy := c.marking.LoadOrStore(m.marker.Producer, nil); busy {
		return nil, kerr.ConcurrentTransactions
	}
	return func(ctx context.Context) []error {
		defer c.marking.Delete(m.marker.Producer)
		return c.WriteTxnMarkers(ctx, m.marker, m.targets)
	}, nil
}
