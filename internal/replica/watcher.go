package replica

import (
	"slices"
)

// Watcher is a delayed fetch, or a fetch session, that wants to know when a partition has something new to tell it.
type Watcher interface {
	// Changed is called under the partition's lock. It must not block, nor call the partition.
	Changed()
}

// Watch calls w after each change of the high watermark or the role, and each DeleteBefore, until Unwatch.
func (p *Partition) Watch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, w)
}

// Unwatch undoes Watch.
func (p *Partition) Unwatch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.watchers, w); i >= 0 {
		p.watchers = slices.Delete(p.watchers, i, i+1)
	}
}

// notifyWatchers has the fetches look again. The caller holds p.mu.
func (p *Partition) notifyWatchers() {
	for _, w := range p.watchers {
		w.Changed()
	}
}
