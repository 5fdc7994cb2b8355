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
	options := n.tierOptions()
	offloads := tier.ServeOffloads(options, n.peers)
	var err error
	switch {
	case n.options.LeaveBucket:
		err = tier.Leave(ctx, options, offloads)
	case n.options.ReclaimBucket:
		err = tier.Reclaim(ctx, options)
	}
	switch {
	case err != nil:
		return err
	case n.bucket == nil:
		return tier.CheckAbsent(n.quorum.Image())
	}
	return tier.Check(ctx, options)
}

func (n *Node) tierOptions() tier.Options {
	options := tier.Options{
		NodeID: n.id, FS: n.dir.FS, Store: n.store, Quorum: n.quorum, Controller: n.controller,
		Settings: n.settings.Load, Logger: n.logger,
	}
	if n.bucket != nil {
		options.Bucket = n.bucket
	}
	return options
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
