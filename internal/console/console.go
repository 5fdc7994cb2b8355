// Package console serves a node's HTTP port.
package console

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// MaxConnections bounds the descriptors that the HTTP port takes.
	MaxConnections = 32
	timeout        = 10 * time.Second
	maxHeaderBytes = 16 << 10
)

// Server is a running HTTP port.
type Server struct {
	http    *http.Server
	serving sync.WaitGroup
}

// Serve owns the listener from now on. Health returns the fault that has stopped the node, if any.
func Serve(listener net.Listener, health func() error, logger *slog.Logger) *Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok") // a client that has left needs no answer
	})
	s := &Server{http: &http.Server{
		Handler: routes, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: timeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}}
	s.serving.Go(func() { _ = s.http.Serve(netutil.LimitListener(listener, MaxConnections)) }) // it ends with Close
	return s
}

// Close ends every connection.
func (s *Server) Close() error {
	err := s.http.Close()
	s.serving.Wait()
	return err
}
