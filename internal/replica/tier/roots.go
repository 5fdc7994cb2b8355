package tier

import (
	"context"
	"errors"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
)

// deletesAtOnce is what one request of S3 takes.
const deletesAtOnce = 1000

// runRoots writes a root as soon as the bucket has everything up to a later time, and in any case every other interval.
func (m *Manager) runRoots() {
	var written, collected, retryAt time.Time
	for pause := firstRetry; m.tick(); {
		if !m.isAppointed() || time.Now().Before(retryAt) {
			continue
		}
		remote, current := m.Settings().Remote, m.state.Get()
		// The nodes' rounds are not in step, so the time moves several times in an interval.
		gain := current.covered.Sub(current.image.Bucket().RestoresTo)
		if gain < remote.UploadInterval/2 && time.Since(written) < 2*remote.UploadInterval {
			continue
		}
		err := m.writeRoot(m.running, current)
		if err == nil {
			written = time.Now()
		}
		if err == nil && time.Since(collected) >= remote.GarbageDelay/2 {
			collected = time.Now()
			err = m.collect(m.running)
		}
		if m.note(Rooting, err) {
			retryAt, pause = time.Now().Add(pause), m.nextPause(pause)
		} else {
			pause = firstRetry
		}
	}
}

// checkOwned comes before anything is deleted, and before each root.
func (m *Manager) checkOwned(ctx context.Context, incarnation metadata.Incarnation) error {
	superseded, err := archive.Superseded(ctx, m.Bucket, incarnation)
	//rule:tier-check-owner
	if superseded {
		return errors.Join(errDisowned, m.disown(ctx, incarnation))
	}
	return err
}

func (m *Manager) writeRoot(ctx context.Context, s state) error {
	if err := m.checkOwned(ctx, s.image.Bucket().Incarnation); err != nil {
		return err
	}
	root := archive.Root{Cluster: m.Quorum.ClusterID(), RestoresTo: s.covered, Image: s.image}
	if err := root.Put(ctx, m.Bucket, time.Now()); err != nil {
		return err
	}
	stamp := archive.NewID(m.Quorum.Image())
	return m.commit(ctx, stamp, func(image *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		b.RestoresTo = later(b.RestoresTo, s.covered)
		b.Floor = max(b.Floor, floorOf(image, metadata.Index(m.workingAt.Load())))
		return nil, nil
	})
}

// floorOf returns the highest floor that refuses no work under way. A node's next round has a stamp at or above the
// entry of its last.
func floorOf(image *metadata.Image, workingAt metadata.Index) metadata.Index {
	floor := image.Index()
	if workingAt != 0 {
		floor = min(floor, workingAt)
	}
	for _, node := range image.Nodes() {
		if !node.Fenced {
			floor = min(floor, image.Bucket().Round(node.ID).Index)
		}
	}
	return floor
}

// collect deletes what was garbage already as of a root that is old enough: objects below its floor that it does not
// name. No later image can name one of those. So it needs no memory of earlier passes, and no lock.
func (m *Manager) collect(ctx context.Context) error {
	roots, err := archive.Roots(ctx, m.Bucket)
	if err != nil {
		return err
	}
	incarnation := m.state.Get().image.Bucket().Incarnation
	oldEnough := now() - kafka.Timestamp(m.Settings().Remote.GarbageDelay.Milliseconds())
	basis := -1
	for i, name := range roots {
		if name.Incarnation == incarnation && name.Written <= oldEnough {
			basis = i
		}
	}
	if basis < 0 {
		return nil
	}
	root, err := roots[basis].Get(ctx, m.Bucket)
	if err != nil {
		return err
	}
	bucket := root.Image.Bucket()
	named, err := m.namedBy(ctx, bucket)
	if err != nil {
		return err
	}

	var garbage []string
	remove := func() error {
		if len(garbage) == 0 {
			return nil
		}
		if err := m.checkOwned(ctx, incarnation); err != nil {
			return err
		}
		defer func() { garbage = nil }()
		return m.Bucket.Delete(ctx, garbage)
	}
	for _, name := range roots[:basis] { // first, so that no root is left without its objects
		garbage = append(garbage, name.Key())
	}
	if err := remove(); err != nil {
		return err
	}
	for _, prefix := range []string{archive.Packs, archive.Tables} {
		for info, err := range m.Bucket.List(ctx, prefix) {
			if err != nil {
				return err
			}
			if id, ours := archive.ParseKey(prefix, info.Key); ours && isBelowFloor(id, bucket) && !named[id] {
				garbage = append(garbage, info.Key)
			}
			if len(garbage) < deletesAtOnce {
				continue
			}
			if err := remove(); err != nil {
				return err
			}
		}
	}
	return remove()
}

func isBelowFloor(id metadata.ObjectID, bucket metadata.Bucket) bool {
	//rule:tier-collect-below-floor
	old := id.Stamp < bucket.Floor
	return id.Incarnation < bucket.Incarnation || id.Incarnation == bucket.Incarnation && old
}

func (m *Manager) namedBy(ctx context.Context, bucket metadata.Bucket) (map[metadata.ObjectID]bool, error) {
	catalogue, err := m.mirror.Open(ctx, bucket)
	if err != nil {
		return nil, err
	}
	defer catalogue.Release()
	return namedIn(catalogue)
}

func namedIn(catalogue *archive.Catalogue) (map[metadata.ObjectID]bool, error) {
	named := map[metadata.ObjectID]bool{}
	for _, t := range catalogue.Bucket.Tables {
		named[t.ID] = true
	}
	return named, catalogue.Packs(func(p archive.Pack) { named[p.ID] = true })
}
