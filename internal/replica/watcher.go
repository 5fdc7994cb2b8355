package replica

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/partita-log/partita/internal/kafka"
)

// Watcher is a delayed fetch, or a fetch session, that wants to know when partitions of one topic have something new
// to tell it. It must be comparable.
type Watcher interface {
	// Changed may be called under the partition's lock. It must not block, nor call the partition.
	Changed(kafka.Partition)
}

// watchBlockSize is the bits of a mask.
const watchBlockSize = 64

// watchBlock has the watchers of neighbouring partitions, asleep or awake. So a watched partition costs a bit, and a
// change costs nothing for the consumers of the topic's other blocks.
type watchBlock struct {
	mu      sync.Mutex // for changes; a notification takes no lock
	watches atomic.Pointer[[]*watch]
}

type watch struct {
	watcher Watcher
	mask    atomic.Uint64
}

func (b *watchBlock) all() []*watch {
	if watches := b.watches.Load(); watches != nil {
		return *watches
	}
	return nil
}

func (b *watchBlock) find(w Watcher) int {
	return slices.IndexFunc(b.all(), func(known *watch) bool { return known.watcher == w })
}

func (p *Partition) watchBit() (*watchBlock, uint64) {
	return p.topic.layout.Load().watchers[p.index/watchBlockSize], 1 << (p.index % watchBlockSize)
}

// Watch calls w after each change of the high watermark or the role, and each DeleteBefore, until Unwatch.
// It does not wake the partition.
func (p *Partition) Watch(w Watcher) {
	b, bit := p.watchBit()
	b.mu.Lock()
	defer b.mu.Unlock()
	i := b.find(w)
	if i < 0 {
		i = len(b.all())
		b.watches.Store(new(append(b.all(), &watch{watcher: w}))) // which writes only past what any reader sees
	}
	b.all()[i].mask.Or(bit)
}

// Unwatch undoes Watch. A call of w that has begun may still follow.
func (p *Partition) Unwatch(w Watcher) {
	b, bit := p.watchBit()
	b.mu.Lock()
	defer b.mu.Unlock()
	i, watches := b.find(w), b.all()
	if i < 0 {
		return
	}
	before := watches[i].mask.And(^bit)
	if before == bit {
		b.watches.Store(new(slices.Concat(watches[:i], watches[i+1:])))
	}
}

// notifyWatchers has the fetches look again. It follows the change, so one that began to watch too late for the
// call reads late enough to see it.
func (p *Partition) notifyWatchers() {
	b, bit := p.watchBit()
	for _, w := range b.all() {
		if w.mask.Load()&bit != 0 {
			w.watcher.Changed(p.index)
		}
	}
}
