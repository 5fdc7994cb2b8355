// Package bucket tests the S3 store, and tiered brokers, against a real server.
package bucket

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

var full = flag.Bool("full", false, "also restart the server, store an object above 5 GiB, and try every look-up")

func TestSeaweedFS(t *testing.T) {
	dir := t.TempDir()
	build := sync.OnceValues(func() (string, error) { return broker.BuildPartita(t.Context(), dir) })
	go build() //nolint:errcheck // the server's start is idle time, and the second call gets the result
	server, err := broker.StartS3(t.Context(), t.TempDir())
	binary, buildErr := build()
	testutil.Must(t, err)
	defer server.Close()
	testutil.Must(t, buildErr)
	harness.SetVariables(t, broker.S3Environment()...)
	open := func(url string) object.Store {
		return testutil.Get(object.Open(config.Remote{URL: url, Endpoint: server.Endpoint}))
	}
	const bucket = "s3://" + broker.S3Bucket

	t.Run("conforms", func(t *testing.T) { objecttest.Conform(t, open(bucket+"/conform"), 1010) })
	t.Run("refusals", func(t *testing.T) {
		wantRefusal(t, open("s3://missing"), "has no bucket missing")
		harness.SetVariables(t, "AWS_SECRET_ACCESS_KEY=hunter2")
		wantRefusal(t, open(bucket), "rejects the secret key")
		harness.SetVariables(t, "AWS_ACCESS_KEY_ID=hunter2")
		wantRefusal(t, open(bucket), "does not know the access key")
	})
	t.Run("checksum", func(t *testing.T) { changedBodyIsNotStored(t, open(bucket+"/checksum")) })
	t.Run("tiered", site{server, binary}.testTiered)
	t.Run("freeze", func(t *testing.T) {
		outlasts(t, open(bucket+"/freeze"), server.Pause, server.Resume)
	})
	if !*full {
		return
	}
	t.Run("restart", func(t *testing.T) {
		kill := func() error { server.Kill(); return nil }
		outlasts(t, open(bucket+"/restart"), kill, func() error { return server.Start(t.Context()) })
	})
	t.Run("parts", func(t *testing.T) { goesInParts(t, open(bucket+"/parts")) })
}

func wantRefusal(t *testing.T, store object.Store, part string) {
	t.Helper()
	_, readErr := objecttest.Read(t.Context(), store, "a", 0, -1)
	_, listErr := objecttest.List(t.Context(), store, "")
	for _, err := range []error{readErr, listErr, store.PutIfAbsent(t.Context(), "a", []byte("a"))} {
		objecttest.WantError(t, err, object.ErrRefused)
		if text := fmt.Sprint(err); !strings.Contains(text, part) || strings.Contains(text, "hunter2") {
			t.Errorf("got the error %s, want %q and no secret", text, part)
		}
	}
}

// changing has other bytes at each read, like a body that is damaged on its way.
type changing struct{ reads byte }

func (c *changing) ReadAt(p []byte, _ int64) (int, error) {
	c.reads++
	p[0] = c.reads
	return len(p), nil
}

func changedBodyIsNotStored(t *testing.T, store object.Store) {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond) // which spares the retries
	defer cancel()
	if store.Put(ctx, "a", new(changing), 1) == nil {
		t.Error("the server took a body that does not match its checksum")
	}
	_, err := objecttest.Read(t.Context(), store, "a", 0, -1)
	objecttest.WantError(t, err, object.ErrNotFound)
}

// outlasts wants an outage to be neither a refusal nor a missing object, and to lose nothing.
func outlasts(t *testing.T, store object.Store, begin, end func() error) {
	data := objecttest.Noise(5 << 20)
	testutil.Must(t, objecttest.Put(t.Context(), store, "a", data))
	testutil.Must(t, begin())
	testutil.Eventually(t, func() error { // a signal takes a moment
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := objecttest.Read(ctx, store, "a", 0, 1)
		if err == nil {
			return fmt.Errorf("%s still answers", store)
		}
		objecttest.WantError(t, err, context.DeadlineExceeded)
		return nil
	})
	testutil.Must(t, end())
	testutil.DeepEqual(t, testutil.Get(objecttest.Read(t.Context(), store, "a", 0, -1)), data)
}

// numbered is a body whose every byte is the number of its mebibyte.
type numbered struct{}

func (numbered) ReadAt(p []byte, position int64) (int, error) {
	for i := range p {
		p[i] = byte((position + int64(i)) >> 20 % 251)
	}
	return len(p), nil
}

func goesInParts(t *testing.T, store object.Store) {
	const size = 5<<30 + 1
	testutil.Must(t, store.Put(t.Context(), "a", numbered{}, size))
	for from := int64(256<<20 - 1); from < size; from += 256 << 20 {
		want := make([]byte, 2)
		testutil.Get(numbered{}.ReadAt(want, from))
		testutil.DeepEqual(t, testutil.Get(objecttest.Read(t.Context(), store, "a", from, 2)), want)
	}
}
