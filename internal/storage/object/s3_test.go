package object_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

func TestS3Conforms(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	m.pageKeys = 7
	testutil.Equal(t, store.String(), "s3://logs/p")
	testutil.Equal(t, m.requests.Load(), 0)
	objecttest.Conform(t, store, 40)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	for _, c := range []struct {
		reply http.HandlerFunc
		want  string
	}{
		{fail(404, "NoSuchBucket"), "has no bucket logs; create it"},
		{fail(403, "InvalidAccessKeyId"), "does not know the access key from the environment"},
		{fail(403, "SignatureDoesNotMatch"), "rejects the secret key"},
		{fail(400, "ExpiredToken"), "rejects the session token"},
		{fail(403, "RequestTimeTooSkewed"), "set the clock"},
		{fail(403, "AccessDenied"), "allow them s3:"},
		{answer(403, ""), "allow them s3:"},
		{fail(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>"), "is in the region eu-west-1"},
		{fail(301, "PermanentRedirect"), "set remote.storage.region"},
		{fail(403, "InvalidObjectState"), "lifecycle rule"},
		{fail(400, "InvalidRequest"), "InvalidRequest: (hidden)"},
		{fail(501, "NotImplemented"), "NotImplemented"},
		{answer(404, "<html>"+secretKey+"</html>"), "does not answer as an S3 server does (status 404)"},
	} {
		m.always(c.reply)
		errs := everyCall(t, store)
		for _, err := range errs {
			wantRefusal(t, err, c.want)
		}
		testutil.Equal(t, m.requests.Load(), 2*int64(len(errs)))
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestRetriesAreBounded(t *testing.T) {
	t.Parallel()
	for _, reply := range []http.HandlerFunc{
		fail(503, "SlowDown"), fail(500, "InternalError"), fail(400, "RequestTimeout"), fail(400, "BadDigest"),
		fail(409, "ConditionalRequestConflict"), fail(307, "TemporaryRedirect"), answer(429, ""),
		answer(502, secretKey), hangUp,
	} {
		m, store := startMock(t)
		m.always(reply)
		errs := everyCall(t, store)
		for _, err := range errs {
			wantPassing(t, err, m.URL)
		}
		testutil.Equal(t, m.requests.Load(), 4*int64(len(errs)))

		m.play(reply, reply, reply)
		testutil.Must(t, store.PutIfAbsent(t.Context(), "a", []byte("whole")))
		m.play(reply, reply, reply)
		testutil.Equal(t, string(testutil.Get(objecttest.Read(t.Context(), store, "a", 1, 3))), "hol")
	}
}

func TestWebServerIsNoBucket(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	m.always(answer(200, "<html><body>Welcome</body></html>"))
	for i, err := range everyCall(t, store) {
		if err == nil {
			t.Errorf("call %d took a web page for an answer", i)
		}
	}
}

func TestWinnerOutlastsALostReply(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	loseReply := func(w http.ResponseWriter, r *http.Request) {
		m.serve(httptest.NewRecorder(), r)
		hangUp(w, r)
	}
	m.play(loseReply)
	testutil.Must(t, store.PutIfAbsent(t.Context(), "a", []byte("mine")))
	m.play(loseReply)
	objecttest.WantError(t, store.PutIfAbsent(t.Context(), "a", []byte("min")), object.ErrExists)
	m.play(loseReply, nil, fail(404, "NoSuchKey"))
	wantPassing(t, store.PutIfAbsent(t.Context(), "a", []byte("mine")), "cannot tell who wrote")
}

func TestListingIsWholeOrFails(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	m.pageKeys = 2
	m.objects["p/"], m.objects["p/folder/"], m.objects["pp"] = nil, nil, nil
	keys := m.fill(12)
	const truncated = "<ListBucketResult><IsTruncated>true</IsTruncated>"
	for _, bad := range []http.HandlerFunc{
		hangUp, fail(503, "SlowDown"), fail(200, "InternalError"), answer(200, ""), answer(200, truncated),
		answer(200, truncated+"</ListBucketResult>"), answer(200, "<ListBucketResult></ListBucketResult>"),
		func(w http.ResponseWriter, r *http.Request) { // a page that leads to itself
			token := r.URL.Query().Get("continuation-token")
			answer(200, truncated+"<NextContinuationToken>"+token+"</NextContinuationToken></ListBucketResult>")(w, r)
		},
	} {
		m.play(nil, bad, bad, bad, bad, bad, bad, bad, bad, bad, bad, bad, bad)
		got, err := objecttest.List(t.Context(), store, "")
		wantPassing(t, err, "list s3://logs/p/")
		testutil.DeepEqual(t, got, keys[:1])

		m.play(nil, bad, nil, bad, nil, bad, nil, bad, nil, bad, nil, bad)
		testutil.DeepEqual(t, testutil.Get(objecttest.List(t.Context(), store, "")), keys)
	}

	m.play(answer(200, "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>p/b</Key></Contents>"+
		"<Contents><Key>p/a</Key></Contents></ListBucketResult>"))
	_, err := objecttest.List(t.Context(), store, "")
	wantPassing(t, err, "out of order")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, err = range store.List(ctx, "") {
		cancel()
	}
	objecttest.WantError(t, err, context.Canceled)
}

func TestDeletionsAreConfirmedKeyByKey(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	keys := m.fill(1001)
	m.objects["p/"+keys[5]] = []byte("locked")
	wantRefusal(t, store.Delete(t.Context(), keys), "s3:DeleteObject")
	testutil.DeepEqual(t, testutil.Get(objecttest.List(t.Context(), store, "")), keys[5:6])

	keys = m.fill(6)
	m.play(answer(200, "<DeleteResult><Error><Key>p/00000</Key><Code>InternalError</Code></Error></DeleteResult>"))
	testutil.Must(t, store.Delete(t.Context(), keys))
	testutil.Equal(t, len(testutil.Get(objecttest.List(t.Context(), store, ""))), 0)

	m.always(answer(200, "<DeleteResult></DeleteResult>"))
	wantPassing(t, store.Delete(t.Context(), keys), "did not confirm")
}

// begin sends the headers and the first bytes of a longer object.
func begin(w http.ResponseWriter) {
	w.Header().Set("Content-Length", "1000000")
	w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	fmt.Fprint(w, "start")
	w.(http.Flusher).Flush()
}

func TestBodyIsRightOrFails(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	key := m.fill(1)[0]
	for _, length := range []int64{-1, 100} {
		m.play(func(w http.ResponseWriter, _ *http.Request) { begin(w) })
		_, err := objecttest.Read(t.Context(), store, key, 0, length)
		wantPassing(t, err, "closed in the middle")
	}
	m.always(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Range")
		m.serve(w, r)
	})
	_, err := objecttest.Read(t.Context(), store, key, 2, 3)
	wantPassing(t, err, "does not state the range")
	testutil.Equal(t, string(testutil.Get(objecttest.Read(t.Context(), store, key, 0, 3))), "012")
}

func TestEveryWaitEnds(t *testing.T) {
	t.Parallel()
	m := newMock(t, (*httptest.Server).Start)
	store := m.open("us-east-1", 20*time.Millisecond)
	// The limit also holds for finding the credentials, which a busy machine may miss.
	testutil.Eventually(t, func() error { return objecttest.Put(t.Context(), store, "a", nil) })

	m.always(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	for _, err := range append(everyCall(t, store), objecttest.Put(t.Context(), store, "a", make([]byte, 1<<20))) {
		wantPassing(t, err, "no answer from")
	}
	for _, pace := range []time.Duration{time.Hour, time.Millisecond} { // silence, and a trickle
		m.always(func(w http.ResponseWriter, r *http.Request) {
			for begin(w); ; w.(http.Flusher).Flush() {
				select {
				case <-time.After(pace):
					fmt.Fprint(w, "x")
				case <-r.Context().Done():
					return
				}
			}
		})
		_, err := objecttest.Read(t.Context(), store, "a", 0, -1)
		wantPassing(t, err, "stalled")
	}
}

func TestLargeObjectGoesInParts(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	data := objecttest.Noise(1<<20 + 1)
	m.play(nil, nil, fail(503, "SlowDown"), nil, nil, fail(200, "InternalError"))
	testutil.Must(t, objecttest.Put(t.Context(), store, "a", data))
	testutil.Equal(t, m.requests.Load(), 7)
	testutil.DeepEqual(t, testutil.Get(objecttest.Read(t.Context(), store, "a", 0, -1)), data)

	denied := fail(403, "AccessDenied")
	m.play(nil, nil, denied, denied)
	wantRefusal(t, objecttest.Put(t.Context(), store, "b", data), "s3:PutObject")
	m.mu.Lock()
	defer m.mu.Unlock()
	testutil.Equal(t, len(m.parts), 0)
}

func TestRegionIsLearned(t *testing.T) {
	t.Parallel()
	m := newMock(t, (*httptest.Server).Start)
	inRegion := func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			m.serve(w, r)
		} else {
			fail(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>")(w, r)
		}
	}
	for _, location := range []http.HandlerFunc{nil, fail(403, "AccessDenied")} {
		m.play(location, inRegion, inRegion, inRegion)
		testutil.Must(t, objecttest.Put(t.Context(), m.open("", time.Minute), "a", nil))
	}
}

func TestConnectionsAreKept(t *testing.T) {
	t.Parallel()
	m, store := startMock(t)
	key := m.fill(1)[0]
	const parallel = 64
	for range 2 {
		var arrived, readers sync.WaitGroup
		arrived.Add(parallel)
		m.always(func(w http.ResponseWriter, r *http.Request) {
			arrived.Done()
			arrived.Wait()
			m.serve(w, r)
		})
		for range parallel {
			readers.Go(func() {
				body := testutil.Get(store.Get(t.Context(), key, 2, 4))
				defer body.Close()
				testutil.Get(io.ReadFull(body, make([]byte, 4)))
			})
		}
		readers.Wait()
	}
	testutil.Equal(t, m.connections.Load(), parallel)
}

func TestTLS(t *testing.T) {
	m := newMock(t, (*httptest.Server).StartTLS)
	wantRefusal(t, objecttest.Put(t.Context(), m.open("", time.Minute), "a", nil), "AWS_CA_BUNDLE")

	file := filepath.Join(t.TempDir(), "ca.pem")
	t.Setenv("AWS_CA_BUNDLE", file)
	_, err := object.Open(config.Remote{URL: "s3://logs", Endpoint: m.URL})
	wantRefusal(t, err, "no file of PEM certificates")

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.Certificate().Raw})
	testutil.Must(t, os.WriteFile(file, certificate, 0o600))
	testutil.Must(t, objecttest.Put(t.Context(), m.open("", time.Minute), "a", []byte("a")))

	plain, _ := startMock(t)
	store := testutil.Get(object.Open(config.Remote{URL: "s3://logs", Endpoint: "https" + plain.URL[len("http"):]}))
	wantRefusal(t, objecttest.Put(t.Context(), store, "a", nil), "does not speak TLS")
}

func TestReplacedCredentialsAreRead(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	m, store := startMock(t)
	wantRefusal(t, objecttest.Put(t.Context(), store, "a", nil), "there are no credentials")
	testutil.Equal(t, m.requests.Load(), 0)

	for _, id := range []string{"first", "second"} {
		profile := "[default]\naws_access_key_id=" + id + "\naws_secret_access_key=" + secretKey
		testutil.Must(t, os.WriteFile(file, []byte(profile), 0o600))
		m.always(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Authorization"), "Credential="+id+"/") {
				m.serve(w, r)
			} else {
				fail(403, "InvalidAccessKeyId")(w, r)
			}
		})
		testutil.Must(t, objecttest.Put(t.Context(), store, "a", nil))
	}
}
