package latest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitEndsWithTheConditionOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		count := New(0)
		go func() {
			for next := 1; next <= 3; next++ {
				time.Sleep(time.Second)
				count.Set(next)
			}
		}()
		if got, ok := count.Await(t.Context(), func(n int) bool { return n >= 2 }); got != 2 || !ok {
			t.Errorf("waiting for 2 gave %d, %v", got, ok)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if got, ok := count.Await(ctx, func(n int) bool { return n >= 4 }); ok || count.Get() != 3 {
			t.Errorf("waiting for a value that never comes gave %d, %v, and left %d", got, ok, count.Get())
		}
	})
}
