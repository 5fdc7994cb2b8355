package pages

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/partita-log/partita/internal/tools/console/access"
	"github.com/partita-log/partita/internal/tools/console/login"
	"github.com/partita-log/partita/internal/tools/console/relay"
)

// So a few browser tabs cannot take the connections that probes need, however slow the cluster is.
func TestRequestsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := New(Options{Gate: &login.Gate{Relay: &relay.Relay{Listeners: []access.Listener{{}}},
			ReadIndex: func(ctx context.Context) error {
				<-ctx.Done()
				return errors.New("no quorum")
			}}})
		want := func(text string) {
			request, reply := httptest.NewRequest(http.MethodGet, "http://localhost/", nil), httptest.NewRecorder()
			request.RemoteAddr = "127.0.0.1:1"
			handler.ServeHTTP(reply, request)
			if reply.Code != http.StatusServiceUnavailable || !strings.Contains(reply.Body.String(), text) ||
				reply.Header().Get("Connection") != "close" {
				t.Errorf("got %d with %v, want %q:\n%s", reply.Code, reply.Header(), text, reply.Body)
			}
		}
		var waiting sync.WaitGroup
		for range maxRequests {
			waiting.Go(func() { want("No quorum") })
		}
		synctest.Wait()
		want("The console is busy")
		waiting.Wait()
		want("No quorum")
	})
}
