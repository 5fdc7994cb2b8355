// Package testutil has the helpers that tests of every package share. Only tests import it.
package testutil

import (
	"fmt"
	"reflect"
	"testing"
	"time"
)

const (
	// Patience is how long a test waits for what should happen at once.
	// It is long, so that a busy machine fails no test.
	Patience = 2 * time.Minute

	longestPause = 100 * time.Millisecond
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get returns the result of a call, and panics on its error. Go lets no other argument stand beside such a call.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Equal ends the test unless two values are equal.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// DeepEqual fails the test unless two values have the same content.
func DeepEqual[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// Poll repeats a check, soon at first and then less often, until it returns nil.
// Once the limit has passed it returns the last error.
func Poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// Eventually polls until a check returns nil. After Patience it ends the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Poll(Patience, check); err != nil {
		t.Fatalf("still after %v: %v", Patience, err)
	}
}

// Until is Eventually for a condition that has nothing to say but what it is.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf("waiting until %s", what)
	})
}
