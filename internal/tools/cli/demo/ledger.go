package demo

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// ledger is what the shop's clients have seen. The story and the check draw on it.
type ledger struct {
	mu      sync.Mutex
	closed  bool // it takes no more entries, so a demo that stays up does not grow
	acked   []order
	read    []order
	ackedOn map[int32]int
	readOn  map[int32]map[string]int // by partition and customer
	slowest time.Duration
}

func newLedger() *ledger {
	return &ledger{ackedOn: map[int32]int{}, readOn: map[int32]map[string]int{}}
}

func (l *ledger) noteAck(o order, partition int32, waited time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.acked, l.slowest = append(l.acked, o), max(l.slowest, waited)
		l.ackedOn[partition]++
	}
}

func (l *ledger) noteRead(o order, partition int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.read = append(l.read, o)
		if l.readOn[partition] == nil {
			l.readOn[partition] = map[string]int{}
		}
		l.readOn[partition][o.Customer]++
	}
}

func (l *ledger) acksOn(partitions ...int32) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, partition := range partitions {
		count += l.ackedOn[partition]
	}
	return count
}

// readsOn returns how many orders were read from the partitions, and whose they were.
func (l *ledger) readsOn(partitions ...int32) (count int, customers []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, partition := range partitions {
		for _, n := range l.readOn[partition] {
			count += n
		}
		customers = slices.AppendSeq(customers, maps.Keys(l.readOn[partition]))
	}
	slices.Sort(customers)
	return count, slices.Compact(customers)
}

// takeSlowest returns the longest wait for an acknowledgement since the last call.
func (l *ledger) takeSlowest() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	slowest := l.slowest
	l.slowest = 0
	return slowest
}

func (l *ledger) close() verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return check(l.acked, l.read)
}
