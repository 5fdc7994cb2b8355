package quota

import (
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxAccounts bounds the clients that are told apart. Beyond it, newcomers under one entity share an account.
	maxAccounts    = 100_000
	sweepInterval  = 10 * time.Second
	maxDelayMillis = math.MaxInt32 // what a reply can say
	shardCount     = 256
)

// Manager counts what clients have used of their quotas, like Kafka's ClientQuotaManager.
// It is safe for concurrent use.
type Manager struct {
	burst float64 // in seconds
	seed  maphash.Seed

	swept  atomic.Pointer[time.Time]
	shards [shardCount]shard
	open   atomic.Int64 // the accounts of all shards
}

// shard holds the accounts whose keys are equal modulo shardCount.
type shard struct {
	mu       sync.Mutex
	accounts map[uint64]account // by a hash, since a client id can be long
	_        [48]byte           // fills a cache line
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
	return &Manager{burst: float64(max(windows-1, 1)) * window.Seconds(), seed: maphash.MakeSeed()}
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
	m.sweep(now)
	h, key := m.lockAccount(q)
	defer h.mu.Unlock()
	a := h.accounts[key]
	owed := a.left(now)
	excess := owed + float64(bytes) - rate*m.burst
	if refusable && excess > 0 && owed > 0 {
		h.accounts[key] = account{owed, rate, now}
		return waitFor(min(excess, owed), rate), false
	}
	h.accounts[key] = account{owed + float64(bytes), rate, now}
	return waitFor(max(excess, 0), rate), true
}

// lockAccount returns the key of a client's account, which it opens if need be, and its shard, locked.
func (m *Manager) lockAccount(q Quota) (*shard, uint64) {
	for shared := false; ; shared = true {
		key := maphash.Comparable(m.seed, q)
		h := &m.shards[key%shardCount]
		h.mu.Lock()
		if _, open := h.accounts[key]; open {
			return h, key
		}
		if m.open.Add(1) <= maxAccounts || shared {
			if h.accounts == nil {
				h.accounts = map[uint64]account{}
			}
			h.accounts[key] = account{}
			return h, key
		}
		m.open.Add(-1)
		h.mu.Unlock()
		q = Quota{direction: q.direction, entity: q.entity}
	}
}

// sweep closes the accounts that owe nothing. One caller in each interval does so, and holds one shard at a time.
func (m *Manager) sweep(now time.Time) {
	last := m.swept.Load()
	if last != nil && now.Sub(*last) < sweepInterval || !m.swept.CompareAndSwap(last, new(now)) {
		return
	}
	for i := range m.shards {
		h := &m.shards[i]
		h.mu.Lock()
		before := len(h.accounts)
		maps.DeleteFunc(h.accounts, func(_ uint64, a account) bool { return a.left(now) == 0 })
		m.open.Add(int64(len(h.accounts) - before))
		h.mu.Unlock()
	}
}

func waitFor(bytes, rate float64) time.Duration {
	return time.Duration(min(math.Ceil(1000*bytes/rate), maxDelayMillis)) * time.Millisecond
}
