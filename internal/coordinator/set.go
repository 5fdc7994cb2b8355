// Package coordinator is what the group and transaction coordinators have in common.
//
// A coordinator keeps its state in an internal topic. A key belongs to one
// partition of it, and that partition's leader serves the key. A [Set] follows
// the metadata and keeps a [Shard] for each partition that this node leads.
//
// A request appends under its coordinator's lock, then lets go and waits until
// the log is durable up to that point. So requests share their syncs, and no reply
// rests on a record that a crash could take back.
package coordinator

import (
	"context"
	"iter"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// concurrentLoads bounds the read buffers in use when a node takes over many partitions.
const concurrentLoads = 4

// A Driver is a coordinator's state for one Shard.
type Driver interface {
	// Load replays the partition's log and starts to serve. After an error it is called again.
	Load() error
	// Release drops the state, once the shard's tenure has ended.
	Release()
}

// Options are what a Set needs. All are required.
type Options struct {
	NodeID kafka.NodeID
	Topic  string
	Log    Awaiter
	Logger *slog.Logger
	// Leased reports whether the metadata is known to be recent. If not, another node may have taken over.
	Leased func() bool
}

// Set holds the shards of the partitions that this node leads. It is safe for concurrent use.
type Set[D Driver] struct {
	options   Options
	newDriver func(*Shard) D
	view      atomic.Pointer[view[D]]
	loads     chan struct{}
	tasks     sync.WaitGroup

	mu     sync.Mutex // orders Apply and Close
	closed bool
}

// view is the metadata last applied, and the shards that follow from it.
type view[D Driver] struct {
	image *metadata.Image
	topic kafka.TopicID
	slots []slot[D] // by partition
}

// slot has no shard where another node leads.
type slot[D Driver] struct {
	shard  *Shard
	driver D
}

// NewSet returns a set that leads nothing until Apply says so.
func NewSet[D Driver](options Options, newDriver func(*Shard) D) *Set[D] {
	s := &Set[D]{options: options, newDriver: newDriver, loads: make(chan struct{}, concurrentLoads)}
	s.view.Store(&view[D]{image: metadata.Empty()})
	return s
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

// Apply takes up and resigns partitions, and calls kept, unless that is nil, for each driver that
// carries on. It never waits for I/O or for a request. The log must have seen the image first.
func (s *Set[D]) Apply(image *metadata.Image, kept func(D)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	before, after := s.view.Load(), s.nextView(image)
	s.view.Store(after)
	for p, old := range before.slots {
		if old.shard != after.slot(p).shard {
			s.resign(old)
		}
	}
	for p, next := range after.slots {
		switch {
		case next.shard == nil:
		case next.shard != before.slot(p).shard:
			s.tasks.Go(func() { next.shard.load(next.driver, s.loads) })
		case kept != nil:
			kept(next.driver)
		}
	}
}

// nextView keeps each shard whose leader epoch stands. After any other change
// the log may hold another leader's records, and is loaded afresh.
func (s *Set[D]) nextView(image *metadata.Image) *view[D] {
	topic := image.Topic(s.options.Topic)
	if topic == nil {
		return &view[D]{image: image}
	}
	before := s.view.Load()
	after := &view[D]{image: image, topic: topic.ID, slots: make([]slot[D], len(topic.Partitions))}
	for p, partition := range topic.Partitions {
		if partition.Leader != s.options.NodeID {
			continue
		}
		next := before.slot(p)
		if next.shard == nil || next.shard.Epoch != partition.LeaderEpoch || before.topic != topic.ID {
			next.shard = newShard(&s.options, &s.tasks, kafka.Partition(p), partition.LeaderEpoch)
			next.driver = s.newDriver(next.shard)
		}
		after.slots[p] = next
	}
	return after
}

func (v *view[D]) slot(p int) slot[D] {
	if p < 0 || p >= len(v.slots) {
		return slot[D]{}
	}
	return v.slots[p]
}

// resign does not wait for the driver's lock, which an append may hold.
func (s *Set[D]) resign(old slot[D]) {
	if old.shard != nil {
		old.shard.endTenure()
		s.tasks.Go(old.driver.Release)
	}
}

// Close resigns every partition, and waits for the drivers to be released and their tasks to end.
func (s *Set[D]) Close() {
	s.mu.Lock()
	s.closed = true
	last := s.view.Load()
	s.view.Store(&view[D]{image: last.image})
	for _, old := range last.slots {
		s.resign(old)
	}
	s.mu.Unlock()
	s.tasks.Wait()
}

// Image returns the metadata last applied.
func (s *Set[D]) Image() *metadata.Image { return s.view.Load().image }

// For returns the driver of a key, once it has loaded.
func (s *Set[D]) For(ctx context.Context, key string) (D, error) {
	count := len(s.view.Load().slots)
	if count == 0 {
		return *new(D), kerr.NotCoordinator
	}
	return s.At(ctx, PartitionFor(key, count))
}

// At returns the driver of a partition, once it has loaded.
func (s *Set[D]) At(ctx context.Context, p kafka.Partition) (D, error) {
	found := s.view.Load().slot(int(p))
	if found.shard == nil || !s.options.Leased() {
		return found.driver, kerr.NotCoordinator
	}
	return found.driver, found.shard.AwaitLoad(ctx)
}

// All returns every driver, loaded or not.
func (s *Set[D]) All() iter.Seq[D] {
	return func(yield func(D) bool) {
		for _, each := range s.view.Load().slots {
			if each.shard != nil && !yield(each.driver) {
				return
			}
		}
	}
}
