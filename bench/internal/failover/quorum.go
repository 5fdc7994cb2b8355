package failover

import (
	"context"
	"fmt"

	"github.com/partita-log/partita/test/broker"
)

// quorumState is what a node says of the metadata log.
type quorumState struct {
	leader, term int32
	committed    int64
}

func readQuorum(ctx context.Context, node *broker.Broker) (quorumState, error) {
	q, err := node.Quorum(ctx)
	return quorumState{q.LeaderID, q.LeaderEpoch, q.HighWatermark}, err
}

// checkSame also catches an in-sync set that shrank and grew again between two looks, since each change is an entry.
func (q quorumState) checkSame(before quorumState) error {
	switch {
	case q.leader != before.leader || q.term != before.term:
		return fmt.Errorf("the quorum went from leader %d in term %d to leader %d in term %d",
			before.leader, before.term, q.leader, q.term)
	case q.committed != before.committed:
		return fmt.Errorf("the metadata log went from entry %d to %d, so the controller changed something",
			before.committed, q.committed)
	}
	return nil
}
