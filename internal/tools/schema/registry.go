package schema

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxCachedSchemas  = 1000
	maxCachedBytes    = 16 << 20 // of sources
	maxCachedFailures = 10_000
	failureMemory     = time.Minute

	// After an outage nothing is asked for minPause, or for pauseFactor times as long as it took to find.
	// A registry that hangs thus takes a small share of a reader's time.
	minPause    = 5 * time.Second
	pauseFactor = 10
	// A failure that takes this long counts as an outage.
	slowFailure = 2 * time.Second

	// Binary values can look like any number of ids. After so many failures, one more is risked each second.
	// Doubtful ids have a smaller allowance of their own, so that they never keep a real one waiting.
	likelyFailures   = 100
	doubtfulFailures = 20
)

var errTooManyFailures = errors.New("the schema registry has failed to give many schemas, so it is asked for " +
	"only one more each second; check that it is the producer's registry")

// Registry decodes with the schemas of one registry, which it remembers. It is safe for concurrent use.
type Registry struct {
	turn       chan struct{} // its holder alone uses client and allowances, and waits without a lock
	client     *client
	allowances map[bool]*rate.Limiter // by whether the id is doubtful

	mu          sync.RWMutex
	schemas     map[int32]loaded // an id's schema never changes
	schemaBytes int
	failures    map[int32]failure
	outage      failure
}

type failure struct {
	loaded
	until time.Time
}

func (f failure) holds() bool { return f.err != nil && time.Now().Before(f.until) }

func newRegistry(options Options, transport http.RoundTripper) (*Registry, error) {
	servers, err := options.servers()
	if err != nil {
		return nil, err
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Registry{
		turn:   make(chan struct{}, 1),
		client: &client{http: &http.Client{Transport: transport, CheckRedirect: stay}, servers: servers},
		allowances: map[bool]*rate.Limiter{
			false: rate.NewLimiter(1, likelyFailures), true: rate.NewLimiter(1, doubtfulFailures),
		},
		schemas: map[int32]loaded{}, failures: map[int32]failure{},
	}, nil
}

// Close ends idle connections. A nil Registry has none.
func (r *Registry) Close() {
	if r != nil {
		r.client.http.CloseIdleConnections()
	}
}

func (r *Registry) lookUp(ctx context.Context, id int32, doubtful bool) loaded {
	if found, ok := r.recall(id); ok {
		return found
	}
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return loaded{err: errStopped}
	}
	if found, ok := r.recall(id); ok {
		<-r.turn
		return found
	}
	if r.allowances[doubtful].Tokens() < 1 {
		<-r.turn
		return loaded{err: errTooManyFailures}
	}
	// The request outlives a caller who gives up. Else callers with little time would never learn of an outage.
	done := make(chan loaded, 1)
	go func() {
		defer func() { <-r.turn }()
		done <- r.fetch(context.WithoutCancel(ctx), id, doubtful)
	}()
	select {
	case found := <-done:
		return found
	case <-ctx.Done():
		return loaded{err: errStopped}
	}
}

var errStopped = errors.New("stopped waiting for the schema registry")

func (r *Registry) recall(id int32) (loaded, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if found, ok := r.schemas[id]; ok {
		return found, true
	}
	if failed := r.failures[id]; failed.holds() {
		return failed.loaded, true
	}
	return r.outage.loaded, r.outage.holds()
}

func (r *Registry) fetch(ctx context.Context, id int32, doubtful bool) loaded {
	start := time.Now()
	found := load(ctx, r.client, id)
	now := time.Now()
	pauseEnd := now.Add(max(minPause, pauseFactor*now.Sub(start)))

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case found.err == nil:
		r.keep(id, found)
	case errors.As(found.err, &outage{}):
		r.outage = failure{loaded{err: found.err}, pauseEnd}
	default:
		if now.Sub(start) >= slowFailure {
			r.outage = failure{loaded{err: errSlow}, pauseEnd}
		}
		r.allowances[doubtful].Allow()
		if len(r.failures) >= maxCachedFailures {
			clear(r.failures)
		}
		r.failures[id] = failure{found, now.Add(failureMemory)}
	}
	return found
}

var errSlow = errors.New("the schema registry was slow to fail, so it is left alone for a while; see its log")

// keep makes room by dropping schemas at random, which no order of records can make a miss every time.
func (r *Registry) keep(id int32, found loaded) {
	for other, kept := range r.schemas {
		if len(r.schemas) < maxCachedSchemas && r.schemaBytes+found.bytes <= maxCachedBytes {
			break
		}
		delete(r.schemas, other)
		r.schemaBytes -= kept.bytes
	}
	r.schemas[id] = found
	r.schemaBytes += found.bytes
}
