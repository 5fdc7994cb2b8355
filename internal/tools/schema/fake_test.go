package schema

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

// fake is a registry that answers without a socket.
type fake struct {
	schemas  map[string]reply // by path
	fault    http.HandlerFunc // answers in their place, if set
	requests atomic.Int64
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.requests.Add(1)
	if schema, ok := f.schemas[r.URL.EscapedPath()]; f.fault != nil {
		f.fault(w, r)
	} else if ok {
		_ = json.NewEncoder(w).Encode(schema)
	} else {
		http.NotFound(w, r)
	}
}

func (f *fake) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	f.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (f *fake) registry() *Registry {
	return testutil.Get(newRegistry(Options{URL: "http://127.0.0.1:1"}, f))
}

// serving has one schema, with the id 7.
func serving(format, text string, references ...reference) *fake {
	return &fake{schemas: map[string]reply{"/schemas/ids/7": {&text, format, references}}}
}

func (f *fake) with(subject, text string, references ...reference) *fake {
	f.schemas["/subjects/"+subject+"/versions/1"] = reply{Schema: &text, References: references}
	return f
}

func framed(id uint32, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, id), payload...)
}

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func wantJSON(t *testing.T, r *Registry, payload, want string) {
	t.Helper()
	if got := r.Decode(t.Context(), framed(7, payload)); string(got.JSON) != want || got.Err != nil || got.Doubtful {
		t.Errorf("%q gives\n%s (%v), want\n%s", payload, got.JSON, got.Err, want)
	}
}

func wantFailure(t *testing.T, r *Registry, payload, want string) {
	t.Helper()
	got := r.Decode(t.Context(), framed(7, payload))
	if got.ID != 7 || got.JSON != nil || got.Err == nil || !strings.Contains(got.Err.Error(), want) {
		t.Errorf("%.40q gives id %d, %.100s and %v; want an error with %q", payload, got.ID, got.JSON, got.Err, want)
	}
}
