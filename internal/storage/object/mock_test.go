package object_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

// No error may show one of these.
const accessKey, secretKey, sessionToken = "hunter2access", "hunter2secret", "hunter2token"

// TestMain leaves the tests static credentials, and no way to those of the machine.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_SESSION_TOKEN": sessionToken,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		os.Setenv(name, value)
	}
	minio.DefaultRetryUnit = time.Microsecond // it pauses after its only attempt too
	m.Run()
}

func wantRefusal(t *testing.T, err error, part string) {
	t.Helper()
	objecttest.WantError(t, err, object.ErrRefused)
	wantText(t, err, part)
}

// wantPassing wants an error that says nothing about the object, or about the next call.
func wantPassing(t *testing.T, err error, part string) {
	t.Helper()
	for _, answer := range []error{object.ErrRefused, object.ErrNotFound, object.ErrExists, io.ErrUnexpectedEOF} {
		if errors.Is(err, answer) {
			t.Errorf("%v counts as %q", err, answer)
		}
	}
	wantText(t, err, part)
}

func wantText(t *testing.T, err error, part string) {
	t.Helper()
	text := fmt.Sprint(err)
	if !strings.Contains(text, part) || strings.Contains(text, "hunter2") || strings.Contains(text, "\n") {
		t.Errorf("got the error %s, want one line with %q and no secret", text, part)
	}
}

// mock is the bucket "logs" of an S3 server, with S3's limits.
type mock struct {
	*httptest.Server
	requests, connections atomic.Int64

	mu       sync.Mutex
	objects  map[string][]byte
	parts    map[string][]byte // of the one upload
	pageKeys int
	script   []http.HandlerFunc // for the next requests; nil serves one as usual
}

func newMock(t *testing.T, start func(*httptest.Server)) *mock {
	m := &mock{objects: map[string][]byte{}, pageKeys: 1000}
	m.Server = httptest.NewUnstartedServer(m)
	m.Config.ErrorLog = log.New(io.Discard, "", 0)
	m.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			m.connections.Add(1)
		}
	}
	start(m.Server)
	t.Cleanup(func() {
		m.CloseClientConnections()
		m.Close()
	})
	return m
}

func startMock(t *testing.T) (*mock, object.Store) {
	m := newMock(t, (*httptest.Server).Start)
	return m, m.open("us-east-1", time.Minute)
}

func (m *mock) open(region string, stall time.Duration) object.Store {
	return testutil.Get(object.OpenImpatient(config.Remote{URL: "s3://logs/p", Endpoint: m.URL, Region: region}, stall))
}

// play has the handlers answer the next requests, and starts the count of requests again.
func (m *mock) play(script ...http.HandlerFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.script = script
	m.requests.Store(0)
}

func (m *mock) always(handler http.HandlerFunc) {
	m.play(slices.Repeat([]http.HandlerFunc{handler}, 100)...)
}

func (m *mock) fill(count int) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf("%05d", i)
		m.objects["p/"+keys[i]] = []byte("0123456789")
	}
	return keys
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
	var scripted http.HandlerFunc
	m.mu.Lock()
	if len(m.script) > 0 {
		scripted, m.script = m.script[0], m.script[1:]
	}
	m.mu.Unlock()
	if scripted == nil {
		scripted = m.serve
	}
	scripted(w, r)
}

// fail answers with an error whose message repeats the request's secrets.
func fail(status int, code string, more ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		echo := r.Header.Get("X-Amz-Security-Token") + "\n" + r.Header.Get("Authorization")
		answer(status, fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message>%s</Error>",
			code, echo, strings.Join(more, "")))(w, r)
	}
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func (m *mock) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	sum, query := md5.Sum(body), r.URL.Query()
	summed := r.Header.Get("Content-Md5") == base64.StdEncoding.EncodeToString(sum[:])
	key := strings.TrimPrefix(r.URL.Path, "/logs/")
	m.mu.Lock()
	defer m.mu.Unlock()
	data, exists := m.objects[key]
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sum))
	switch {
	case (r.Method == http.MethodPut || query.Has("delete")) && !summed:
		fail(400, "BadDigest")(w, r)
	case query.Has("location"):
		fmt.Fprint(w, "<LocationConstraint>eu-north-1</LocationConstraint>")
	case query.Has("list-type"):
		m.list(w, query)
	case query.Has("delete"):
		m.delete(w, r, body)
	case query.Has("uploads") || query.Has("uploadId"):
		m.upload(w, r, key, body)
	case r.Method == http.MethodPut && exists && r.Header.Get("If-None-Match") == "*":
		fail(412, "PreconditionFailed")(w, r)
	case r.Method == http.MethodPut:
		m.objects[key] = body
	case !exists:
		fail(404, "NoSuchKey")(w, r)
	default:
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(data))
	}
}

func (m *mock) list(w io.Writer, query url.Values) {
	after := max(query.Get("start-after"), query.Get("continuation-token"))
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(m.objects)), func(key string) bool {
		return key <= after || !strings.HasPrefix(key, query.Get("prefix"))
	})
	fmt.Fprintf(w, "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>%t</IsTruncated>",
		len(keys) > m.pageKeys)
	if len(keys) > m.pageKeys {
		keys = keys[:m.pageKeys]
		fmt.Fprintf(w, "<NextContinuationToken>%s</NextContinuationToken>", keys[len(keys)-1])
	}
	for _, key := range keys {
		fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size><LastModified>%s</LastModified></Contents>",
			url.QueryEscape(key), len(m.objects[key]), time.Now().Format(time.RFC3339))
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

// delete refuses the keys whose objects read "locked".
func (m *mock) delete(w http.ResponseWriter, r *http.Request, body []byte) {
	var request struct {
		Keys []string `xml:"Object>Key"`
	}
	if xml.Unmarshal(body, &request) != nil || len(request.Keys) > 1000 {
		fail(400, "MalformedXML")(w, r)
		return
	}
	fmt.Fprint(w, "<DeleteResult>")
	for _, key := range request.Keys {
		if string(m.objects[key]) == "locked" {
			fmt.Fprintf(w, "<Error><Key>%s</Key><Code>AccessDenied</Code></Error>", key)
			continue
		}
		delete(m.objects, key)
		fmt.Fprintf(w, "<Deleted><Key>%s</Key></Deleted>", html.EscapeString(key))
	}
	fmt.Fprint(w, "</DeleteResult>")
}

func (m *mock) upload(w io.Writer, r *http.Request, key string, body []byte) {
	switch {
	case r.URL.Query().Has("uploads"):
		m.parts = map[string][]byte{}
		fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
	case r.Method == http.MethodPut:
		m.parts[r.URL.Query().Get("partNumber")] = body
	case r.Method == http.MethodDelete:
		m.parts = nil
	default:
		var request struct {
			Numbers []string `xml:"Part>PartNumber"`
		}
		_ = xml.Unmarshal(body, &request)
		m.objects[key] = nil
		for _, number := range request.Numbers {
			m.objects[key] = append(m.objects[key], m.parts[number]...)
		}
		m.parts = nil
		fmt.Fprint(w, "<CompleteMultipartUploadResult><Bucket>logs</Bucket></CompleteMultipartUploadResult>")
	}
}
