package quota

import (
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"time"
)

const (
	// maxAccounts bounds the clients that are told apart. Beyond it, newcomers under one entity share an account.
	maxAccounts    = 100_000
	sweepInterval  = 10 * time.Second
	maxDelayMillis = math.MaxInt32 // what a reply can say
)

// Manager counts what clients have used of their quotas, like Kafka's ClientQuotaManager.
// It is safe for concurrent use.
type Manager struct {
	burst float64 // in seconds
	seed  maphash.Seed

	mu       sync.Mutex         // guards the rest
	accounts map[uint64]account // by a hash, since a client id can be long
	swept    time.Time
}

// account is what a client has used beyond its rate. It drains at that rate.
type account struct {
	bytes, rate float64
	at          time.Time
}

func (a account) left(now time.Time) float64 {
	return max(0, a.bytes-a.rate*max(0, now.Sub(a.at).Seconds()))
}

// NewManager lets a client that has been quiet use all but one of some windows' worth at once.
func NewManager(windows int, window time.Duration) *Manager {
	return &Manager{
		burst: float64(max(windows-1, 1)) * window.Seconds(), seed: maphash.MakeSeed(), accounts: map[uint64]account{},
	}
}

// Burst returns the bytes that a quota allows at once.
func (m *Manager) Burst(q Quota) int { return int(min(float64(q.Rate)*m.burst, math.MaxInt32)) }

// Charge counts bytes that have been moved, and returns how long the client must now wait, in whole milliseconds.
func (m *Manager) Charge(q Quota, bytes int, now time.Time) time.Duration {
	delay, _ := m.count(q, bytes, now, false)
	return delay
}

// Request counts bytes only if they are within the quota. Otherwise it returns how long it takes
// until they are. More than a burst is granted to a client that owes nothing, and then paid for by waiting.
func (m *Manager) Request(q Quota, bytes int, now time.Time) (delay time.Duration, granted bool) {
	return m.count(q, bytes, now, true)
}

func (m *Manager) count(q Quota, bytes int, now time.Time, refusable bool) (delay time.Duration, counted bool) {
	rate := float64(q.Rate)
	q.Rate = 0 // an account outlasts a change of its rate
	key := maphash.Comparable(m.seed, q)

	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Sub(m.swept) >= sweepInterval {
		m.swept = now
		maps.DeleteFunc(m.accounts, func(_ uint64, a account) bool { return a.left(now) == 0 })
	}
	a, open := m.accounts[key]
	if !open && len(m.accounts) >= maxAccounts {
		key = maphash.Comparable(m.seed, Quota{direction: q.direction, entity: q.entity})
		a = m.accounts[key]
	}
	owed := a.left(now)
	excess := owed + float64(bytes) - rate*m.burst
	if refusable && excess > 0 && owed > 0 {
		m.accounts[key] = account{owed, rate, now}
		return waitFor(min(excess, owed), rate), false
	}
	m.accounts[key] = account{owed + float64(bytes), rate, now}
	return waitFor(max(excess, 0), rate), true
}

func waitFor(bytes, rate float64) time.Duration {
	return time.Duration(min(math.Ceil(1000*bytes/rate), maxDelayMillis)) * time.Millisecond
}
