// Package latest publishes a value that changes, to readers that take no lock and may wait for the next one.
package latest

import (
	"context"
	"sync/atomic"
)

// Value is safe for concurrent use. A slow reader skips values: it only ever sees the latest.
type Value[T any] struct{ current atomic.Pointer[version[T]] }

type version[T any] struct {
	value    T
	replaced chan struct{}
}

// New returns a Value that begins as given.
func New[T any](value T) *Value[T] {
	v := &Value[T]{}
	v.current.Store(&version[T]{value, make(chan struct{})})
	return v
}

// Get returns the value.
func (v *Value[T]) Get() T { return v.current.Load().value }

// Watch returns the value, and a channel that is closed when it is replaced.
func (v *Value[T]) Watch() (T, <-chan struct{}) {
	current := v.current.Load()
	return current.value, current.replaced
}

// Set replaces the value and wakes those who watch it. It never waits.
func (v *Value[T]) Set(value T) {
	previous := v.current.Swap(&version[T]{value, make(chan struct{})})
	close(previous.replaced)
}

// Await returns the value once it satisfies a condition, or false if ctx ends while it waits.
func (v *Value[T]) Await(ctx context.Context, satisfies func(T) bool) (T, bool) {
	for {
		value, replaced := v.Watch()
		if satisfies(value) {
			return value, true
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			var none T
			return none, false
		}
	}
}
