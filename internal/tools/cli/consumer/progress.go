package consumer

import (
	"maps"
	"slices"
	"sync"

	"github.com/partita-log/partita/internal/kafka"
)

// progress tells when a run has reached the ends that its partitions had at
// its start. In a group that means the partitions that this member holds.
// The methods of a nil progress describe a run without an end.
type progress struct {
	ends     map[int32]kafka.Offset // a partition added since has none, and so is at its end
	onFinish func()

	mu      sync.Mutex
	behind  map[int32]kafka.Offset // held partitions short of their end, with the next offset if known
	reached map[int32]bool         // partitions that have been at their end, held or not
	settled bool                   // false until an assignment, and during a rebalance
}

func newProgress(ends map[int32]kafka.Offset, onFinish func()) *progress {
	return &progress{ends: ends, onFinish: onFinish, behind: map[int32]kafka.Offset{}, reached: map[int32]bool{}}
}

// wants reports whether the record at offset belongs to the run.
func (p *progress) wants(partition int32, offset kafka.Offset) bool {
	return p == nil || offset < p.ends[partition]
}

// assign adds partitions whose positions advance will give.
func (p *progress) assign(partitions []int32) {
	p.update(func() {
		p.settled = true
		for _, partition := range partitions {
			p.behind[partition] = kafka.NoOffset
		}
	})
}

func (p *progress) revoke(partitions []int32) {
	p.update(func() {
		p.settled = false
		for _, partition := range partitions {
			delete(p.behind, partition)
		}
	})
}

// advance records that nothing below next is left to print.
func (p *progress) advance(partition int32, next kafka.Offset) {
	p.update(func() {
		if next >= p.ends[partition] {
			delete(p.behind, partition)
			p.reached[partition] = true
		} else if known, held := p.behind[partition]; held {
			p.behind[partition] = max(known, next)
		}
	})
}

func (p *progress) update(change func()) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if p.settled && len(p.behind) == 0 {
		p.onFinish()
	}
}

// idle reports whether the partitions that are held are all at their ends.
func (p *progress) idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settled && len(p.behind) == 0
}

// unreached lists the partitions, held or not, that this run has not seen at their ends.
func (p *progress) unreached() []int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := slices.Collect(maps.Keys(p.ends))
	return slices.DeleteFunc(all, func(partition int32) bool { return p.reached[partition] })
}

// pending returns the next offset, or kafka.NoOffset, of each partition that is short of its end.
func (p *progress) pending() map[int32]kafka.Offset {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.behind)
}
