// Package expect holds what the tests of the benchmarks share.
package expect

import (
	"strings"
	"testing"
)

// Error fails a test unless err mentions text.
func Error(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}
