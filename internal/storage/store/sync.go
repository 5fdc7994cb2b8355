package store

import "sync"

// signal wakes a goroutine. Raising it again before that has looked has no effect.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// turn is a lock that is held across long work. Unlike with a mutex, a simulated clock runs while others wait for it.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take()    { t <- struct{}{} }
func (t turn) release() { <-t }

// queue gathers work for a goroutine.
type queue[T comparable] struct {
	mu    sync.Mutex
	items []T
}

func (q *queue[T]) add(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = append(q.items, item)
}

func (q *queue[T]) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items)
}

func (q *queue[T]) takeAll() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	items := q.items
	q.items = nil
	return items
}
