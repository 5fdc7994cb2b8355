// Package group coordinates consumer groups and keeps their committed offsets.
//
// A group belongs to one partition of __consumer_offsets, and that partition's
// leader coordinates it. For each partition that this node leads there is a
// shard: a [machine.Machine], which decides, behind a lock. A request runs on
// its caller's goroutine. It steps the machine and appends the resulting records
// under the lock, then lets go and waits until the log is durable up to that
// point. So requests share their syncs, and no reply rests on a record that a
// crash could take back.
//
// A shard has a goroutine only while it loads, and one timer only while its
// machine has a deadline.
package group

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/group/machine"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// concurrentLoads bounds the read buffers in use when a node takes over many partitions.
const concurrentLoads = 4

// Options are what a Coordinator needs from its node. All are required.
type Options struct {
	NodeID   kafka.NodeID
	Log      Log
	Settings func() *config.Broker
	Logger   *slog.Logger
	// Leased reports whether the metadata is known to be recent. If not, another node may have taken over.
	Leased func() bool
}

// Coordinator serves the groups of the partitions that this node leads. It is
// safe for concurrent use. Its errors carry Kafka's codes, and what it returns
// must not be modified.
type Coordinator struct {
	options Options
	view    atomic.Pointer[view]
	groups  atomic.Int64 // in all shards
	growth  func(*metadata.Topic) config.Growth
	loads   chan struct{}
	tasks   sync.WaitGroup

	mu     sync.Mutex // orders Apply and Close
	closed bool
}

// view is the metadata last applied, and the shards that follow from it.
type view struct {
	image    *metadata.Image
	topicsAt metadata.Index // when a topic was last created, deleted or grown, or its fences changed
	topic    kafka.TopicID  // of the offsets topic
	shards   []*shard       // by partition; nil where another node leads
}

// New returns a coordinator that leads nothing until Apply says so.
func New(options Options) *Coordinator {
	c := &Coordinator{options: options, loads: make(chan struct{}, concurrentLoads)}
	c.growth = func(topic *metadata.Topic) config.Growth { return options.Settings().Topic(topic.Settings).Growth }
	c.view.Store(&view{image: metadata.Empty()})
	return c
}

// PartitionFor returns the partition, out of count, that holds a group. As in
// Kafka, it follows from Java's String.hashCode.
func PartitionFor(groupID string, count int) kafka.Partition {
	var hash int32
	for _, unit := range utf16.Encode([]rune(groupID)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 { // has no absolute value
		return 0
	}
	return kafka.Partition(int(max(hash, -hash)) % count)
}

// Apply follows the cluster's metadata: it takes up and resigns partitions,
// drops the offsets of deleted topics, and reviews holds. It never waits for I/O or for a request.
// The Log must have seen the delta first.
func (c *Coordinator) Apply(delta metadata.Delta) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	before, after := c.view.Load(), c.nextView(delta.After)
	if after.topicsAt = before.topicsAt; reshapesTopics(delta) || len(delta.Growths) > 0 {
		after.topicsAt = delta.After.Index()
	}
	c.view.Store(after)
	for p, s := range before.shards {
		if s != nil && after.shard(p) != s {
			s.resign()
		}
	}
	changed := deletesTopics(delta) || changesHolds(delta)
	for p, s := range after.shards {
		switch {
		case s == nil:
		case before.shard(p) != s:
			c.tasks.Go(s.load)
		case changed:
			s.topicsChanged()
		}
	}
}

// nextView keeps each shard whose leader epoch stands. After any other change
// the log may hold another leader's records, and is loaded afresh.
func (c *Coordinator) nextView(image *metadata.Image) *view {
	topic := image.Topic(kafka.OffsetsTopic)
	if topic == nil {
		return &view{image: image}
	}
	before := c.view.Load()
	after := &view{image: image, topic: topic.ID, shards: make([]*shard, len(topic.Partitions))}
	for p, partition := range topic.Partitions {
		if partition.Leader != c.options.NodeID {
			continue
		}
		s := before.shard(p)
		if s == nil || s.epoch != partition.LeaderEpoch || before.topic != topic.ID {
			s = newShard(c, kafka.Partition(p), partition.LeaderEpoch)
		}
		after.shards[p] = s
	}
	return after
}

func (v *view) shard(p int) *shard {
	if p < 0 || p >= len(v.shards) {
		return nil
	}
	return v.shards[p]
}

func deletesTopics(delta metadata.Delta) bool {
	for _, id := range delta.Topics {
		if delta.After.TopicByID(id) == nil {
			return true
		}
	}
	return false
}

// Close resigns every partition. Waiting requests are told to find another
// coordinator, and nothing is appended after it returns.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.closed = true
	last := c.view.Load()
	c.view.Store(&view{image: last.image})
	for _, s := range last.shards {
		if s != nil {
			s.resign()
		}
	}
	c.mu.Unlock()
	c.tasks.Wait()
}

// shardFor returns the shard of a group, once it has loaded.
func (c *Coordinator) shardFor(ctx context.Context, groupID string) (*shard, error) {
	return c.shardAt(ctx, PartitionFor(groupID, max(len(c.view.Load().shards), 1)))
}

func (c *Coordinator) shardAt(ctx context.Context, p kafka.Partition) (*shard, error) {
	s := c.view.Load().shard(int(p))
	if s == nil || !c.options.Leased() {
		return nil, kerr.NotCoordinator
	}
	return s, s.awaitLoad(ctx)
}

func (c *Coordinator) env() machine.Env {
	view := c.view.Load()
	return machine.Env{
		Now:        time.Now(),
		Config:     c.options.Settings().Group,
		Topics:     view.image,
		TopicsAt:   view.topicsAt,
		Growth:     c.growth,
		NodeGroups: int(c.groups.Load()),
	}
}
