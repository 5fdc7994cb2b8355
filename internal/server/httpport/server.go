// Package httpport serves a node's HTTP port.
package httpport

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxConnections bounds the descriptors that the HTTP port takes.
	MaxConnections = 64
	// maxRequests is how many requests other than probes are handled at once. That leaves connections for probes.
	maxRequests    = 24
	timeout        = 10 * time.Second
	maxHeaderBytes = 16 << 10
)

// Options configure a Server.
type Options struct {
	Logger *slog.Logger
	// Health returns the fault that has stopped the node, if any.
	Health func() error
	// Readiness returns why a rollout must not go on to the next node, if it must not.
	Readiness func(context.Context) error
	// Each of these may be nil. Pages has every path that is not the port's own, until Mount.
	Metrics, Profiles, Pages http.Handler
}

// Server is a running HTTP port. It answers from before the node has opened its data until after it has closed them.
type Server struct {
	http     *http.Server
	serving  sync.WaitGroup
	pages    atomic.Pointer[http.Handler]
	requests chan struct{} // holds a token for each under way
}

// Serve owns the listener from now on.
func Serve(listener net.Listener, options Options) *Server {
	s := &Server{requests: make(chan struct{}, maxRequests)}
	s.Mount(options.Pages)
	limiter, routes := newLimitListener(listener, MaxConnections), http.NewServeMux()
	readiness := &sharedCheck{check: options.Readiness}
	routes.Handle("GET /healthz", probe(func(context.Context) error { return options.Health() }))
	routes.Handle("GET /readyz", probe(readiness.ask))
	routes.Handle("GET /metrics", s.limited(options.Metrics))
	routes.Handle("GET /debug/pprof/", s.limited(options.Profiles))
	routes.Handle("/", s.limited(http.HandlerFunc(s.servePage)))
	s.http = &http.Server{
		Handler: keepingPlaces(limiter, routes),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: timeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug),
	}
	s.serving.Go(func() { _ = s.http.Serve(limiter) }) // it ends with Close
	return s
}

type connKey struct{}

// keepingPlaces tells the listener which connections it must not dismiss.
func keepingPlaces(limiter *limitListener, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if limiter.crowded() {
			w.Header().Set("Connection", "close")
		}
		r.Context().Value(connKey{}).(*limitedConn).handle(func() { next.ServeHTTP(w, r) })
	}
}

// limited refuses a request beyond maxRequests, since one that waited would hold its connection.
// A nil handler finds nothing.
func (s *Server) limited(next http.Handler) http.Handler {
	if next == nil {
		return http.NotFoundHandler()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.requests <- struct{}{}:
			defer func() { <-s.requests }()
			next.ServeHTTP(w, r)
		default:
			http.Error(w, "this node's HTTP port is busy; try again in a moment", http.StatusServiceUnavailable)
		}
	})
}

// Mount replaces Options.Pages.
func (s *Server) Mount(pages http.Handler) { s.pages.Store(&pages) }

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	if pages := *s.pages.Load(); pages != nil {
		pages.ServeHTTP(w, r)
		return
	}
	http.NotFound(w, r)
}

// Close ends every connection.
func (s *Server) Close() error {
	err := s.http.Close()
	s.serving.Wait()
	return err
}
