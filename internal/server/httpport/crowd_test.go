package httpport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener in memory, with a backlog, that knows how many connections the server has open.
type pipes struct {
	backlog chan net.Conn
	closed  chan struct{}
	once    sync.Once
	open    atomic.Int32
	t       *testing.T
}

type counted struct {
	net.Conn
	uncount func()
}

func (c counted) Close() error {
	c.uncount()
	return c.Conn.Close()
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.backlog:
		if open := p.open.Add(1); open > MaxConnections {
			p.t.Errorf("%d connections are open", open)
		}
		return counted{conn, sync.OnceFunc(func() { p.open.Add(-1) })}, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

// visit runs one connection, which ends with ctx at the latest.
func (p *pipes) visit(ctx context.Context, use func(net.Conn)) {
	near, far := net.Pipe()
	defer near.Close()
	defer context.AfterFunc(ctx, func() { near.Close() })()
	p.backlog <- far
	use(near)
}

func send(conn net.Conn, text string) bool {
	_, err := io.WriteString(conn, text)
	return err == nil
}

// get returns the reply's status, or 0 if there is none.
func get(conn net.Conn, path string) int {
	if !send(conn, "GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n") {
		return 0
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	if _, err := io.Copy(io.Discard, reply.Body); err != nil {
		return 0
	}
	return reply.StatusCode
}

func awaitHangUp(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func repeating(path string, pause time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		for get(conn, path) != 0 {
			time.Sleep(pause)
		}
	}
}

func sendingOnly(text string) func(net.Conn) {
	return func(conn net.Conn) {
		send(conn, text)
		awaitHangUp(conn)
	}
}

func neverReading(path string) func(net.Conn) {
	return func(conn net.Conn) {
		for send(conn, "GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n") {
		}
	}
}

// Each client of a crowd connects again as soon as it is dropped. The probes must still have
// their answers within Kubernetes' default of a second, beside the time that a check takes.
func TestNoCrowdStarvesTheProbes(t *testing.T) {
	const crowd, checkTakes = 3 * MaxConnections, 800 * time.Millisecond
	for name, client := range map[string]func(net.Conn){
		"scrapers that keep alive":    repeating("/metrics", 5*time.Second),
		"scrapers that never pause":   repeating("/metrics", 20*time.Millisecond),
		"probes that never pause":     repeating("/healthz", 20*time.Millisecond),
		"slow checks of readiness":    repeating("/readyz", 100*time.Millisecond),
		"profiles that take a while":  repeating("/debug/pprof/profile", 100*time.Millisecond),
		"silent connections":          awaitHangUp,
		"half a request":              sendingOnly("GET /metrics HTTP/1.1\r\n"),
		"a probe with a missing body": sendingOnly("GET /healthz HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n"),
		"a post with a missing body":  sendingOnly("POST /login HTTP/1.1\r\nHost: a\r\nContent-Length: 999999\r\n\r\n"),
		"unread pages":                neverReading("/metrics"),
		"unread probes":               neverReading("/healthz"),
		"a byte at a time": func(conn net.Conn) {
			for ok := send(conn, "GET /"); ok; ok = send(conn, "a") {
				time.Sleep(10 * time.Millisecond)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				listener := &pipes{backlog: make(chan net.Conn, 100*crowd), closed: make(chan struct{}), t: t}
				server := Serve(listener, Options{
					Logger: slog.New(slog.DiscardHandler),
					Health: func() error { return nil },
					Readiness: func(context.Context) error {
						time.Sleep(checkTakes)
						return nil
					},
					Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
						_, _ = w.Write(make([]byte, 8<<10))
					}),
					Profiles: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
				})
				ctx, disperse := context.WithCancel(t.Context())
				var clients sync.WaitGroup
				for range crowd {
					clients.Go(func() {
						for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
							listener.visit(ctx, client)
						}
					})
				}
				time.Sleep(100 * time.Millisecond)
				for _, probe := range []struct {
					path    string
					allowed time.Duration
				}{{"/healthz", time.Second}, {"/readyz", time.Second + checkTakes}, {"/healthz", time.Second}} {
					probing, cancel := context.WithTimeout(ctx, probe.allowed)
					listener.visit(probing, func(conn net.Conn) {
						if status := get(conn, probe.path); status != http.StatusOK {
							t.Errorf("within %v %s gave status %d", probe.allowed, probe.path, status)
						}
					})
					cancel()
				}
				disperse()
				clients.Wait()
				if err := server.Close(); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Second) // for the checks that are under way
			})
		})
	}
}

func TestASharedVerdictIsNeverOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errLate := errors.New("no longer ready")
		shared := &sharedCheck{check: func(context.Context) error { return nil }}
		if err := shared.ask(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(freshFor)
		shared.check = func(context.Context) error {
			time.Sleep(time.Millisecond)
			return errLate
		}
		var probes sync.WaitGroup
		for range 2 * maxChecks {
			probes.Go(func() {
				if err := shared.ask(t.Context()); !errors.Is(err, errLate) {
					t.Errorf("a probe got %v", err)
				}
			})
		}
		probes.Wait()
	})
}
