// Package barrier drives the partitions' side of ordered growth on one node, whose
// decisions are in package growth. It inspects what is produced to a growing
// topic, nudges the producers, seals the barriers of the parents that the node
// leads, and reopens them after a late write.
//
// A topic without an ordered growth has no state here. One whose growths have
// settled has no timer, and its records are not looked at.
package barrier

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/resize"
)

// Options are what a Keeper needs from its node.
type Options struct {
	NodeID     kafka.NodeID
	Settings   func() *config.Broker // as of the delta being applied
	Logger     *slog.Logger
	Controller Controller
	Peers      *peer.Transport // nil without a cluster port
	DiskFull   func() bool
}

// Controller is what a Keeper needs of the cluster's controller.
type Controller interface {
	ChangeGrowths(context.Context, ...resize.Change) error
	AwaitIndex(context.Context, metadata.Index) error
	ReadIndex(context.Context) error
}

// Groups is what a Keeper needs of the node's group coordinator.
type Groups interface {
	GaveUp(ctx context.Context, topic kafka.TopicID, since metadata.Index) bool
}

// Manager is safe for concurrent use.
type Manager struct {
	Options
	replicas *replica.Manager
	groups   Groups
	calls    *peer.Endpoint[question, answer]

	image atomic.Pointer[metadata.Image]
	// Produces and fetches look at these, which are nil unless some topic is in that state.
	watched, capped topicSet

	running context.Context
	stop    context.CancelFunc
	started chan struct{}
	wake    chan struct{}
	workers sync.WaitGroup

	mu        sync.Mutex // taken after a topic's
	topics    map[kafka.TopicID]*topic
	due       map[*topic]struct{} // for the next round of sealing
	producers map[*Producer]struct{}
}

// New returns a keeper that follows the metadata from an image on. It acts only after Start.
func New(options Options, image *metadata.Image) *Manager {
	k := &Manager{
		Options: options, started: make(chan struct{}), wake: make(chan struct{}, 1),
		topics: map[kafka.TopicID]*topic{}, due: map[*topic]struct{}{}, producers: map[*Producer]struct{}{},
	}
	k.calls = growthCall.Bind(k.NodeID, k.Peers, k.answer)
	k.running, k.stop = context.WithCancel(context.Background())
	k.Apply(metadata.Diff(metadata.Empty(), image))
	return k
}

// Start gives the keeper the parts that had to be built after it.
func (k *Manager) Start(replicas *replica.Manager, groups Groups) {
	k.replicas, k.groups = replicas, groups
	close(k.started)
	k.spawn(k.seal)
	k.calls.Handle()
}

// Close ends the keeper's work. No Apply may overlap or follow it.
func (k *Manager) Close() {
	k.mu.Lock()
	k.stop()
	topics := slices.Collect(maps.Values(k.topics))
	k.mu.Unlock()
	k.workers.Wait()
	for _, t := range topics {
		t.forget()
	}
}

// spawn runs a job once the keeper has started, unless it is closed first.
func (k *Manager) spawn(job func(context.Context)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.running.Err() != nil {
		return
	}
	k.workers.Go(func() {
		select {
		case <-k.started:
			job(k.running)
		case <-k.running.Done():
		}
	})
}

// Apply follows a change of the metadata. It must see a delta before the replicas
// do, so that no batch is appended under a later image than it is judged by. Calls must not overlap.
func (k *Manager) Apply(delta metadata.Delta) {
	k.image.Store(delta.After)
	changed := map[kafka.TopicID]bool{}
	for _, ids := range [...][]kafka.TopicID{delta.Topics, delta.Growths} {
		for _, id := range ids {
			if meta := delta.After.TopicByID(id); k.find(id) != nil || hasBarriers(meta) {
				changed[id] = true
			}
		}
	}
	if delta.Settings {
		k.mu.Lock()
		for id := range k.topics {
			changed[id] = true
		}
		k.mu.Unlock()
	}
	for id := range changed {
		k.follow(id, delta.After.TopicByID(id))
	}
}

func hasBarriers(meta *metadata.Topic) bool {
	return meta != nil && slices.ContainsFunc(meta.Growths, func(g metadata.Growth) bool { return g.Ordered })
}

func (k *Manager) follow(id kafka.TopicID, meta *metadata.Topic) {
	k.mu.Lock()
	t := k.topics[id]
	if meta == nil {
		delete(k.topics, id)
	} else if t == nil {
		t = newTopic(k, id)
		k.topics[id] = t
	}
	k.mu.Unlock()
	if meta == nil {
		t.forget()
	} else if t.follow(meta, time.Now()) {
		k.nudgeProducersOf(id)
	}
}

func (k *Manager) find(id kafka.TopicID) *topic {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.topics[id]
}

// topicSet is read without a lock, and copied for each change.
type topicSet struct {
	mu      sync.Mutex
	members atomic.Pointer[map[kafka.TopicID]*topic]
}

func (s *topicSet) find(id kafka.TopicID) *topic {
	if members := s.members.Load(); members != nil {
		return (*members)[id]
	}
	return nil
}

func (s *topicSet) set(t *topic, member bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if member == (s.find(t.id) != nil) {
		return
	}
	next := map[kafka.TopicID]*topic{}
	if members := s.members.Load(); members != nil {
		maps.Copy(next, *members)
	}
	next[t.id] = t
	if !member {
		delete(next, t.id)
	}
	if len(next) == 0 {
		s.members.Store(nil)
	} else {
		s.members.Store(&next)
	}
}
