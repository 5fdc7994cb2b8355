package schema

import (
	"context"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
)

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func TestWithoutARegistry(t *testing.T) {
	none := testutil.Get(New(Options{}))
	for data, want := range map[string]string{
		"": "", "plain text": "", "\x00\x00\x00\x07": "", string(number(42)): "", string(framed(1<<31, "ab")): "",
		string(framed(7, "")):             "schema 7",
		string(framed(100_001, "text")):   "schema 100001",
		string(number(1_769_851_800_000)): "perhaps schema 105491, or the number 1769851800000",
		"\x00h\x00e\x00l\x00l\x00o":       "perhaps schema 1744856320",
	} {
		got := none.Decode(t.Context(), []byte(data))
		testutil.Equal(t, got.Label(), want)
		testutil.Must(t, got.Err)
	}
}

func TestOnlyAFittingSchemaProvesEightBytes(t *testing.T) {
	r := serving("", `"string"`).registry()
	testutil.Equal(t, r.Decode(t.Context(), framed(7, "\x04ab")).Label(), "Avro, schema 7")
	for _, got := range []Decoded{
		r.Decode(t.Context(), framed(7, "\x02ab")),
		r.Decode(t.Context(), framed(8, "\x04ab")),
		shopRegistry().Decode(t.Context(), framed(7, "\x00\x48\x01")),
	} {
		if !got.Doubtful || got.Err != nil || got.JSON != nil {
			t.Errorf("a number gives %+v", got)
		}
	}
}

func TestJSONSchema(t *testing.T) {
	r := serving("JSON", `{"type":"object"}`).registry()
	wantJSON(t, r, "{\"b\": 1.50,\n \"a\": \"<\"}", `{"b":1.50,"a":"<"}`)
	for _, payload := range []string{"", "{", "\"\xff\xff\"", strings.Repeat("[", 20_000)} {
		wantFailure(t, r, payload, "not JSON")
	}
}

func TestOneRequestServesAllReaders(t *testing.T) {
	f := serving("", `"long"`)
	r := f.registry()
	var readers sync.WaitGroup
	for i := range int64(20) {
		readers.Go(func() { wantJSON(t, r, long(i), fmt.Sprint(i)) })
	}
	readers.Wait()
	testutil.Equal(t, f.requests.Load(), 1)
}

func TestAFailingRegistryIsSeldomAskedAndRecovers(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(code)
		}
	}
	body := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	for want, fault := range map[string]http.HandlerFunc{
		"has no such schema": status(404), "refuses the login": status(401), "forbids": status(403),
		"answers 500": status(500), "answers 503": status(503), "answers 429": status(429), "redirects": status(302),
		"other than a schema": body("<html>"), "more than 4 MiB": body(strings.Repeat(" ", maxReplyBytes+1)),
		"did not answer within 5s": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := serving("", `"long"`)
			f.fault = fault
			r, start := f.registry(), time.Now()
			for range 100 {
				wantFailure(t, r, "\x02", want)
			}
			if f.requests.Load() > attempts || time.Since(start) > requestTimeout {
				t.Errorf("%q cost %d requests and %v", want, f.requests.Load(), time.Since(start))
			}
			f.fault = nil
			time.Sleep(failureMemory)
			wantJSON(t, r, "\x02", "1")
		})
	}
}

func TestAHiccupCostsNoRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serving("", `"long"`)
		f.fault = func(w http.ResponseWriter, _ *http.Request) {
			f.fault = nil
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		wantJSON(t, f.registry(), "\x02", "1")
	})
}

func TestAReaderNeedNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{fault: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }}
		r, start := f.registry(), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		testutil.Equal(t, r.Decode(ctx, framed(7, "")).Err, errStopped)
		testutil.Equal(t, time.Since(start), time.Second)
		wantFailure(t, r, "", "did not answer")
		testutil.Equal(t, f.requests.Load(), 1)
	})
}

func TestBinaryValuesCostFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serving("", `"long"`)
		r := f.registry()
		for i := range uint64(1000) {
			testutil.Must(t, r.Decode(t.Context(), number((100+i)<<24)).Err)
		}
		testutil.Equal(t, f.requests.Load(), doubtfulFailures)
		wantJSON(t, r, "\x02", "1")
		for i := range uint32(1000) {
			r.Decode(t.Context(), framed(5000+i, "other binary"))
		}
		testutil.Equal(t, f.requests.Load(), doubtfulFailures+1+likelyFailures)
		wantJSON(t, r, "\x02", "1")
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	r := new(fake).registry()
	for id := range int32(2 * maxCachedSchemas) {
		r.keep(id, loaded{bytes: 10})
	}
	testutil.Equal(t, len(r.schemas), maxCachedSchemas)
	r.keep(-1, loaded{bytes: maxCachedBytes - 10})
	testutil.Equal(t, len(r.schemas), 2)
}

func TestLoginsAndTLS(t *testing.T) {
	f := serving("", `"long"`)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if user+password == "mehunter2/" || r.Header.Get("Authorization") == "Bearer hunter2" {
			f.ServeHTTP(w, r)
		} else {
			http.Error(w, "not "+password, http.StatusUnauthorized)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
	defer broken.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	testutil.Must(t, os.WriteFile(authority, certificate, 0o600))
	open := func(settings config.SchemaRegistry) *Registry {
		r := testutil.Get(FromSettings(settings))
		t.Cleanup(r.Close)
		return r
	}
	withLogin := func(login string) string { return strings.Replace(server.URL, "//", "//"+login+"@", 1) }

	for _, settings := range []config.SchemaRegistry{
		{URL: server.URL + "/", User: "me", Password: "hunter2/"},
		{URL: broken.URL + ", " + server.URL, Token: "hunter2"},
		{URL: withLogin("me:hunter2%2F")},
	} {
		settings.AuthoritiesFile = authority
		wantJSON(t, open(settings), "\x02", "1")
	}
	for want, settings := range map[string]config.SchemaRegistry{
		"refuses the login":   {URL: withLogin("you:hunter2"), AuthoritiesFile: authority},
		"is not trusted":      {URL: withLogin("me:hunter2")},
		"does not speak TLS":  {URL: strings.Replace(broken.URL, "http", "https", 1)},
		"no valid HTTP reply": {URL: broken.URL, Token: "hunter2"},
	} {
		r := open(settings)
		wantFailure(t, r, "\x02", want)
		if text := fmt.Sprint(r.Decode(t.Context(), framed(7, "")).Err); strings.Contains(text, "hunter2") {
			t.Errorf("%s shows a secret", text)
		}
	}
}

func TestBadOptionsShowNoSecret(t *testing.T) {
	for _, settings := range []config.SchemaRegistry{
		{URL: "me:hunter2@localhost"}, {URL: "http://me:hunter2/x@localhost"}, {URL: "http://me:1/hunter2@localhost"},
		{URL: "http://localhost?token=hunter2"}, {URL: ","},
		{URL: "http://localhost", Password: "hunter2"}, {URL: "http://localhost", User: "me", Token: "hunter2"},
		{URL: "http://localhost", KeyFile: "-----BEGIN hunter2"},
	} {
		if _, err := FromSettings(settings); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v", settings, err)
		}
	}
}

func TestTheConsolesErrorsDoNotNameTheRegistry(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	failure := func(r *Registry) string {
		defer r.Close()
		return r.Decode(t.Context(), framed(7, "")).Err.Error()
	}
	for range 2 { // the second time it is gone
		console := failure(testutil.Get(FromSettings(config.SchemaRegistry{URL: server.URL})))
		command := failure(testutil.Get(New(Options{URL: server.URL})))
		if strings.Contains(console, "127.0.0.1") || !strings.Contains(command, server.URL) {
			t.Errorf("the console says %q, and a command %q", console, command)
		}
		server.Close()
	}
}
