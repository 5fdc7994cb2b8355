// Package console serves a node's HTTP port.
package console

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// MaxConnections bounds the descriptors that the HTTP port takes.
	MaxConnections = 32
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
	// Metrics and Profiles may be nil.
	Metrics, Profiles http.Handler
}

// Server is a running HTTP port. It answers from before the node has opened its data until after it has closed them.
type Server struct {
	http    *http.Server
	serving sync.WaitGroup
	pages   atomic.Pointer[http.Handler]
}

// Serve owns the listener from now on.
func Serve(listener net.Listener, options Options) *Server {
	s := &Server{}
	routes := http.NewServeMux()
	for path, handler := range map[string]http.Handler{
		"/healthz":      probe(func(context.Context) error { return options.Health() }),
		"/readyz":       probe(options.Readiness),
		"/metrics":      options.Metrics,
		"/debug/pprof/": options.Profiles,
	} {
		if handler == nil {
			handler = http.NotFoundHandler()
		}
		routes.Handle("GET "+path, handler)
	}
	routes.HandleFunc("/", s.servePage)
	s.http = &http.Server{
		Handler: routes, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: timeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug),
	}
	s.serving.Go(func() { _ = s.http.Serve(netutil.LimitListener(listener, MaxConnections)) }) // it ends with Close
	return s
}

// probe answers "ok", or the obstacle with status 503.
func probe(obstacle func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := obstacle(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok") // a client that has left needs no answer
	}
}

// Mount gives pages every path that is not the port's own. Until then, and after Mount(nil), those are not found.
func (s *Server) Mount(pages http.Handler) { s.pages.Store(&pages) }

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	if pages := s.pages.Load(); pages != nil && *pages != nil {
		(*pages).ServeHTTP(w, r)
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
