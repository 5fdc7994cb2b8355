// Package clock waits.
package clock

import (
	"context"
	"time"
)

// Sleep waits for a span, or until ctx ends. It reports whether ctx has lasted.
func Sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
