package replica

import (
	"sync"
	"time"
)

// pacer holds work to a rate that may change at any time.
// Work runs up a debt, and the next waits until that has been paid off.
type pacer struct {
	mu     sync.Mutex
	debt   float64 // in bytes
	paidAt time.Time
}

func (p *pacer) spend(bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.debt += float64(bytes)
}

// delay returns how long the next piece of work must wait, but at most
// pingInterval, so that a new rate is noticed. A rate of 0 is no limit.
func (p *pacer) delay(bytesPerSecond int64, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	rate := float64(bytesPerSecond)
	p.debt -= rate * now.Sub(p.paidAt).Seconds()
	p.paidAt = now
	if p.debt < 1 || rate <= 0 {
		p.debt = 0
		return 0
	}
	seconds := min(p.debt/rate, pingInterval.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), time.Millisecond)
}
