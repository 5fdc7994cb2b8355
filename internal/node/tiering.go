package node

import (
	"context"

	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/storage/object"
)

// openBucket makes no request.
func (n *Node) openBucket() (err error) {
	remote, bucket := n.settings.Load().Remote, n.options.Machine.Bucket
	if remote.URL == "" {
		return nil
	}
	if bucket == nil {
		bucket, err = object.Open(remote)
		if err != nil {
			return err
		}
	}
	n.bucket = object.NewMetered(bucket)
	return nil
}

// checkBucket follows the node's registration, by which it has the cluster's latest metadata.
func (n *Node) checkBucket(ctx context.Context) error {
	if n.bucket == nil {
		return tier.CheckAbsent(n.quorum.Image())
	}
	return tier.Check(ctx, n.tierOptions())
}

func (n *Node) tierOptions() tier.Options {
	return tier.Options{
		NodeID: n.id, Bucket: n.bucket, FS: n.dir.FS, Store: n.store, Quorum: n.quorum, Controller: n.controller,
		Settings: n.settings.Load, Logger: n.logger,
	}
}

// newTier returns what the replicas need of the bucket, which is nil without one. The caller holds n.publishing.
func (n *Node) newTier() (_ replica.Archives, err error) {
	if n.bucket == nil {
		return nil, nil
	}
	n.tier, err = tier.New(n.tierOptions(), n.latest)
	if err != nil {
		return nil, err
	}
	n.closers = append(n.closers, always(n.tier.Close))
	return n.tier, nil
}
