package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/node/health"
)

func TestBucketWithoutABackupDoesNotLookUpToDate(t *testing.T) {
	reading := &health.Reading{Traffic: new(meter.Traffic), Remote: new(health.Remote)}
	page := httptest.NewRecorder()
	Handler(func(*http.Request) (*health.Reading, error) { return reading, nil }).ServeHTTP(
		page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	if !strings.Contains(page.Body.String(), "\npartita_remote_behind_seconds +Inf\n") {
		t.Errorf("got %s", page.Body)
	}
}
