package access

import (
	"net/netip"
	"sync"
	"time"
)

const (
	// MaxAttempts is how many logins may fail from one address in a minute.
	MaxAttempts   = 10
	attemptWindow = time.Minute
	maxAddresses  = 4096
)

// Attempts slows the guessing of passwords. The zero value is ready, and safe for concurrent use.
type Attempts struct {
	mu     sync.Mutex
	since  time.Time
	counts map[netip.Addr]int
}

// Begin counts an attempt, and reports whether it may be made.
func (a *Attempts) Begin(from netip.Addr, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Sub(a.since) >= attemptWindow {
		a.since, a.counts = now, map[netip.Addr]int{}
	}
	count, known := a.counts[from]
	if count == MaxAttempts || !known && len(a.counts) == maxAddresses {
		return false
	}
	a.counts[from]++
	return true
}

// Forgive takes back an attempt that was no wrong guess.
func (a *Attempts) Forgive(from netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.counts[from] > 0 {
		a.counts[from]--
	}
}
