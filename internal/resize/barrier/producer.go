package barrier

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/resize"
)

const (
	// maxClients are remembered for each growing topic. Then the longest silent is forgotten.
	maxClients = 4096
	// maxNameBytes of each part of a client's identity count.
	maxNameBytes = 256
	// maxTopicsWritten are remembered for a connection. For others it is nudged only after a stale write.
	maxTopicsWritten = 1024
)

// Producer is a connection that produces. Its methods are for the goroutine that serves it.
type Producer struct {
	manager   *Manager
	nudge     resize.Nudge
	hangUp    func()
	connected time.Time
	// unanswered means that it has used acks=0, and so would not know what a closed connection lost.
	unanswered atomic.Bool

	last    kafka.TopicID
	mu      sync.Mutex // the serving goroutine reads without it
	written map[kafka.TopicID]struct{}
}

// NewProducer is for a connection that lasts as long as ctx, from a client that gave that software name.
func (m *Manager) NewProducer(ctx context.Context, software string, hangUp func()) *Producer {
	p := &Producer{manager: m, nudge: resize.NudgeFor(software), hangUp: hangUp, connected: time.Now()}
	if p.nudge == resize.AtGrowth {
		p.written = map[kafka.TopicID]struct{}{}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.producers[p] = struct{}{}
		context.AfterFunc(ctx, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.producers, p)
		})
	}
	return p
}

// Unanswered notes a request with acks=0.
func (p *Producer) Unanswered() { p.unanswered.Store(true) }

// Wrote follows each append. It reports whether the topic is growing, in which case Inspect must follow.
func (p *Producer) Wrote(topic kafka.TopicID) bool {
	if p.written != nil && topic != p.last {
		p.remember(topic)
	}
	return p.manager.watched.find(topic) != nil
}

func (p *Producer) remember(topic kafka.TopicID) {
	p.last = topic
	if _, known := p.written[topic]; !known && len(p.written) < maxTopicsWritten {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.written[topic] = struct{}{}
	}
}

func (m *Manager) nudgeProducersOf(topic kafka.TopicID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for p := range m.producers {
		p.mu.Lock()
		_, wrote := p.written[topic]
		p.mu.Unlock()
		if wrote && !p.unanswered.Load() {
			p.hangUp()
		}
	}
}

// Batch is one that has been appended.
type Batch struct {
	From      resize.Identity
	Topic     kafka.TopicID
	Partition kafka.Partition
	Header    *batch.Header
	Data      []byte
	Mark      replica.RequiredOffset
}

func (b *Batch) keys(yield func([]byte) bool) {
	// It was checked before its append.
	_ = batch.Each(b.Header, b.Data, func(r *batch.Record) bool { return yield(r.Key) })
}

// client has a lock of its own, so that the producers of a topic hash their keys side by side.
type client struct {
	mu sync.Mutex
	resize.Client
	seen time.Time // under the topic's lock
}

// Inspect moves the barriers that a batch is stale for. The batch must not be
// acknowledged before the channels that it returns are closed, which takes a bounded time.
func (p *Producer) Inspect(b *Batch) []<-chan struct{} {
	t, now := p.manager.watched.find(b.Topic), time.Now()
	if t == nil {
		return nil
	}
	c, growths, nudges := t.client(b.From, now)
	if c == nil {
		return nil
	}
	nudges = nudges && p.nudge != resize.Never && !p.unanswered.Load()

	c.mu.Lock()
	promised := c.Promised()
	stale := c.Judge(growths, b.Partition, b.keys, nudges, now)
	nudge, lost := len(stale) > 0 && nudges && c.MayNudge(p.connected, now), promised && !c.Promised()
	c.mu.Unlock()

	if lost {
		t.warnOf(b.From)
	}
	if nudge {
		p.hangUp()
	}
	return t.noteStale(stale, b, now)
}

// client returns nil if the topic is no longer watched.
func (t *topic) client(id resize.Identity, now time.Time) (c *client, growths []metadata.Growth, nudges bool) {
	id = resize.Identity{
		Principal: clip(id.Principal), Host: id.Host, ClientID: clip(id.ClientID), Software: clip(id.Software),
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watched == nil {
		return nil, nil, false
	}
	c = t.clients[id]
	if c == nil {
		if len(t.clients) == maxClients {
			t.forgetOneClient(now)
		}
		c = &client{Client: resize.NewClient(id.Software)}
		t.clients[id] = c
	}
	c.seen = now
	return c, t.watched, t.settings.Nudge
}

// clip copies what it keeps of a long name, which lets the rest go.
func clip(name string) string {
	if len(name) > maxNameBytes {
		return strings.Clone(name[:maxNameBytes])
	}
	return name
}

func (t *topic) forgetOneClient(now time.Time) {
	var silent resize.Identity
	longest := time.Duration(math.MinInt64)
	for id, c := range t.clients {
		if silence := now.Sub(c.seen); silence > longest {
			silent, longest = id, silence
		}
	}
	delete(t.clients, silent)
}

func (t *topic) warnOf(id resize.Identity) {
	if meta := t.manager.image.Load().TopicByID(t.id); meta != nil {
		t.manager.Logger.Warn("order is not promised for a producer's keys, because it does not place them by a known "+
			"hash of the key and the partition count",
			"topic", meta.Name, "client.id", clip(id.ClientID), "host", id.Host, "principal", id.Principal)
	}
}

func (t *topic) noteStale(growths []metadata.Index, b *Batch, now time.Time) (waits []<-chan struct{}) {
	if len(growths) == 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, index := range growths {
		g := t.meta.GrowthAt(index)
		if g == nil {
			continue
		}
		published := g.Barriers[b.Partition]
		late := published.Sealed && b.Mark.End > published.Pass // if the lead has been lost meanwhile
		if barrier := t.barriers[place{index, b.Partition}]; barrier != nil {
			late = barrier.Stale(published, b.Mark.Epoch, b.Mark.End, now)
		}
		if late || g.Capped() {
			waits = append(waits, t.reopen(g, b.Partition, late))
		}
	}
	return waits
}
