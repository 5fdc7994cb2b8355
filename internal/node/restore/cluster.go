// Package restore brings back a cluster, or a deleted topic, from the bucket.
//
// The bucket has each partition as of another moment, and the metadata as of the latest. So a restore first amends the
// copies until they fit each other: it ends their open transactions, and takes positions back to the logs' ends. One
// write of the metadata then names the result. Before that nothing has changed, and after it there is nothing left to
// repair: the leaders are doubted, and take their logs from the bucket as after any loss.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/table"
)

// readAttempts tells an object that is damaged from bytes that were damaged on their way.
const readAttempts = 3

// Cluster restores one from its bucket.
type Cluster struct {
	Bucket   object.Store
	FS       disk.FS // of the founder
	Settings *config.Static
	Logger   *slog.Logger

	// Damaged has the keys of the roots that Found has passed over.
	Damaged []string

	mirror *archive.Mirror
	name   archive.RootName
	root   *archive.Root      // nil until one has been chosen
	held   *archive.Catalogue // keeps its tables on the disk
}

// Found implements quorum.Restore.
func (c *Cluster) Found(ctx context.Context, id kafka.UUID, founders []metadata.Node) (*metadata.Image, error) {
	image, err := c.found(ctx, id, founders)
	if err != nil && !errors.Is(err, object.ErrRefused) {
		err = fmt.Errorf("cannot restore from %s: %w", c.Bucket, err)
	}
	return image, err
}

func (c *Cluster) found(ctx context.Context, id kafka.UUID, founders []metadata.Node) (_ *metadata.Image, err error) {
	c.mirror, err = archive.NewMirror(c.FS, c.Bucket)
	if err != nil {
		return nil, err
	}
	defer func() {
		c.mirror.Close() // first, so that the node finds the tables on its disk
		c.release()
		c.root = nil
	}()
	owner, err := archive.FindOwner(ctx, c.Bucket)
	if err != nil {
		return nil, err
	}
	if err := c.choose(ctx); err != nil { // so that a restore that cannot begin takes the bucket from nobody
		return nil, err
	}
	if owner.Incarnation != 0 { // its own claim once more, which changes nothing either way
		err := owner.Claim(ctx, c.Bucket)
		if !errors.Is(err, object.ErrExists) {
			return nil, cmp.Or(err, errors.New("its server ignores If-None-Match, so two clusters could own it; "+
				"upgrade the server, or copy the bucket to one that has conditional writes"))
		}
	}
	claim := archive.Owner{Incarnation: max(owner.Incarnation, c.name.Incarnation) + 1, Cluster: id}
	err = claim.Claim(ctx, c.Bucket)
	if errors.Is(err, object.ErrExists) {
		return nil, errors.New("another restore has just claimed it; use that cluster, or stop it and start again")
	}
	if err == nil {
		err = c.choose(ctx) // the old cluster may have written a root since, and deleted what an older one names
	}
	if err != nil {
		return nil, err
	}
	if c.name.Incarnation >= claim.Incarnation {
		return nil, errors.New("another restore has overtaken this one; use that cluster, or stop it and start again")
	}
	c.Logger.Info("restoring the cluster", "bucket", c.Bucket.String(), "root", c.name.Key(), "from", c.root.Cluster)
	image, err := controller.RestoredImage(c.root.Image, controller.Restoration{
		Incarnation: claim.Incarnation, To: c.root.RestoresTo, Founders: founders,
		Settings: c.Settings.Resolve(c.root.Image.ClusterSettings(), nil),
	})
	if err != nil {
		return nil, err
	}
	return c.amend(ctx, image)
}

func (c *Cluster) release() {
	if c.held != nil {
		c.held.Release()
		c.held = nil
	}
}

// choose takes the newest root that is intact, with all its tables. Only damage makes it go back: never an outage.
func (c *Cluster) choose(ctx context.Context) error {
	names, err := archive.Roots(ctx, c.Bucket)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return errors.New("it has no backup of a cluster; " +
			"correct remote.storage.url, or start without --restore to begin a new cluster")
	}
	for _, name := range slices.Backward(names) {
		if c.root != nil && name == c.name {
			return nil
		}
		if slices.Contains(c.Damaged, name.Key()) {
			continue
		}
		err = c.open(ctx, name)
		for attempt := 1; attempt < readAttempts && isDamage(err); attempt++ {
			err = c.open(ctx, name)
		}
		if !isDamage(err) {
			return err
		}
		c.Logger.Warn("a root of the bucket is damaged, so an older one is tried", "root", name.Key(), "error", err)
		c.Damaged = append(c.Damaged, name.Key())
	}
	return fmt.Errorf("every root in it is damaged, or names a table that is; "+
		"put back %s and the objects under %s from a copy of the bucket", names[len(names)-1].Key(), archive.Tables)
}

func isDamage(err error) bool {
	return errors.Is(err, envelope.ErrDamaged) || errors.Is(err, object.ErrNotFound) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*table.Damage))
}

func (c *Cluster) open(ctx context.Context, name archive.RootName) error {
	root, err := name.Get(ctx, c.Bucket)
	if err != nil {
		return err
	}
	catalogue, err := c.mirror.Open(ctx, root.Image.Bucket())
	if err != nil {
		return err
	}
	c.release()
	c.name, c.root, c.held = name, root, catalogue
	return nil
}

// amend writes in each partition's present leader epoch, which has no leader.
func (c *Cluster) amend(ctx context.Context, image *metadata.Image) (*metadata.Image, error) {
	amendment, err := tier.NewAmendment(ctx, c.Bucket, c.mirror, image)
	if err != nil {
		return nil, err
	}
	defer amendment.Close()
	a := &amender{Amendment: amendment, to: c.root.RestoresTo}
	var records []metadata.Record
	for topic := range image.Topics() {
		if err := a.amendTopic(topic, 0); err != nil {
			return nil, err
		}
		steps, err := a.fitSteps(topic)
		if err != nil {
			return nil, err
		}
		if len(steps) > 0 {
			records = append(records, metadata.SetSteps{Topic: topic.ID, Steps: steps})
		}
	}
	amended, err := a.Finish()
	if err != nil {
		return nil, err
	}
	if amended != nil {
		bucket := image.Bucket()
		bucket.Tables = append(slices.Clone(bucket.Tables), *amended)
		records = append(records, metadata.SetBucket{Bucket: bucket})
	}
	delta, err := image.Apply(image.Index(), metadata.Entry{Basis: image.Index(), Records: records})
	return delta.After, err
}
