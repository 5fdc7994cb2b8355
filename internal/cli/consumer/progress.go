package consumer

import (
	"maps"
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
	settled bool                   // false until an assignment, and during a rebalance
}

func newProgress(ends map[int32]kafka.Offset, onFinish func()) *progress {
	return &progress{ends: ends, onFinish: onFinish, behind: map[int32]kafka.Offset{}}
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

// pending returns the next offset, or kafka.NoOffset, of each partition that is short of its end.
func (p *progress) pending() map[int32]kafka.Offset {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.behind)
}
