package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// What the bucket has was committed, and replicas may have let go of it. So where a leader that may have lost records
// differs from it, the bucket wins.

const (
	// rebuildsAtOnce share the journal's syncs, and each holds rebuildBytes or one batch.
	rebuildsAtOnce = 64
	rebuildBytes   = 1 << 20
	// maxStuckTopics bounds the doubts that a node keeps by name.
	maxStuckTopics = 16
)

func (m *Manager) doubts(bucket metadata.Bucket) []metadata.Doubt {
	return slices.DeleteFunc(slices.Clone(bucket.Doubts), func(d metadata.Doubt) bool { return d.Node != m.NodeID })
}

func (m *Manager) runReconciling() {
	// A node that is not active leads nothing now, and may again with the same logs.
	isDue := func(s state) bool { return len(m.doubts(s.image.Bucket())) > 0 && s.image.Node(m.NodeID).Active() }
	for pause := firstRetry; ; {
		if _, ok := m.state.Await(m.running, isDue); !ok || m.running.Err() != nil {
			return
		}
		if m.note(Reconciling, m.reconcile(m.running)) {
			clock.Sleep(m.running, pause)
			pause = m.nextPause(pause)
		} else {
			pause = firstRetry
		}
	}
}

func (m *Manager) reconcile(ctx context.Context) error {
	current, catalogue, err := m.latestState(ctx)
	if err != nil {
		return err
	}
	defer catalogue.Release()
	image := current.image
	if !image.Node(m.NodeID).Active() {
		return errOvertaken
	}
	var behind atomic.Int64
	var stuck stuckTopics
	var rebuilds errgroup.Group
	rebuilds.SetLimit(rebuildsAtOnce)
	alone := func(p *metadata.Placement) bool { return p.Leader == m.NodeID && len(p.ISR) == 1 }
	for topic, number := range image.Where(alone) {
		if !image.Bucket().Doubted(m.NodeID, topic.ID) || ctx.Err() != nil {
			continue
		}
		rebuilds.Go(func() error {
			err := m.compare(ctx, catalogue, topic, number, &behind)
			switch {
			case isPassing(err):
				return errOvertaken
			case err != nil:
				stuck.add(topic.ID, fmt.Errorf("partition %d of topic %q: %w", number, topic.Name, err))
			}
			return nil
		})
	}
	if err := cmp.Or(rebuilds.Wait(), ctx.Err()); err != nil || !stuck.frees(m.doubts(image.Bucket())) {
		return cmp.Or(stuck.first, err)
	}
	if err := m.Store.Sync(); err != nil {
		return err
	}
	if behind.Load() > 0 {
		m.Logger.Warn("took records from the bucket that this node lacked", "partitions", behind.Load())
	}
	return cmp.Or(m.settle(ctx, image, stuck.ids), stuck.first)
}

// stuckTopics are those that could not be rebuilt. A few stay in doubt by name, so that one damaged object does not
// keep a node from serving the rest.
type stuckTopics struct {
	mu    sync.Mutex
	ids   []kafka.TopicID // at most one more than maxStuckTopics
	first error
}

func (s *stuckTopics) add(id kafka.TopicID, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first = cmp.Or(s.first, err)
	if len(s.ids) <= maxStuckTopics && !slices.Contains(s.ids, id) {
		s.ids = append(s.ids, id)
	}
}

// frees reports whether some of a node's doubts can be ended or narrowed.
func (s *stuckTopics) frees(doubts []metadata.Doubt) bool {
	isFreed := func(d metadata.Doubt) bool { return !slices.Contains(s.ids, d.Topic) }
	return len(s.ids) <= maxStuckTopics && slices.ContainsFunc(doubts, isFreed)
}

// settle ends the doubts that an image had, but for some topics, unless the node has come to lead other partitions
// alone since.
func (m *Manager) settle(ctx context.Context, compared *metadata.Image, stuck []kafka.TopicID) error {
	err := m.Controller.EditBucket(ctx, func(image *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		unseen := func(p metadata.Partition, topic *metadata.Topic) bool {
			return len(p.ISR) == 1 && b.Doubted(m.NodeID, topic.ID)
		}
		if hasGained(m.NodeID, compared, image, unseen) {
			return nil, errOvertaken
		}
		b.Doubts = slices.DeleteFunc(b.Doubts, func(d metadata.Doubt) bool {
			return d.Node == m.NodeID && d.Index <= compared.Index()
		})
		for _, id := range stuck {
			if !b.Doubted(m.NodeID, id) {
				b.Doubts = append(b.Doubts, metadata.Doubt{Node: m.NodeID, Topic: id})
			}
		}
		return nil, nil
	})
	if err != nil {
		return errors.Join(errOvertaken, err)
	}
	return nil
}

// rebuild brings one log up to its archive.
type rebuild struct {
	*Manager
	catalogue *archive.Catalogue
	name      archive.Partition
	head      archive.Head
	partition *replica.Partition
	epoch     kafka.Epoch
	policy    *log.Config
}

// compare rebuilds a log if it lacks what the bucket has, and then counts it as behind.
func (m *Manager) compare(
	ctx context.Context, catalogue *archive.Catalogue, topic *metadata.Topic, number kafka.Partition,
	behind *atomic.Int64,
) (err error) {
	r := rebuild{
		Manager: m, catalogue: catalogue, name: archive.Partition{Topic: topic.ID, Number: number},
		epoch: topic.Partitions.At(number).LeaderEpoch,
	}
	r.head, err = catalogue.Head(r.name)
	summary, _ := m.replicas.Summary(topic, number)
	if err != nil || r.head.End == 0 || summary.End >= r.head.End && summary.LastEpoch == r.head.LastEpoch() {
		return err
	}
	replicas, err := m.replicas.TopicByID(topic.ID)
	if err != nil {
		return err
	}
	r.policy = replicas.Policy()
	r.partition, err = replicas.Partition(number)
	if err != nil {
		return err
	}
	var shared kafka.Offset
	err = r.partition.Rebuild(r.epoch, func(l *store.Log) error {
		shared = l.Records().Shared(&r.head.ArchiveHead)
		if shared == r.head.End {
			return nil
		}
		behind.Add(1)
		r.head.RaiseStart(min(summary.Start, r.head.End)) // what it has deleted stays deleted
		if !topic.Tiered && r.head.Start < r.head.End {
			return nil
		}
		shared = r.head.End
		return l.Adopt(r.head.ArchiveHead, now())
	})
	if err != nil || shared == r.head.End {
		return err
	}
	// A compacted copy may lack the tombstones for what the log has.
	if shared < summary.End || r.policy.Compact {
		shared = 0
	}
	return r.download(ctx, shared)
}

// download appends the archive's batches from an offset at which the log ends, or all of them to an emptied log.
// A topic that is not tiered has all its records on its nodes' disks.
func (r *rebuild) download(ctx context.Context, from kafka.Offset) error {
	anew := from == 0
	from = max(from, r.head.Start)
	for from < r.head.End {
		extents, err := r.reader.Extents(r.catalogue, r.name, from)
		for i := 0; i < len(extents) && err == nil; i++ {
			err = eachPiece(ctx, &extents[i], from, func(data []byte) error {
				err := r.append(data, anew)
				anew = false
				return err
			})
			_, from = extents[i].Offsets()
		}
		if err != nil {
			return err
		}
	}
	return r.partition.Rebuild(r.epoch, func(l *store.Log) error {
		if err := r.Store.Sync(); err != nil {
			return err
		}
		if _, _, err := l.AdvanceHighWatermark(r.head.End, now()); err != nil {
			return err
		}
		_, err := l.DeleteBefore(r.head.Start) // the first batch may begin below it
		return err
	})
}

func eachPiece(ctx context.Context, e *archive.Extent, from kafka.Offset, take func([]byte) error) error {
	index, err := e.Index(from)
	var data []byte
	for err == nil && index.Len() > 0 {
		count, size := index.Fit(max(rebuildBytes, index.Size(0)))
		data = slices.Grow(data[:0], size)[:size]
		err = cmp.Or(ctx.Err(), log.Piece{Index: index.Slice(0, count), Object: e.Object}.Read(data))
		if err == nil {
			err = take(data)
		}
		index = index.Slice(count, index.Len())
	}
	return err
}

func (r *rebuild) append(data []byte, anew bool) error {
	first, err := batch.ParseHeader(data)
	if err != nil {
		return err
	}
	return r.partition.Rebuild(r.epoch, func(l *store.Log) error {
		if anew {
			if err := l.TruncateFullyAndStartAt(min(first.Base, r.head.Start), now()); err != nil {
				return err
			}
		}
		return l.AppendCopy(data, r.head.Keyed(), r.policy, now())
	})
}
