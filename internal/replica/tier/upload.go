package tier

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

const (
	// A round begins before its interval is over once that many packs' worth has been appended, and enough for the
	// partitions of the last to have extents that need no repacking.
	duePacks = 4
	// backlogPacks bounds a round that has much to catch up on, so that local space is freed as it goes. As many again
	// are shared evenly, so that no partition waits for the others.
	backlogPacks = 16
	// maxTables stops uploads while merging does not keep up.
	maxTables = 256
	// pollEvery is how often the uploader looks at what has been appended.
	pollEvery = time.Second
)

var errTooManyTables = errors.New("the active controller does not keep up with merging the bucket's tables")

// uploads is what the uploader keeps between rounds.
type uploads struct {
	known      knownHeads
	partitions int // that the last round uploaded
	carries    map[kafka.TopicID]endedCarry
}

func (m *Manager) runUploads() {
	for pause := firstRetry; m.running.Err() == nil; {
		began, appended := time.Now(), m.Store.Appended()
		done, err := m.upload(m.running)
		if m.note(Uploading, err) || done == unfinished {
			clock.Sleep(m.running, pause)
			pause = m.nextPause(pause)
			continue
		}
		pause = firstRetry
		due := max(duePacks*m.packBytes(), 2*smallExtentBytes*int64(m.uploads.partitions))
		for done == finished && m.Store.Appended()-appended < due {
			left := m.Settings().Remote.UploadInterval - time.Since(began)
			if left <= 0 || !clock.Sleep(m.running, min(left, pollEvery)) {
				break
			}
		}
	}
}

// progress is how far a round has come.
type progress uint8

const (
	finished   progress = iota // the bucket has all that was acknowledged when it began
	backlogged                 // there is more to upload at once
	unfinished                 // some partition was not ready
)

// round is one upload of all that the node leads.
type round struct {
	*Manager
	began     time.Time
	covered   time.Time // the bucket has all that was acknowledged before it
	image     *metadata.Image
	catalogue *archive.Catalogue
	out       *packer

	progress progress
	failure  error // the first of a partition, which does not keep the others from going on
	changes  []change
	tiered   []kafka.TopicID // topics that want their mark
}

// change is the new rows of one partition.
type change struct {
	archive.Partition
	epoch   kafka.Epoch
	rows    []table.Row // in order
	head    knownHead
	renewed bool // it begins a generation
}

func (m *Manager) upload(ctx context.Context) (progress, error) {
	r := &round{Manager: m, began: time.Now()}
	current, catalogue, err := m.latestState(ctx)
	if err != nil {
		return unfinished, err
	}
	defer catalogue.Release()
	r.image, r.covered, r.catalogue = current.image, current.covered, catalogue
	switch bucket := r.image.Bucket(); {
	case r.image.Level() < metadata.SecondLevel:
		return unfinished, nil
	case hasLeft(bucket):
		return finished, errLeft
	case bucket.Disowned:
		return finished, errDisowned
	case bucket.Incarnation == 0:
		return backlogged, m.claim(ctx)
	case m.verified.Load() != uint32(bucket.Incarnation):
		return backlogged, m.verify(ctx, bucket.Incarnation)
	case len(bucket.Tables) >= maxTables:
		return unfinished, errTooManyTables
	case len(bucket.Tables) == 0 && !allHaveBucket(r.image):
		return unfinished, r.announce(ctx)
	}
	packs, err := r.pack(ctx)
	if err == nil {
		err = r.commitAll(ctx, packs)
	}
	if err != nil {
		m.uploads.known = nil // the commit may have taken effect
		return unfinished, err
	}
	for i := range r.changes {
		m.uploads.known.set(r.image, r.changes[i].Partition, r.changes[i].head)
	}
	m.uploads.partitions = len(r.changes)
	if r.progress == backlogged {
		m.note(Uploading, r.failure)
		return backlogged, nil
	}
	return r.progress, r.failure
}

// allHaveBucket reports whether every running node has made a round. Until then nothing is uploaded, so that a cluster
// can be given its bucket one node at a time. From then on, no node starts without it.
func allHaveBucket(image *metadata.Image) bool {
	return !slices.ContainsFunc(image.Nodes(), func(n metadata.Node) bool {
		return !n.Fenced && image.Bucket().Round(n.ID).Index == 0
	})
}

func (r *round) announce(ctx context.Context) error {
	if r.image.Bucket().Round(r.NodeID).Index != 0 {
		return nil
	}
	r.progress = unfinished
	return r.commitAll(ctx, nil)
}

// pack uploads the packs, and fills in the changes.
func (r *round) pack(ctx context.Context) ([]archive.Pack, error) {
	due, err := r.survey()
	if err != nil {
		return nil, err
	}
	r.out = r.newPacker(ctx, r.image)
	share := r.backlogBytes() / int64(max(len(due), 1))
	for i := 0; i < len(due) && r.out.ctx.Err() == nil; i++ {
		r.out.class = due[i].policy.Class()
		if err := r.export(&due[i], share); err != nil {
			r.skip(&due[i], err)
		}
	}
	return r.out.finish()
}

func (r *round) backlogBytes() int64 { return backlogPacks * r.packBytes() }

// skip notes that a partition has not been uploaded in full.
func (r *round) skip(p *duePartition, err error) {
	r.progress = cmp.Or(r.progress, unfinished)
	if r.failure == nil && !isPassing(err) {
		r.failure = fmt.Errorf("partition %d of topic %q: %w", p.number, p.topic.Name, err)
	}
}

// commitAll names the round's table in the metadata. If some partitions have another leader epoch by then, it writes
// the table again without them.
func (r *round) commitAll(ctx context.Context, packs []archive.Pack) error {
	slices.SortFunc(r.changes, func(a, b change) int { return bytes.Compare(a.rows[0].Key, b.rows[0].Key) })
	for {
		id := archive.NewID(r.image)
		draft, err := r.mirror.Upload(ctx, id, 0, r.rows(packs))
		if err != nil {
			return err
		}
		count := len(r.changes)
		err = r.commit(ctx, id, func(image *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
			return r.decide(image, b, draft, count)
		})
		draft.Release()
		if len(r.changes) == count || err == nil {
			return err
		}
	}
}

func (r *round) rows(packs []archive.Pack) table.Source {
	return func(emit func(table.Row) bool) error {
		for i := range r.changes {
			for _, row := range r.changes[i].rows {
				emit(row)
			}
		}
		for _, row := range sortedRows(packs) {
			emit(row)
		}
		return nil
	}
}

func sortedRows(packs []archive.Pack, others ...table.Row) []table.Row {
	rows := slices.Clone(others)
	for i := range packs {
		rows = append(rows, packs[i].Row())
	}
	slices.SortFunc(rows, func(a, b table.Row) int { return bytes.Compare(a.Key, b.Key) })
	return rows
}

// decide commits a draft that has count changes, or drops those that are stale. Within a leader epoch only this node
// writes a partition's head. So if that epoch and this node's last round are still the same, each change follows the
// committed head, with no gap and no overlap.
func (r *round) decide(
	image *metadata.Image, b *metadata.Bucket, draft *archive.Draft, count int,
) (records []metadata.Record, _ error) {
	//rule:tier-one-round-at-a-time
	overtaken := b.Round(r.NodeID).Index != r.image.Bucket().Round(r.NodeID).Index
	if overtaken {
		return nil, errOvertaken
	}
	r.changes = slices.DeleteFunc(r.changes, func(c change) bool {
		topic := image.TopicByID(c.Topic)
		if topic == nil {
			return true
		}
		p := topic.Partitions.At(c.Number)
		//rule:tier-deposed-leader-cannot-commit
		deposed := p.Leader != r.NodeID || p.LeaderEpoch != c.epoch
		stale := deposed || c.renewed && topic.Tiered
		if stale && p.Leader == r.NodeID {
			r.progress = cmp.Or(r.progress, unfinished)
		}
		return stale
	})
	if len(r.changes) < count {
		return nil, errOvertaken
	}
	if hasGained(r.NodeID, r.image, image, func(metadata.Partition, *metadata.Topic) bool { return true }) {
		r.progress = cmp.Or(r.progress, unfinished)
	}
	own := metadata.Round{Node: r.NodeID}
	if r.progress == finished {
		own.Covers = r.began
	}
	b.Rounds = slices.DeleteFunc(b.Rounds, func(other metadata.Round) bool { return other.Node == r.NodeID })
	b.Rounds = append(b.Rounds, own)
	if draft != nil {
		b.Tables = append(b.Tables, draft.Table)
	}
	for _, id := range r.tiered {
		if topic := image.TopicByID(id); topic != nil && !topic.Tiered && len(b.Tables) > 0 {
			if wantsTiering(&log.Config{Topic: r.Settings().Topic(topic.Settings)}) {
				records = append(records, metadata.SetTiered{Topic: id})
			}
		}
	}
	return records, nil
}

// hasGained reports whether a node has begun a leader epoch between two images, in a partition that both have and that
// matters.
func hasGained(
	node kafka.NodeID, before, after *metadata.Image, matters func(metadata.Partition, *metadata.Topic) bool,
) bool {
	for is := range after.Topics() {
		was := before.TopicByID(is.ID)
		if was == is || was == nil {
			continue
		}
		for number := range is.Partitions.ChangedSince(was.Partitions) {
			p := is.Partitions.At(number)
			if p.Leader == node && was.Partitions.Has(number) &&
				was.Partitions.At(number).LeaderEpoch != p.LeaderEpoch && matters(p, is) {
				return true
			}
		}
	}
	return false
}
