package partita_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// Importing net/http/pprof or expvar, even through another library, would publish these in every
// program that embeds a broker.
func TestDefaultMuxIsLeftAlone(t *testing.T) {
	for _, path := range []string{"/debug/pprof/", "/debug/vars"} {
		if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, path, nil)); pattern != "" {
			t.Errorf("something has registered %s", pattern)
		}
	}
}
