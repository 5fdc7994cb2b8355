// Package replica gives a node's logs their roles. It follows the metadata to
// know which partitions the node leads and follows, copies batches from leaders
// to followers, moves the high watermarks, and wakes the requests that wait for those.
//
// Two nodes share one stream for each direction in which they replicate. On it
// the follower subscribes to partitions, the leader pushes their batches as
// they are appended, and the follower reports how far it has synced them.
package replica

import (
	"context"
	"log/slog"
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
	Growth     Growth // may be nil
	// Dial opens a stream to a leader, whose node hands it to Serve.
	Dial func(ctx context.Context, leader kafka.NodeID) (Stream, error)
}

// Controller is what replicas need of the cluster's controller.
type Controller interface {
	AlterISR(context.Context, []controller.ISRChange) error
	ReportDamage(context.Context, []controller.Replica) error
	NodeEpoch() metadata.Index
	Leased() bool
}

// Manager is safe for concurrent use. Its errors carry Kafka's codes.
type Manager struct {
	Options

	mu     sync.RWMutex
	byName map[string]*Topic
	byID   map[kafka.TopicID]*Topic

	image                 atomic.Pointer[metadata.Image]
	tender                tender
	sendPacer, fetchPacer pacer

	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	streamsMu  sync.Mutex // taken after a partition's
	fetchers   map[kafka.NodeID]*fetcher
	feeds      map[*feed]struct{}
	feedSerial uint64
}

// Start takes up the replicas that an image assigns to the node, removes
// those that it has taken away, and starts the store's maintenance.
func Start(options Options, image *metadata.Image) (*Manager, error) {
	m := &Manager{Options: options, byName: map[string]*Topic{}, byID: map[kafka.TopicID]*Topic{}}
	m.fetchers, m.feeds = map[kafka.NodeID]*fetcher{}, map[*feed]struct{}{}
	m.tender.manager, m.tender.wake = m, make(chan struct{}, 1)
	m.image.Store(image)
	var stale []store.ReplicaID
	for _, id := range m.Store.Replicas() {
		// An image from before the assignment knows nothing of the replica, which is no reason to delete it.
		if current, ok := m.replicaID(image.TopicByID(id.Topic), id.Partition); (!ok || current != id) &&
			image.Index() >= id.AssignedAt {
			stale = append(stale, id)
		}
	}
	if err := m.Store.Remove(stale...); err != nil {
		return nil, err
	}
	m.running, m.stop = context.WithCancel(context.Background())
	for topic := range image.Topics() {
		m.add(topic)
	}
	m.Store.GuardRetention(m.Growth)
	m.Store.Maintain(m.policy, m.attend)
	m.workers.Go(func() { m.tender.run(m.running) })
	m.workers.Go(func() { m.scrub(m.running) })
	return m, nil
}

// Close ends replication. No Apply may overlap or follow it.
func (m *Manager) Close() {
	m.streamsMu.Lock()
	m.stop()
	m.streamsMu.Unlock()
	m.workers.Wait()
}

func (m *Manager) fetcher(leader kafka.NodeID) *fetcher {
	m.streamsMu.Lock()
	defer m.streamsMu.Unlock()
	f := m.fetchers[leader]
	if f == nil {
		f = newFetcher(m, leader)
		m.fetchers[leader] = f
		m.workers.Go(func() { f.run(m.running) })
	}
	return f
}

// addFeed reports false if the manager is closing.
func (m *Manager) addFeed(f *feed) bool {
	m.streamsMu.Lock()
	defer m.streamsMu.Unlock()
	if m.running.Err() != nil {
		return false
	}
	m.feedSerial++
	f.serial, m.feeds[f] = m.feedSerial, struct{}{}
	m.workers.Add(1)
	return true
}

func (m *Manager) removeFeed(f *feed) {
	m.streamsMu.Lock()
	defer m.streamsMu.Unlock()
	delete(m.feeds, f)
	m.workers.Done()
}

// unpark has the feeds look again at the subscriptions that were ahead of this node's metadata.
func (m *Manager) unpark() {
	m.streamsMu.Lock()
	defer m.streamsMu.Unlock()
	for f := range m.feeds {
		f.imageChanged.Store(true)
		raise(f.wake)
	}
}

// Apply follows a change of the metadata. Calls must not overlap.
func (m *Manager) Apply(delta metadata.Delta) error {
	m.image.Store(delta.After)
	var removed []store.ReplicaID
	// Deletions come first, because a new topic may have an old one's name.
	for _, id := range delta.Topics {
		if topic := m.find(id); topic != nil && delta.After.TopicByID(id) == nil {
			m.mu.Lock()
			delete(m.byName, topic.Name)
			delete(m.byID, id)
			m.mu.Unlock()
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
	if delta.Settings {
		for after := range delta.After.Topics() {
			m.find(after.ID).configure(after)
		}
	}
	m.unpark()
	return m.Store.Remove(removed...)
}

func (m *Manager) add(meta *metadata.Topic) {
	topic := &Topic{ID: meta.ID, Name: meta.Name, manager: m}
	topic.update(meta)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byName[meta.Name], m.byID[meta.ID] = topic, topic
}

func (m *Manager) find(id kafka.TopicID) *Topic {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.byID[id]
}

// Topic returns the topic with a name.
func (m *Manager) Topic(name string) (*Topic, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if topic := m.byName[name]; topic != nil {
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
	id, ok := m.replicaID(topic, index)
	if !ok {
		return 0, false
	}
	return m.Store.Size(id), true
}

// LogEnd returns the epoch of the last batch in this node's replica of a partition, and the log's end.
func (m *Manager) LogEnd(id kafka.TopicID, index kafka.Partition) (kafka.Epoch, kafka.Offset, error) {
	topic, err := m.TopicByID(id)
	if err != nil {
		return 0, 0, err
	}
	p, err := topic.Partition(index)
	if err != nil {
		return 0, 0, err
	}
	l, err := p.useAnyRole()
	if err != nil {
		return 0, 0, err
	}
	defer p.done()
	tail, err := l.Records().Tail()
	return tail.Epoch, tail.End, p.refusal(err)
}

// replicaID returns false unless topic, which may be nil, assigns the partition to this node.
func (m *Manager) replicaID(topic *metadata.Topic, index kafka.Partition) (store.ReplicaID, bool) {
	if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
		return store.ReplicaID{}, false
	}
	at, ok := topic.Partitions[index].AssignedAt(m.NodeID)
	return store.ReplicaID{Topic: topic.ID, Partition: index, AssignedAt: at}, ok
}

func (m *Manager) policy(id store.ReplicaID) *log.Config {
	if topic := m.find(id.Topic); topic != nil {
		return &topic.settings.Load().Config
	}
	return nil
}

// attend opens a replica that nobody may ask for, so that its watermark moves or its damage is reported.
func (m *Manager) attend(id store.ReplicaID) {
	if p := m.holder(id); p != nil {
		if l, err := p.useAnyRole(); err == nil {
			defer p.done()
			_, err = l.Records().Bounds()
			_ = p.refusal(err) // notes damage
		}
	}
}
