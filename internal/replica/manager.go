package replica

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// Options configure a Manager.
type Options struct {
	NodeID   kafka.NodeID
	Store    *store.Store
	Settings func() *config.Broker // as of the delta being applied
	Logger   *slog.Logger

	Controller Controller
	Growth     Growth   // may be nil
	Healer     Healer   // may be nil, if nothing will be damaged
	Archives   Archives // nil without a bucket
	// Dial opens a stream to a leader, whose node hands it to Serve.
	Dial func(ctx context.Context, leader kafka.NodeID) (Stream, error)
	// Streams is how many it opens to each leader. Zero suits the machine and the cluster.
	Streams int
}

// Controller is what replicas need of the cluster's controller.
type Controller interface {
	// AlterISR is Kafka's AlterPartition. A change takes effect only when it comes back in the metadata.
	AlterISR(context.Context, []controller.ISRChange) error
	// BrokerEpoch is that of this run of the node.
	BrokerEpoch() metadata.Index
	// Leased reports whether the node has heard from the controller too recently to have been fenced.
	Leased() bool
}

// Manager holds a node's replicas. It is safe for concurrent use, and its errors carry Kafka's codes.
type Manager struct {
	Options

	// These hold the same topics: every one in the image, with or without a replica here.
	byName topicIndex[string]
	byID   topicIndex[kafka.TopicID]

	image                 atomic.Pointer[metadata.Image]  // the latest; during Apply the partitions lag behind it
	doubts                atomic.Pointer[metadata.Bucket] // has every doubt that the partitions' roles may be under
	isr                   isrManager
	sleeper               sleeper
	clock                 coarseClock
	streams               int // to each leader
	sendPacer, fetchPacer pacer
	readByRack            bool // replica.selector.class is set

	// These are metadata indexes: the latest that Reroute has seen, and the latest of those to change a topic's steps.
	routedTo, steppedAt atomic.Uint64
	heldBack            atomic.Bool // since then, a follower has shown no records because its leader knew a later one

	anyArrived atomic.Bool // some topic may have records for TakeArrivals

	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	// streamsMu guards the fields below. Close stops under it, so that no sender joins the workers once it waits.
	streamsMu    sync.Mutex
	fetchers     map[streamID]*replicaFetcher // one stays once it is made, idle if need be
	senders      map[*replicaSender]struct{}
	senderSerial uint64 // of the latest sender
}

// Start takes up the replicas that an image assigns to the node, removes
// those that it has taken away, and starts the store's maintenance.
func Start(options Options, image *metadata.Image) (*Manager, error) {
	m := &Manager{
		Options:  options,
		streams:  cmp.Or(options.Streams, streamsPerLeader(runtime.GOMAXPROCS(0), len(image.Nodes()))),
		fetchers: map[streamID]*replicaFetcher{},
		senders:  map[*replicaSender]struct{}{},
	}
	m.isr = isrManager{manager: m, wake: make(chan struct{}, 1)}
	m.sleeper = sleeper{manager: m, wake: make(chan struct{}, 1)}
	m.clock.read()
	m.image.Store(image)
	m.doubts.Store(new(image.Bucket()))
	m.readByRack = m.Settings().ReadByRack
	m.routedTo.Store(uint64(image.Index()))
	m.steppedAt.Store(uint64(image.Index()))
	if err := m.Store.Remove(m.strayReplicas(image)...); err != nil {
		return nil, err
	}
	m.running, m.stop = context.WithCancel(context.Background())
	for topic := range image.Topics() {
		m.add(topic)
	}
	m.Store.GuardRetention(m.Growth)
	m.Store.Maintain(m.logConfig, m.attend)
	m.workers.Go(func() { m.sleeper.run(m.running) })
	m.workers.Go(func() { m.isr.run(m.running) })
	return m, nil
}

// strayReplicas returns the logs on disk whose assignment ended while the node was down.
func (m *Manager) strayReplicas(image *metadata.Image) (stray []store.ReplicaID) {
	for _, id := range m.Store.Replicas() {
		// An image from before the assignment knows nothing of the replica, which is no reason to delete it.
		if image.Index() < id.AssignedAt {
			continue
		}
		if current, held := m.replicaID(image.TopicByID(id.Topic), id.Partition); !held || current != id {
			stray = append(stray, id)
		}
	}
	return stray
}

// Close ends replication. No Apply may overlap or follow it.
func (m *Manager) Close() {
	m.streamsMu.Lock()
	m.stop()
	m.streamsMu.Unlock()
	m.workers.Wait()
}

// Apply follows a change of the metadata: replicas become leaders and followers, and those that are no longer
// assigned here are deleted. Calls must not overlap.
func (m *Manager) Apply(delta metadata.Delta) error {
	m.image.Store(delta.After)
	// A doubt begins before the role that it concerns, and ends after the role that it concerned.
	doubts := slices.Concat(delta.Before.Bucket().Doubts, delta.After.Bucket().Doubts)
	m.doubts.Store(&metadata.Bucket{Doubts: doubts})
	var removed []store.ReplicaID
	// Deletions come first, because a new topic may have an old one's name.
	for _, id := range delta.Topics {
		// One delta may span a topic's deletion and its restore under another name.
		topic, after := m.find(id), delta.After.TopicByID(id)
		if topic != nil && (after == nil || after.Name != topic.Name) {
			m.byName.remove(topic.Name)
			m.byID.remove(id)
			removed = append(removed, topic.update(nil)...)
		}
	}
	for _, id := range delta.Topics {
		switch topic, after := m.find(id), delta.After.TopicByID(id); {
		case after == nil:
		case topic == nil:
			m.add(after)
		default:
			removed = append(removed, topic.update(after)...)
		}
	}
	for _, id := range delta.Steps {
		if after := delta.After.TopicByID(id); after != nil && len(after.Steps) > 0 && after.LastStep().Carry.Wanted {
			m.find(id).configure(after)
		}
	}
	if delta.Settings {
		for after := range delta.After.Topics() {
			m.find(after.ID).configure(after)
		}
	}
	m.doubts.Store(new(delta.After.Bucket()))
	m.unpark(delta.Nodes)
	return m.Store.Remove(removed...)
}

func (m *Manager) add(meta *metadata.Topic) {
	topic := &Topic{ID: meta.ID, Name: meta.Name, manager: m}
	topic.layout.Store(&layout{})
	topic.update(meta)
	topic.route(meta)
	m.byName.add(meta.Name, topic)
	m.byID.add(meta.ID, topic)
}

func (m *Manager) find(id kafka.TopicID) *Topic { return m.byID.find(id) }

// Topic returns the topic with a name.
func (m *Manager) Topic(name string) (*Topic, error) {
	if topic := m.byName.find(name); topic != nil {
		return topic, nil
	}
	return nil, errUnknownPartition
}

// TopicByID returns the topic with an id.
func (m *Manager) TopicByID(id kafka.TopicID) (*Topic, error) {
	if topic := m.find(id); topic != nil {
		return topic, nil
	}
	return nil, kerr.UnknownTopicID
}

// Partition returns this node's replica of a partition.
func (m *Manager) Partition(topic string, index kafka.Partition) (*Partition, error) {
	t, err := m.Topic(topic)
	if err != nil {
		return nil, err
	}
	return t.Partition(index)
}

// Size returns the bytes in this node's replica of a partition, and whether it has one.
func (m *Manager) Size(topic *metadata.Topic, index kafka.Partition) (int64, bool) {
	summary, held := m.Summary(topic, index)
	return summary.Size, held
}

// Summary describes this node's replica of a partition without waking it, and reports whether it has one.
func (m *Manager) Summary(topic *metadata.Topic, index kafka.Partition) (log.Summary, bool) {
	id, ok := m.replicaID(topic, index)
	if !ok {
		return log.Empty, false
	}
	return m.Store.Summary(id), true
}

// LogEnd returns the epoch of the last batch in this node's replica of a partition, and the log end offset.
// The controller compares these to elect the longest log when no replica is known to be complete (KIP-966).
func (m *Manager) LogEnd(id kafka.TopicID, index kafka.Partition) (kafka.Epoch, kafka.Offset, error) {
	topic, err := m.TopicByID(id)
	if err != nil {
		return 0, 0, err
	}
	p, err := topic.Partition(index)
	if err != nil {
		return 0, 0, err
	}
	if _, replica, err := p.assignment(topic.meta.Load()); err == nil && p.awake.Load() == nil {
		summary := m.Store.Summary(replica)
		return summary.LastEpoch, summary.End, nil
	}
	a, l, err := p.acquireLog()
	if err != nil {
		return 0, 0, err
	}
	defer a.releaseLog()
	tail, err := l.Records().Tail()
	return tail.Epoch, tail.End, a.kafkaError(err)
}

// replicaID returns false unless topic, which may be nil, assigns the partition to this node.
func (m *Manager) replicaID(topic *metadata.Topic, index kafka.Partition) (store.ReplicaID, bool) {
	if topic == nil || !topic.Partitions.Has(index) {
		return store.ReplicaID{}, false
	}
	at, ok := topic.Partitions.At(index).AssignedAt(m.NodeID)
	return store.ReplicaID{Topic: topic.ID, Partition: index, AssignedAt: at}, ok
}

// logConfig implements store.Policies.
func (m *Manager) logConfig(id store.ReplicaID) *log.Config {
	if topic := m.find(id.Topic); topic != nil {
		return &topic.settings.Load().Config
	}
	return nil
}

// attend looks after a log that the store names: one that is damaged, or whose high watermark lags.
func (m *Manager) attend(id store.ReplicaID) {
	if m.Healer != nil {
		m.Healer.Attend(id)
	}
	if p := m.partitionOf(id); p != nil {
		p.wakeAndOpen()
	}
}

// partitionOf returns the partition whose log that is, or nil.
func (m *Manager) partitionOf(id store.ReplicaID) *Partition {
	topic := m.find(id.Topic)
	if topic == nil {
		return nil
	}
	if current, held := m.replicaID(topic.meta.Load(), id.Partition); !held || current != id {
		return nil
	}
	return topic.layout.Load().at(id.Partition)
}
