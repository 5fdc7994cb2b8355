package quorum

import "sync/atomic"

// watched is a value that one goroutine sets, and that others read or wait on.
type watched[T any] struct{ current atomic.Pointer[edition[T]] }

type edition[T any] struct {
	value    T
	replaced chan struct{}
}

func newWatched[T any](value T) *watched[T] {
	w := &watched[T]{}
	w.current.Store(&edition[T]{value, make(chan struct{})})
	return w
}

// get returns the value, and a channel that is closed when it is replaced.
func (w *watched[T]) get() (T, <-chan struct{}) {
	current := w.current.Load()
	return current.value, current.replaced
}

func (w *watched[T]) set(value T) {
	close(w.current.Swap(&edition[T]{value, make(chan struct{})}).replaced)
}
