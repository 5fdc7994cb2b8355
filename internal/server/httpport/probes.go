package httpport

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// maxChecks is how many checks of readiness run at once, as long as one of them has lately finished.
	maxChecks = 8
	freshFor  = time.Second
)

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

// sharedCheck keeps a check that waits for other nodes from taking every connection.
// Beyond maxChecks, a probe gets the verdict that another has just had.
type sharedCheck struct {
	check   func(context.Context) error
	running atomic.Int32
	last    atomic.Pointer[verdict]
}

type verdict struct {
	obstacle error
	at       time.Time
}

func (s *sharedCheck) ask(ctx context.Context) error {
	last := s.last.Load()
	if s.running.Load() >= maxChecks && last != nil && time.Since(last.at) < freshFor {
		return last.obstacle
	}
	s.running.Add(1)
	defer s.running.Add(-1)
	obstacle := s.check(context.WithoutCancel(ctx)) // a client that leaves must not spoil the verdict for others
	s.last.Store(&verdict{obstacle, time.Now()})
	return obstacle
}
