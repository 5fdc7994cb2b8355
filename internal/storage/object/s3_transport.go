package object

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"time"
)

const (
	authoritiesVariable = "AWS_CA_BUNDLE"

	idleConnections = 128
	idleLife        = 15 * time.Second // S3 closes a connection that is idle for not much longer

	// S3 may take minutes to join an object's parts, and meanwhile sends only spaces.
	joinPatience = 40
)

// newTransport speaks HTTP/1.1 only, so that parallel requests have connections of their own.
func newTransport(stall time.Duration) (http.RoundTripper, error) {
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := os.Getenv(authoritiesVariable); file != "" {
		pem, _ := os.ReadFile(file)
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, refusef("%s names no file of PEM certificates that can be read; correct or unset it",
				authoritiesVariable)
		}
	}
	return watched{stall: stall, next: &http.Transport{
		Proxy:       proxyFor,
		DialContext: (&net.Dialer{Timeout: stall}).DialContext, TLSClientConfig: secure, TLSHandshakeTimeout: stall,
		MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleLife, DisableCompression: true,
	}}, nil
}

// proxyFor keeps the services that give a machine its credentials away from any proxy.
func proxyFor(request *http.Request) (*url.URL, error) {
	if address, err := netip.ParseAddr(request.URL.Hostname()); err == nil && address.IsLinkLocalUnicast() {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}

// watched ends each request that stalls, from its dial to the last byte of the reply.
type watched struct {
	next  http.RoundTripper
	stall time.Duration
}

func (w watched) RoundTrip(request *http.Request) (*http.Response, error) {
	patience := w.stall
	if request.Method == http.MethodPost && request.URL.Query().Has("uploadId") {
		patience *= joinPatience
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	stalled := func() { cancel(fmt.Errorf("the connection has stalled for %v", patience)) }
	sending := startWatch(patience, stalled)
	defer sending.pause(0)
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{request.Body, sending}
	}
	reply, err := w.next.RoundTrip(request)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	receiving := startWatch(patience, stalled)
	receiving.pause(0)
	reply.Body = receivedBody{reply.Body, receiving, cancel}
	return reply, nil
}

// watch is a clock that runs while we wait for the other side. Each progressBytes wind it up again.
type watch struct {
	mu       sync.Mutex
	timer    *time.Timer
	patience time.Duration
	left     time.Duration
	since    time.Time // zero while paused
	moved    int
}

func startWatch(patience time.Duration, stalled func()) *watch {
	return &watch{timer: time.AfterFunc(patience, stalled), patience: patience, left: patience, since: time.Now()}
}

// pause stops the clock and counts bytes that have moved.
func (w *watch) pause(moved int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauseLocked(moved)
}

// pauseLocked reports whether the clock was running.
func (w *watch) pauseLocked(moved int) bool {
	if w.since.IsZero() {
		return false
	}
	w.timer.Stop()
	w.left, w.since, w.moved = w.left-time.Since(w.since), time.Time{}, w.moved+moved
	if w.moved >= progressBytes {
		w.left, w.moved = w.patience, 0
	}
	return true
}

func (w *watch) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resumeLocked()
}

func (w *watch) resumeLocked() {
	w.since = time.Now()
	w.timer.Reset(w.left)
}

// advance counts bytes that have moved, unless the clock has been stopped.
func (w *watch) advance(moved int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pauseLocked(moved) {
		w.resumeLocked()
	}
}

// sentBody is read as fast as the server takes it.
type sentBody struct {
	io.ReadCloser
	watch *watch
}

func (b sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.watch.advance(n)
	return n, err
}

// receivedBody does not count the time between reads, which is the caller's.
type receivedBody struct {
	body   io.ReadCloser
	watch  *watch
	cancel context.CancelCauseFunc
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.watch.resume()
	n, err := b.body.Read(p)
	b.watch.pause(n)
	if errors.Is(err, io.ErrUnexpectedEOF) { // which to our callers means an object that is too short
		err = errors.New("the connection closed in the middle of the reply")
	}
	return n, err
}

func (b receivedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// maxPageBytes is far above a thousand of the longest keys, escaped.
const maxPageBytes = 16 << 20

// checkedListings fails a page that does not say whether more follow. S3 may send an error with status 200, and the
// library takes any XML for a last page.
type checkedListings struct{ next http.RoundTripper }

func (c checkedListings) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := c.next.RoundTrip(request)
	if err != nil || reply.StatusCode != http.StatusOK || !request.URL.Query().Has("list-type") {
		return reply, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxPageBytes))
	if err != nil {
		return nil, err
	}
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		IsTruncated           *bool
		NextContinuationToken string
	}
	if xml.Unmarshal(body, &page) != nil || page.IsTruncated == nil {
		return nil, errors.New("the reply is not a whole page of a listing")
	}
	next := page.NextContinuationToken
	if *page.IsTruncated && (next == "" || next == request.URL.Query().Get("continuation-token")) {
		return nil, errors.New("the listing is cut short, and does not say where it goes on")
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}
