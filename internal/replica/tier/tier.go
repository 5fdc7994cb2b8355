// Package tier copies a cluster's records to a bucket, so that replicas can let go of old ones and a lost cluster can
// be restored. docs/internals/tiering.md has the design, and package archive the bucket's layout.
//
// Every node:
//
//	upload.go      packs what it leads, and commits a table of that
//	reconcile.go   takes from the bucket what it may have lost, before it leads alone
//	claim.go       checks whose the bucket is, and leave.go gives it up or takes it back
//	coverage.go    works out up to when the bucket has everything
//
// The active controller:
//
//	upkeep.go      merges tables
//	tidy.go        drops dead rows, and repacks
//	roots.go       writes roots, and deletes what none names
//
// No job relies on being the only one. Each commits only if what it has read still holds.
package tier

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/latest"
	"github.com/partita-log/partita/internal/base/memory"
	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	firstRetry, lastRetry = 100 * time.Millisecond, 30 * time.Second
	// catalogueWait bounds a job's wait for the tables that others have committed.
	catalogueWait = time.Minute
	// Under a limit on memory, the records that are read and each pack get at most these parts of it.
	cacheShare, packShare = 8, 32
)

// errOvertaken means that a job's work no longer fits the metadata. It is no fault: the job begins again.
var errOvertaken = errors.New("the metadata changed during the work")

// Options configure a Manager.
type Options struct {
	NodeID     kafka.NodeID
	Bucket     object.Store
	FS         disk.FS
	Store      *store.Store
	Quorum     *quorum.Quorum
	Controller *controller.Controller
	Settings   func() *config.Broker
	Logger     *slog.Logger
}

// Manager runs a node's part of tiering.
type Manager struct {
	Options
	replicas *replica.Manager
	mirror   *archive.Mirror
	reader   *archive.Reader

	// state is as of the last delta, which the replicas have taken up before.
	state    *latest.Value[state]
	coverage coverage // only Apply uses it
	uploads  uploads  // only the uploading goroutine uses it
	failures failures
	// workingAt is the stamp of the merge or tidying under way, or 0. The floor stays at or below it.
	workingAt atomic.Uint64
	verified  atomic.Uint32 // the last incarnation whose claim this node has seen in its bucket
	stored    atomic.Pointer[Stored]
	expireNow chan struct{}

	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

type state struct {
	image *metadata.Image
	// covered is a time before which the image's tables have every acknowledged record, or zero.
	covered time.Time
}

// New has the store read its logs' archives. Start must follow, and then Close.
func New(options Options, image *metadata.Image) (*Manager, error) {
	m := &Manager{Options: options, coverage: newCoverage(image), expireNow: make(chan struct{}, 1)}
	m.uploads.carries = map[kafka.TopicID]endedCarry{}
	m.state = latest.New(state{image, m.coverage.covered})
	var err error
	m.mirror, err = archive.NewMirror(options.FS, options.Bucket)
	if err != nil {
		return nil, err
	}
	m.running, m.stop = context.WithCancel(context.Background())
	m.reader = archive.NewReader(archive.ReaderOptions{
		Bucket: options.Bucket, Mirror: m.mirror, Bytes: min(m.Settings().Remote.CacheBytes, memory.Limit()/cacheShare),
		Loaded: func(p archive.Partition) { m.replicas.Loaded(p.Topic, p.Number) }, Failed: m.readFailed,
	})
	options.Store.UseArchives(m)
	return m, nil
}

// Start begins the jobs. It must come before any client is served.
func (m *Manager) Start(replicas *replica.Manager) {
	m.replicas = replicas
	for _, job := range []func(){m.follow, m.offload, m.runUploads, m.runReconciling, m.runUpkeep, m.runRoots} {
		m.workers.Go(job)
	}
}

// Stop ends the jobs and the reads, which use the replicas. What has not been committed is garbage.
func (m *Manager) Stop() {
	m.stop()
	m.reader.Close()
	m.workers.Wait()
}

// Close follows Stop, or New alone.
func (m *Manager) Close() {
	m.Stop()
	m.mirror.Close()
}

// Apply follows a change of the metadata that the replicas have taken up. Calls must not overlap.
func (m *Manager) Apply(delta metadata.Delta) {
	m.coverage.apply(delta)
	m.state.Set(state{delta.After, m.coverage.covered})
}

func partitionOf(id store.ReplicaID) archive.Partition {
	return archive.Partition{Topic: id.Topic, Number: id.Partition}
}

// Of implements store.Archives.
func (m *Manager) Of(id store.ReplicaID) log.Archive { return m.reader.Of(partitionOf(id)) }

// End implements store.Archives.
func (m *Manager) End(id store.ReplicaID) kafka.Offset {
	head, err := m.reader.Head(partitionOf(id))
	if err != nil || m.state.Get().image.Bucket().Disowned { // another cluster may delete what this one names
		return 0
	}
	return head.End
}

// Head implements replica.Archives.
func (m *Manager) Head(topic kafka.TopicID, number kafka.Partition) (log.ArchiveHead, error) {
	head, err := m.reader.Head(archive.Partition{Topic: topic, Number: number})
	return head.ArchiveHead, err
}

func (m *Manager) readFailed(err error) {
	if !errors.As(err, new(log.Deleted)) {
		m.note(Reading, err)
		return
	}
	select { // another replica has deleted those records, and this one has yet to
	case m.expireNow <- struct{}{}:
	default:
	}
}

// follow keeps the mirror up to date.
func (m *Manager) follow() {
	for pause := firstRetry; m.running.Err() == nil; {
		current, changed := m.state.Watch()
		_, err := m.mirror.Follow(m.running, current.image)
		if m.note(Following, err) {
			clock.Sleep(m.running, pause)
			pause = m.nextPause(pause)
			continue
		}
		pause = firstRetry
		reached, distrusted := m.mirror.Reached()
		if reached == 0 {
			clock.Sleep(m.running, pause)
			continue
		}
		select {
		case <-changed:
		case <-distrusted:
		case <-m.running.Done():
		}
	}
}

// offload is local retention. Unlike retention it does not wait for the next check while the disk is full.
func (m *Manager) offload() {
	const tick = time.Second
	for last := time.Now(); ; {
		interval := min(m.Settings().RetentionCheckInterval, m.Settings().Remote.UploadInterval)
		select {
		case <-m.running.Done():
			return
		case <-m.expireNow:
			m.Store.Expire()
		case <-time.After(min(max(interval, time.Millisecond), tick)):
		}
		if time.Since(last) >= interval || m.Store.Full() {
			m.Store.Offload()
			last = time.Now()
		}
	}
}

func (m *Manager) nextPause(pause time.Duration) time.Duration {
	return min(2*pause, lastRetry, max(m.Settings().Remote.UploadInterval, firstRetry))
}

// latestState returns the cluster's, once the replicas have taken it up, and a catalogue that is at least as new.
// The caller must release that.
func (m *Manager) latestState(ctx context.Context) (state, *archive.Catalogue, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogueWait)
	defer cancel()
	if err := m.Controller.ReadIndex(ctx); err != nil {
		return state{}, nil, errors.Join(errOvertaken, err) // the quorum reports its own trouble
	}
	index := m.Quorum.Image().Index()
	current, ok := m.state.Await(ctx, func(s state) bool { return s.image.Index() >= index })
	if !ok {
		return state{}, nil, errOvertaken
	}
	catalogue, err := m.mirror.Await(ctx, current.image.Index())
	return current, catalogue, err
}

// commit is EditBucket for an edit of a bucket that this cluster still owns, and whose new objects have a stamp.
// It returns once the mirror has taken up the result, and so any draft that the edit has named.
func (m *Manager) commit(ctx context.Context, stamp metadata.ObjectID, edit controller.BucketEdit) error {
	var refusal error
	err := m.Controller.EditBucket(ctx, func(image *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		var records []metadata.Record
		refusal = errOvertaken
		if mayName(b, stamp) {
			records, refusal = edit(image, b)
		}
		return records, refusal
	})
	if err != nil {
		if refusal == nil {
			return errors.Join(errOvertaken, err)
		}
		return refusal
	}
	ctx, cancel := context.WithTimeout(ctx, catalogueWait)
	defer cancel()
	if catalogue, err := m.mirror.Await(ctx, m.Quorum.Image().Index()); err == nil {
		catalogue.Release()
	}
	return nil
}

// mayName reports whether objects with an id's stamp are still safe from every collector.
func mayName(b *metadata.Bucket, id metadata.ObjectID) bool {
	//rule:tier-floor-refuses
	collectable := id.Stamp < b.Floor
	return !collectable && !b.Disowned && b.Incarnation == id.Incarnation
}

func (m *Manager) packBytes() int64 {
	return min(m.Settings().Remote.PackBytes, memory.Limit()/packShare)
}

func now() kafka.Timestamp { return kafka.TimestampOf(time.Now()) }
