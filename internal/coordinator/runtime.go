package coordinator

import (
	"context"
	"iter"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// concurrentLoads bounds the read buffers in use when a node takes over many partitions.
const concurrentLoads = 4

// A Shard is a coordinator's state for one partition, like CoordinatorShard in Kafka.
// It need not be safe for concurrent use: every call but Replay is made under its driver's lock.
type Shard[Record any] interface {
	// Replay applies a record of the log, and keeps none of its memory. A shard whose load fails is dropped.
	Replay(Record) error
	// OnLoaded follows the last Replay, and precedes every operation.
	OnLoaded()
	// OnTimer follows Driver.SetTimer. It may come when nothing is due.
	OnTimer()
	// OnUnloaded is the last call to a shard that was loaded.
	OnUnloaded()
}

// Options are what a Runtime needs. All are required.
type Options[Record any] struct {
	NodeID kafka.NodeID
	Topic  string
	Log    Log[Record]
	Logger *slog.Logger
	// Leased reports whether the metadata is known to be recent. If not, another node may have taken over.
	Leased func() bool
	// CommitTimeout bounds one wait for the log.
	CommitTimeout func() time.Duration
}

// Runtime holds the drivers of the partitions that this node leads. It is safe for concurrent use.
type Runtime[S Shard[Record], Record any] struct {
	options  Options[Record]
	newShard func(*Driver[S, Record]) S
	view     atomic.Pointer[view[S, Record]]
	loads    chan struct{} // has a token for each load under way
	tasks    sync.WaitGroup

	mu     sync.Mutex // orders Apply and Close
	closed bool
}

// view is the metadata last applied, and the drivers that follow from it. It is never modified.
type view[S Shard[Record], Record any] struct {
	image   *metadata.Image
	topic   kafka.TopicID
	drivers []*Driver[S, Record] // by partition; nil where another node leads
}

func (v *view[S, Record]) driver(p int) *Driver[S, Record] {
	if p < 0 || p >= len(v.drivers) {
		return nil
	}
	return v.drivers[p]
}

// NewRuntime returns a runtime that leads nothing until Apply says so. It calls newShard for each attempt at a load.
func NewRuntime[S Shard[Record], Record any](
	options Options[Record], newShard func(*Driver[S, Record]) S,
) *Runtime[S, Record] {
	r := &Runtime[S, Record]{options: options, newShard: newShard, loads: make(chan struct{}, concurrentLoads)}
	r.view.Store(&view[S, Record]{image: metadata.Empty()})
	return r
}

// PartitionFor returns the partition, out of count, that holds a key. As in
// Kafka, it follows from Java's String.hashCode.
func PartitionFor(key string, count int) kafka.Partition {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 { // has no absolute value
		return 0
	}
	return kafka.Partition(int(max(hash, -hash)) % count)
}

// Apply loads the partitions that this node now leads, and resigns the others. It never waits for I/O or for a
// request. The log must have seen the image first.
//
// Unless onUpdate is nil, it is run soon on each shard that carries on. One run may stand for several images, so
// every call must pass the same function. A shard that is still loading may miss it, and must look in OnLoaded.
func (r *Runtime[S, Record]) Apply(image *metadata.Image, onUpdate func(S)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	before, after := r.view.Load(), r.nextView(image)
	r.view.Store(after)
	for p, old := range before.drivers {
		if old != nil && old != after.driver(p) {
			old.resign()
		}
	}
	for p, next := range after.drivers {
		switch {
		case next == nil:
		case next != before.driver(p):
			r.tasks.Go(next.load)
		case onUpdate != nil:
			next.scheduleUpdate(onUpdate)
		}
	}
}

// nextView keeps each driver whose leader epoch stands. After any other change
// the log may hold another leader's records, and is loaded afresh.
func (r *Runtime[S, Record]) nextView(image *metadata.Image) *view[S, Record] {
	after := &view[S, Record]{image: image}
	topic := image.Topic(r.options.Topic)
	if topic == nil {
		return after
	}
	before := r.view.Load()
	after.topic = topic.ID
	after.drivers = make([]*Driver[S, Record], topic.Partitions.Len())
	for p, partition := range topic.Partitions.All() {
		if partition.Leader != r.options.NodeID {
			continue
		}
		d := before.driver(int(p))
		if d == nil || d.Epoch != partition.LeaderEpoch || before.topic != topic.ID {
			d = newDriver(r, p, partition.LeaderEpoch)
		}
		after.drivers[p] = d
	}
	return after
}

// Close resigns every partition, and waits for the shards to be unloaded and their tasks to end.
func (r *Runtime[S, Record]) Close() {
	r.mu.Lock()
	r.closed = true
	for d := range r.All() {
		d.resign()
	}
	r.view.Store(&view[S, Record]{image: r.Image()})
	r.mu.Unlock()
	r.tasks.Wait()
}

// Image returns the metadata last applied.
func (r *Runtime[S, Record]) Image() *metadata.Image { return r.view.Load().image }

// For returns the driver of a key, once it has loaded.
func (r *Runtime[S, Record]) For(ctx context.Context, key string) (*Driver[S, Record], error) {
	count := len(r.view.Load().drivers)
	if count == 0 {
		return nil, kerr.NotCoordinator
	}
	return r.At(ctx, PartitionFor(key, count))
}

// At returns the driver of a partition, once it has loaded.
func (r *Runtime[S, Record]) At(ctx context.Context, p kafka.Partition) (*Driver[S, Record], error) {
	d := r.view.Load().driver(int(p))
	if d == nil || !r.options.Leased() {
		return nil, kerr.NotCoordinator
	}
	return d, d.AwaitLoad(ctx)
}

// All returns every driver, loaded or not.
func (r *Runtime[S, Record]) All() iter.Seq[*Driver[S, Record]] {
	return func(yield func(*Driver[S, Record]) bool) {
		for _, d := range r.view.Load().drivers {
			if d != nil && !yield(d) {
				return
			}
		}
	}
}
