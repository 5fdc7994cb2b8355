package replica

import "sync"

// maxSpareItems bounds the room that an empty queue keeps. A start or a failover queues every partition once.
const maxSpareItems = 16 << 10

// queue is first in, first out, for any number of producers and one consumer. The consumer takes the lock once for
// all that has been added meanwhile, and a queue in steady use allocates nothing.
type queue[T any] struct {
	mu    sync.Mutex
	added []T

	// Only the consumer uses these.
	taken []T
	next  int
}

// push reports whether the item is the first since the consumer last looked.
func (q *queue[T]) push(item T) (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.added = append(q.added, item)
	return len(q.added) == 1
}

// length is for the consumer.
func (q *queue[T]) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.taken) - q.next + len(q.added)
}

// pop is for the consumer, which has learned from length that there is an item.
func (q *queue[T]) pop() T {
	if len(q.taken) == 0 {
		q.mu.Lock()
		q.taken, q.added = q.added, q.taken
		q.mu.Unlock()
	}
	item := q.taken[q.next]
	q.next++
	if q.next == len(q.taken) {
		clear(q.taken)
		q.taken, q.next = q.taken[:0], 0
		if cap(q.taken) > maxSpareItems {
			q.taken = nil
		}
	}
	return item
}
