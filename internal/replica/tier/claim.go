package tier

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/object"
)

// A cluster that has its bucket waits only briefly for it at a start, since it can serve without.
const firstCheckTimeout, laterCheckTimeout = 30 * time.Second, 5 * time.Second

var errDisowned = errors.New("the bucket has later metadata than this cluster, which has been restored elsewhere or " +
	"started from old directories; nothing is uploaded or let go of until a node is started with --reclaim-bucket, " +
	"or with --leave-bucket and another prefix")

// wrongBucket is a reason not to start that no retry cures.
type wrongBucket struct{ error }

// CheckAbsent refuses a node without a bucket in a cluster that has uploaded to one.
func CheckAbsent(image *metadata.Image) error {
	if len(image.Bucket().Tables) == 0 {
		return nil
	}
	return errors.New("this cluster keeps records in a bucket, and this node has no remote.storage.url; " +
		"set it as on the other nodes, or give the bucket up with --leave-bucket")
}

// Check refuses a bucket that is not this cluster's, or that this node may not use.
// An outage refuses only a bucket that the cluster has never reached.
func Check(ctx context.Context, options Options) error {
	m := &options
	known := m.Quorum.Image().Bucket().Incarnation
	timeout := laterCheckTimeout
	if known == 0 {
		timeout = firstCheckTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := m.enter(ctx)
	if err == nil {
		err = m.checkOwner(ctx, m.Quorum.Image().Bucket().Incarnation)
	}
	if err == nil {
		err = m.checkRoots(ctx)
	}
	switch {
	case err == nil || errors.Is(err, object.ErrRefused) || errors.As(err, new(wrongBucket)):
		return err
	case known == 0:
		return fmt.Errorf("cannot reach %s: %w; check remote.storage.url and remote.storage.endpoint", m.Bucket, err)
	}
	m.Logger.Warn("cannot reach the bucket; uploads and reads of offloaded records wait for it",
		"bucket", m.Bucket.String(), "error", err)
	return nil
}

// checkOwner claims a bucket that nobody has, if the cluster has had none. Its claim also shows that it may write.
func (m *Options) checkOwner(ctx context.Context, known metadata.Incarnation) error {
	own := archive.Owner{Incarnation: max(known, 1), Cluster: m.Quorum.ClusterID()}
	owner, err := archive.FindOwner(ctx, m.Bucket)
	if err != nil {
		return err
	}
	if owner == own || owner.Incarnation == 0 && known == 0 {
		if err := m.claimTwice(ctx, own); err != nil {
			return err
		}
		owner, err = archive.FindOwner(ctx, m.Bucket)
	}
	superseded := false
	if err == nil && known != 0 && owner.Incarnation > known {
		superseded, err = own.Stands(ctx, m.Bucket)
	}
	switch {
	case err != nil || owner == own:
		return err
	case owner.Incarnation == 0:
		return wrongBucket{fmt.Errorf("%s has none of this cluster's objects; "+
			"set remote.storage.url to the bucket and prefix that it has used, or give that up with --leave-bucket",
			m.Bucket)}
	case owner.Cluster == own.Cluster && owner.Incarnation < known:
		return wrongBucket{fmt.Errorf("this cluster has left %s; set remote.storage.url as on the other nodes",
			m.Bucket)}
	case owner.Cluster == own.Cluster: // its metadata is from before it reclaimed the bucket
		return m.disown(ctx, known)
	case !superseded:
		return wrongBucket{fmt.Errorf("%s belongs to cluster %s; give this cluster another prefix in "+
			"remote.storage.url, or bring that one back with `partita serve --restore` on an empty data directory",
			m.Bucket, owner.Cluster)}
	}
	return wrongBucket{fmt.Errorf("%s has been restored into another cluster, which owns it now; "+
		"start that cluster's nodes instead of this one", m.Bucket)}
}

// claimTwice finds out whether the server keeps a claim from being replaced. Some ignore the condition.
func (m *Options) claimTwice(ctx context.Context, own archive.Owner) error {
	for range 2 {
		if err := own.Claim(ctx, m.Bucket); errors.Is(err, object.ErrExists) {
			return nil
		} else if err != nil {
			return err
		}
	}
	m.Logger.Warn("the bucket's server ignores If-None-Match, so --restore will refuse it; upgrade the server",
		"bucket", m.Bucket.String())
	return nil
}

// checkRoots stops a cluster whose metadata has gone back from writing roots that would hide the newer ones.
func (m *Options) checkRoots(ctx context.Context) error {
	roots, err := archive.Roots(ctx, m.Bucket)
	if err != nil || len(roots) == 0 {
		return err
	}
	if err := m.Controller.ReadIndex(ctx); err != nil {
		return err
	}
	image, newest := m.Quorum.Image(), roots[len(roots)-1]
	switch {
	case newest.Incarnation < image.Bucket().Incarnation || image.Bucket().Disowned:
		return nil
	case newest.Index > image.Index():
		return m.disown(ctx, image.Bucket().Incarnation)
	case image.Losses()[metadata.QuorumRecovery].Events == 0:
		return nil
	}
	// A recovery of the quorum jumps past the root's index, however little its survivor knew.
	root, err := newest.Get(ctx, m.Bucket)
	if err != nil {
		return err
	}
	for _, round := range root.Image.Bucket().Rounds {
		if own := image.Bucket().Round(round.Node).Index; own != 0 && own < round.Index {
			return m.disown(ctx, image.Bucket().Incarnation)
		}
	}
	return nil
}

// disown has no effect once the cluster has a later incarnation than the one that was found to be out of date.
func (m *Options) disown(ctx context.Context, incarnation metadata.Incarnation) error {
	m.Logger.Error(errDisowned.Error(), "bucket", m.Bucket.String())
	return m.Controller.EditBucket(ctx, func(_ *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		if b.Incarnation <= incarnation {
			b.Incarnation, b.Disowned = max(b.Incarnation, 1), true
		}
		return nil, nil
	})
}

// claim notes in the metadata the claim that Check has made.
func (m *Manager) claim(ctx context.Context) error {
	err := m.Controller.EditBucket(ctx, func(_ *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		b.Incarnation = max(b.Incarnation, 1)
		return nil, nil
	})
	if err != nil {
		return errors.Join(errOvertaken, err)
	}
	return nil
}

// verify makes sure, once for each incarnation, that this node's bucket is the one that the metadata speaks of. It may
// be one that the cluster has left, or a wrong one that an outage has kept Check from telling.
func (m *Manager) verify(ctx context.Context, incarnation metadata.Incarnation) error {
	stands, err := archive.Owner{Incarnation: incarnation, Cluster: m.Quorum.ClusterID()}.Stands(ctx, m.Bucket)
	if err == nil && !stands {
		err = errors.New("this is not the cluster's bucket; restart the node with the other nodes' remote.storage.url")
	}
	if err == nil {
		m.verified.Store(uint32(incarnation))
	}
	return err
}
