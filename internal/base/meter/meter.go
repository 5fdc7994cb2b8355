// Package meter counts and times work on the paths that every request takes.
// Recording takes no lock and allocates nothing. Zero values are ready for use.
package meter

import (
	"sync/atomic"
	"time"
)

// Bounds are the inclusive upper limits of a Histogram's buckets.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second,
}

// Histogram counts spans of time by their length. It is safe for concurrent use.
type Histogram struct {
	counts [len(Bounds) + 1]atomic.Uint64
	micros atomic.Uint64 // in nanoseconds, 10,000 long polls would overflow it within a month
}

// Observe counts one span.
func (h *Histogram) Observe(span time.Duration) {
	bucket := 0
	for bucket < len(Bounds) && span > Bounds[bucket] {
		bucket++
	}
	h.counts[bucket].Add(1)
	h.micros.Add(uint64((span + time.Microsecond/2) / time.Microsecond))
}

// Spans is what a Histogram has counted.
type Spans struct {
	Within  [len(Bounds)]uint64 // how many took no longer than each bound
	Count   uint64
	Seconds float64 // all together
}

// Read returns the spans so far.
func (h *Histogram) Read() Spans {
	s := Spans{Seconds: float64(h.micros.Load()) / 1e6}
	for i := range s.Within {
		s.Count += h.counts[i].Load()
		s.Within[i] = s.Count
	}
	s.Count += h.counts[len(Bounds)].Load()
	return s
}

// Stopwatch times one span. Its zero value times nothing.
type Stopwatch struct {
	into    *Histogram
	started time.Time
}

// Start begins a span. The histogram may be nil.
func (h *Histogram) Start() Stopwatch {
	if h == nil {
		return Stopwatch{}
	}
	return Stopwatch{h, time.Now()}
}

// Stop counts the span.
func (s Stopwatch) Stop() {
	if s.into != nil {
		s.into.Observe(time.Since(s.started))
	}
}
