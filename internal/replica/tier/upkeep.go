package tier

import (
	"context"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/archive"
)

// idleShare is how many times as long as a job's last pass it rests, so that its scans cost a part of one core.
const idleShare = 10

// isAppointed reports whether this node looks after the bucket.
func (m *Manager) isAppointed() bool {
	leader, _, known := m.Quorum.Leader()
	bucket := m.state.Get().image.Bucket()
	return known && leader == m.NodeID && bucket.Incarnation != 0 && !bucket.Disowned &&
		m.verified.Load() == uint32(bucket.Incarnation)
}

// tick waits until the appointed node's jobs should look at their clocks again.
func (m *Manager) tick() bool {
	return clock.Sleep(m.running, min(pollEvery, max(m.Settings().Remote.UploadInterval/4, time.Millisecond)))
}

// runUpkeep merges the tables as they come, and tidies once an interval.
func (m *Manager) runUpkeep() {
	t := tidier{Manager: m, stuck: map[metadata.ObjectID]time.Time{}}
	var tidied, retryAt time.Time
	var rest time.Duration
	for pause := firstRetry; m.tick(); {
		if !m.isAppointed() || time.Now().Before(retryAt) {
			continue
		}
		err := m.mergeAll(m.running)
		if err == nil && time.Since(tidied) >= max(rest, m.Settings().Remote.UploadInterval) {
			var more bool
			more, err = t.tidy(m.running)
			if err == nil && !more {
				tidied, rest = time.Now(), idleShare*t.scanTime
			}
		}
		m.workingAt.Store(0)
		if m.note(Tidying, err) {
			retryAt, pause = time.Now().Add(pause), m.nextPause(pause)
		} else {
			pause = firstRetry
		}
	}
}

// beginWork returns the image whose stamp a job's objects get, and keeps the floor from passing it.
func (m *Manager) beginWork() *metadata.Image {
	image := m.Quorum.Image()
	m.workingAt.Store(uint64(image.Index()))
	return image
}

func (m *Manager) mergeAll(ctx context.Context) error {
	for {
		if merged, err := m.merge(ctx); err != nil || !merged {
			return err
		}
	}
}

// merge replaces a run of tables with one, if any is due.
func (m *Manager) merge(ctx context.Context) (merged bool, _ error) {
	catalogue, err := m.mirror.Current()
	if err != nil {
		return false, errOvertaken // whoever fetches the tables reports why they are missing
	}
	defer catalogue.Release()
	run, rows := catalogue.DueMerge(ctx)
	// A merge costs every node a request, so none is made while reading the tables as they are is cheap.
	if len(run) == 0 || len(catalogue.Bucket.Tables) < minTablesToMerge {
		return false, nil
	}
	var bytes int64
	for _, t := range run {
		bytes += t.Bytes
	}
	id := archive.NewID(m.beginWork())
	draft, err := m.mirror.Upload(ctx, id, bytes, rows)
	if err != nil {
		return false, err
	}
	defer draft.Release()
	return true, m.commit(ctx, id, func(_ *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		at := slices.Index(b.Tables, run[0])
		if at < 0 || !slices.Equal(b.Tables[at:min(at+len(run), len(b.Tables))], run) {
			return nil, errOvertaken
		}
		b.Tables = slices.Delete(b.Tables, at, at+len(run))
		if draft != nil {
			b.Tables = slices.Insert(b.Tables, at, draft.Table)
		}
		return nil, nil
	})
}

const minTablesToMerge = 10
