package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/object"
)

const (
	// offloadsWait lets nodes that are started together come up.
	offloadsWait = time.Minute
	namesShown   = 5
)

var errLeft = errors.New("the cluster has left this bucket; restart the node with another remote.storage.url, or none")

// hasLeft reports whether a cluster has given up its bucket, and has no other yet.
func hasLeft(b metadata.Bucket) bool { return b.Disowned && len(b.Tables) == 0 }

// Offloads asks a node, once it has applied an index, of which topics it has let go of records.
type Offloads = peer.Endpoint[metadata.Index, []kafka.TopicID]

var offloadsCall = peer.JSONCall[metadata.Index, []kafka.TopicID](peer.Offloads, 10*time.Second)

// ServeOffloads is for every node that has registered, with a bucket or without.
func ServeOffloads(m Options, peers *peer.Transport) *Offloads {
	e := offloadsCall.Bind(m.NodeID, peers, func(ctx context.Context, index metadata.Index) ([]kafka.TopicID, error) {
		if err := m.Controller.AwaitIndex(ctx, index); err != nil {
			return nil, err
		}
		return m.Store.Offloaded(), nil
	})
	e.Handle()
	return e
}

// Leave has the cluster forget its bucket, unless a replica needs it. This node must name no bucket, or an empty one.
// Nothing in the old bucket changes.
func Leave(ctx context.Context, options Options, offloads *Offloads) error {
	m := &options
	was := m.Quorum.Image().Bucket()
	leaves := len(was.Tables) > 0
	if m.Bucket != nil {
		check, cancel := context.WithTimeout(ctx, firstCheckTimeout)
		defer cancel()
		owner, err := archive.FindOwner(check, m.Bucket)
		leaves = err == nil && owner.Incarnation == 0 && was.Incarnation != 0 // Check tells the rest
	}
	if !leaves {
		m.Logger.Warn("--leave-bucket has no effect, since there is no other bucket to leave; remove it")
		return nil
	}
	// Replicas let go of nothing once the cluster is disowned, so only the second answer is final. The first spares a
	// cluster that has to stay from being disowned.
	for _, leave := range []func(*metadata.Image, *metadata.Bucket) []metadata.Record{stopUsing, forget} {
		if err := m.checkNotNeeded(ctx, offloads); err != nil {
			return fmt.Errorf("cannot leave the bucket: %w", err)
		}
		err := m.Controller.EditBucket(ctx, func(image *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
			if b.Incarnation != was.Incarnation { // another node has been first, and entered the next bucket
				return nil, nil
			}
			return leave(image, b), nil
		})
		if err != nil {
			return err
		}
	}
	m.Logger.Warn("the cluster has left its bucket, and has no backup until every node runs with a new one")
	return nil
}

func stopUsing(_ *metadata.Image, b *metadata.Bucket) []metadata.Record {
	b.Disowned = true
	return nil
}

func forget(image *metadata.Image, b *metadata.Bucket) (records []metadata.Record) {
	*b = metadata.Bucket{Incarnation: b.Incarnation, Disowned: true, Restored: b.Restored}
	for _, topic := range image.DeletedTopics() {
		records = append(records, metadata.SetDeletedTopic{Topic: metadata.DeletedTopic{ID: topic.ID}})
	}
	return records
}

// checkNotNeeded asks every node, since any replica may come to lead.
func (m *Options) checkNotNeeded(ctx context.Context, offloads *Offloads) error {
	image := m.Quorum.Image()
	isRestoring := func(d metadata.Doubt) bool {
		return image.TopicByID(d.Topic) != nil || d.Index == image.Bucket().Restored.Index
	}
	if slices.ContainsFunc(image.Bucket().Doubts, isRestoring) && !image.Bucket().Disowned {
		return errors.New("some leaders have yet to take their records from it; start without --leave-bucket first")
	}
	if !slices.ContainsFunc(slices.Collect(image.Topics()), func(t *metadata.Topic) bool { return t.Tiered }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, offloadsWait)
	defer cancel()
	var needed []string
	for _, node := range image.Nodes() {
		topics, err := offloads.Ask(ctx, node.ID, image.Index())
		for err != nil && clock.Sleep(ctx, time.Second) {
			topics, err = offloads.Ask(ctx, node.ID, image.Index())
		}
		if err != nil {
			return fmt.Errorf("node %d has not said whether it needs it (%w); start that node too", node.ID, err)
		}
		for _, id := range topics {
			if topic := image.TopicByID(id); topic != nil {
				needed = append(needed, topic.Name)
			}
		}
	}
	if len(needed) == 0 {
		return nil
	}
	return fmt.Errorf("only it has the older records of %s; copy or delete those topics first, "+
		"or set remote.storage.enable=false on them and let retention pass",
		words.Some(slices.Compact(slices.Sorted(slices.Values(needed))), namesShown))
}

// enter gives a cluster that has left its bucket this node's, if nobody has that. The claim has the next incarnation,
// which keeps the nodes that still name the old bucket from uploading.
func (m *Options) enter(ctx context.Context) error {
	left := m.Quorum.Image().Bucket()
	if !hasLeft(left) {
		return nil
	}
	own := archive.Owner{Incarnation: left.Incarnation + 1, Cluster: m.Quorum.ClusterID()}
	owner, err := archive.FindOwner(ctx, m.Bucket)
	if err != nil || owner.Incarnation != 0 && owner != own {
		return err
	}
	if owner.Incarnation == 0 {
		if err := m.claimAs(ctx, own); err != nil {
			return err
		}
	}
	return m.Controller.EditBucket(ctx, func(_ *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		if b.Incarnation == left.Incarnation {
			*b = metadata.Bucket{Incarnation: own.Incarnation, Restored: b.Restored}
		}
		return nil, nil
	})
}

// claimAs lets a fellow node be first.
func (m *Options) claimAs(ctx context.Context, own archive.Owner) error {
	err := own.Claim(ctx, m.Bucket)
	if !errors.Is(err, object.ErrExists) {
		return err
	}
	if stands, err := own.Stands(ctx, m.Bucket); err != nil || stands {
		return err
	}
	return wrongBucket{fmt.Errorf("another cluster has just claimed %s; give each a prefix of its own", m.Bucket)}
}

// Reclaim makes the cluster's metadata the bucket's latest again, if all that it names is still there. What later
// metadata has named becomes garbage, and a cluster that was restored from it is disowned.
func Reclaim(ctx context.Context, options Options) error {
	m := &options
	if m.Bucket == nil {
		return errors.New("--reclaim-bucket needs the bucket; set remote.storage.url")
	}
	refusal := Check(ctx, options)
	was := m.Quorum.Image().Bucket()
	if refusal == nil && !was.Disowned {
		m.Logger.Warn("--reclaim-bucket has no effect, since the bucket is this cluster's; remove it")
		return nil
	}
	own := archive.Owner{Incarnation: was.Incarnation, Cluster: m.Quorum.ClusterID()}
	stands, err := own.Stands(ctx, m.Bucket)
	if err != nil || !stands {
		return cmp.Or(refusal, err)
	}
	owner, err := archive.FindOwner(ctx, m.Bucket)
	own.Incarnation = owner.Incarnation + 1
	// The other owner may be deleting until it sees the claim. The first look spares it a claim that cannot succeed.
	if err == nil {
		err = m.checkComplete(ctx, was)
	}
	if err == nil {
		err = m.claimAs(ctx, own)
	}
	if err == nil {
		err = m.checkComplete(ctx, was)
	}
	if err != nil {
		return fmt.Errorf("cannot reclaim %s: %w", m.Bucket, err)
	}
	m.Logger.Warn("reclaimed the bucket; what this cluster does not know of will be deleted from it")
	return m.Controller.EditBucket(ctx, func(_ *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		if b.Incarnation < own.Incarnation {
			b.Incarnation, b.Disowned = own.Incarnation, false
		}
		return nil, nil
	})
}

// checkComplete looks for every object that some tables need.
func (m *Options) checkComplete(ctx context.Context, bucket metadata.Bucket) error {
	const remedy = "restore from it on empty directories, or leave it for another prefix with --leave-bucket"
	mirror, err := archive.NewMirror(m.FS, m.Bucket)
	if err != nil {
		return err
	}
	catalogue, err := mirror.Open(ctx, bucket)
	if errors.Is(err, object.ErrNotFound) {
		return fmt.Errorf("%w; %s", err, remedy)
	} else if err != nil {
		return err
	}
	defer catalogue.Release()
	defer mirror.Close() // first, so that the copies stay
	missing, err := namedIn(catalogue)
	if err != nil {
		return err
	}
	for _, prefix := range []string{archive.Packs, archive.Tables} {
		for info, err := range m.Bucket.List(ctx, prefix) {
			if err != nil {
				return err
			}
			id, _ := archive.ParseKey(prefix, info.Key)
			delete(missing, id)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("it no longer has %s of this cluster; %s", words.Count(len(missing), "object"), remedy)
	}
	return nil
}
