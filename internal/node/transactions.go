package node

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
)

// concurrentGroupMarkers bounds the partitions of the offsets topic that one transaction ends in at once.
const concurrentGroupMarkers = 16

func (n *Node) newTransactions() *txn.Coordinator {
	return txn.New(txn.Options{
		NodeID: n.id, Log: transactionsLog{stateLog{n.replicas, kafka.TransactionsTopic}}, Cluster: n.controller,
		Image: n.quorum.Image, Settings: n.settings.Load, Logger: n.logger, Peers: n.peers, Mark: n.mark,
	})
}

// mark appends to every target before it waits for any, so they share one sync.
func (n *Node) mark(ctx context.Context, marker kafka.Marker, targets []txn.Target) []error {
	var (
		wait   replica.DelayedOperation
		groups errgroup.Group
	)
	groups.SetLimit(concurrentGroupMarkers)
	errs, marks := make([]error, len(targets)), make([]replica.RequiredOffset, len(targets))
	for i, target := range targets {
		partition, err := n.replicas.Partition(target.Topic, target.Partition)
		switch {
		case err != nil:
			errs[i] = err
		case target.Topic == kafka.OffsetsTopic:
			groups.Go(func() error {
				_, errs[i] = partition.End(target.LeaderEpoch)
				if errs[i] == nil { // this checks the epoch
					errs[i] = n.groups.CompleteTransaction(ctx, target.Partition, marker)
				}
				return nil
			})
		default:
			var receipt replica.AppendInfo
			receipt, errs[i] = partition.AppendMarker(target.LeaderEpoch, marker)
			if errs[i] == nil {
				marks[i] = receipt.RequiredOffset
				wait.Add(receipt.RequiredOffset)
			}
		}
	}
	wait.Await(ctx)
	_ = groups.Wait() // each has left its error in errs
	for i, mark := range marks {
		if mark.Partition != nil {
			errs[i] = mark.Outcome()
		}
	}
	return errs
}
