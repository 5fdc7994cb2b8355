package fetch

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/base/memory"
	"github.com/partita-log/partita/internal/replica"
)

// SessionID names a session that the broker keeps. Zero is none.
type SessionID int32

// SessionEpoch counts the requests of a session.
type SessionEpoch int32

// The epochs of a request that lists all its partitions.
const (
	NewSession SessionEpoch = 0
	NoSession  SessionEpoch = -1
)

func (e SessionEpoch) isFull() bool { return e == NewSession || e == NoSession }

func (e SessionEpoch) next() SessionEpoch {
	if e == math.MaxInt32 {
		return 1
	}
	return e + 1
}

const (
	// maxKeptBytes bounds all kept sessions together. Under a memory limit they get an eighth of it at most.
	maxKeptBytes = 512 << 20
	memoryShare  = 8
	// keptPartitionBytes allows for its slot, that of a forgotten partition, and its place in the session's lists.
	keptPartitionBytes = 128
	// keptTopicBytes allows for the longest name.
	keptTopicBytes = 384
	// maxKeptNameBytes, the longest that a topic's name can be, bounds the memory of each.
	maxKeptNameBytes = 249
	// A session that has been idle for abandonedAfter is dropped. Its client, if it returns, starts another.
	abandonedAfter = 2 * time.Minute
	sweepInterval  = 10 * time.Second
	shardCount     = 256
)

// Sessions serves fetches, and is the fetch session cache. Unlike Kafka's it evicts no session to make room for
// another: a client that finds no room is served without one. It is safe for concurrent use.
//
// A request that adds and forgets no partition writes to nothing here but its session's shard.
type Sessions struct {
	replicas  *replica.Manager
	sessions  allowance
	bytes     allowance // the sum of the sizes of those kept
	began     time.Time
	nextSweep atomic.Int64 // as a time.Duration since began
	shards    [shardCount]shard
}

// shard holds the sessions whose ids are equal modulo shardCount.
type shard struct {
	mu   sync.Mutex // guards kept, and the cached part of each session that is or was in it
	kept map[SessionID]*session
	_    [48]byte // fills a cache line
}

// cached is what Sessions knows of a session.
type cached struct {
	shard    *shard    // nil if it was never kept; set before any other request can find the session
	id       SessionID // 0 if it is not, or no longer, kept
	epoch    SessionEpoch
	size     int  // the bytes that it is charged for
	busy     bool // a request is running in it
	lastUsed time.Time
}

func keptBytes(topics, partitions int) int {
	return topics*keptTopicBytes + partitions*keptPartitionBytes
}

// allowance is a count with a limit.
type allowance struct {
	limit int64
	used  atomic.Int64
}

// take adds n, which may be negative, unless that would pass the limit.
func (a *allowance) take(n int) bool {
	for n != 0 {
		used := a.used.Load()
		if used+int64(n) > a.limit {
			return false
		}
		if a.used.CompareAndSwap(used, used+int64(n)) {
			break
		}
	}
	return true
}

func (a *allowance) give(n int) {
	if used := a.used.Add(-int64(n)); invariant.Enabled && used < 0 {
		invariant.Violated("the fetch sessions are charged for %d of %d", used, a.limit)
	}
}

// NewSessions keeps at most that many sessions.
func NewSessions(replicas *replica.Manager, slots int) *Sessions {
	c := &Sessions{replicas: replicas, began: time.Now()}
	c.sessions.limit = int64(slots)
	c.bytes.limit = min(maxKeptBytes, memory.Limit()/memoryShare)
	return c
}

func (c *Sessions) shardOf(id SessionID) *shard { return &c.shards[uint32(id)%shardCount] }

// find returns the session that a request names, or nil. The caller holds mu.
func (h *shard) find(req *Request) *session {
	if s := h.kept[req.Session]; s != nil && s.client == req.Client {
		return s
	}
	return nil
}

// acquire returns the session that a request runs in, for it alone until release.
func (c *Sessions) acquire(req *Request) (*session, error) {
	c.sweep()
	if !req.SessionEpoch.isFull() {
		return c.resume(req)
	}
	if req.Session != 0 {
		c.end(req)
	}
	s := newSession(c.replicas, req)
	if req.SessionEpoch == NewSession {
		c.keep(s, keptBytes(0, len(req.Positions))) // settle charges for the topics
	}
	return s, nil
}

func (c *Sessions) resume(req *Request) (*session, error) {
	h := c.shardOf(req.Session)
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.find(req)
	switch {
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.epoch != req.SessionEpoch || s.busy:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byID != req.ByID:
		return nil, kerr.FetchSessionTopicIDError
	}
	s.epoch = s.epoch.next()
	s.busy = true
	return s, nil
}

// end drops the session that a request names. One that is busy is closed when it is released.
func (c *Sessions) end(req *Request) {
	h := c.shardOf(req.Session)
	h.mu.Lock()
	s := h.find(req)
	idle := s != nil && !s.busy
	if s != nil {
		c.drop(s)
	}
	h.mu.Unlock()
	if idle {
		s.close()
	}
}

// keep gives a new session an id and a place in the cache, if there is room.
func (c *Sessions) keep(s *session, size int) {
	if !c.sessions.take(1) {
		return
	}
	if !c.bytes.take(size) {
		c.sessions.give(1)
		return
	}
	s.watching = true
	for placed := false; !placed; {
		id := SessionID(1 + rand.Int32N(math.MaxInt32))
		s.cached = cached{shard: c.shardOf(id), id: id, epoch: NewSession.next(), size: size, busy: true}
		placed = s.shard.add(s)
	}
}

// add reports false if the session's id is taken.
func (h *shard) add(s *session) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.kept[s.id] != nil {
		return false
	}
	if h.kept == nil {
		h.kept = map[SessionID]*session{}
	}
	h.kept[s.id] = s
	return true
}

// release ends a request, and returns the id under which the client may go on.
func (c *Sessions) release(s *session) SessionID {
	id := c.settle(s)
	if id == 0 {
		s.close()
	}
	return id
}

// settle charges a session for what its request has left in it, or drops it and returns 0.
func (c *Sessions) settle(s *session) SessionID {
	if s.shard == nil {
		return 0
	}
	s.shard.mu.Lock()
	defer s.shard.mu.Unlock()
	s.busy, s.lastUsed = false, time.Now()
	switch size := keptBytes(len(s.topics), s.partitions); {
	case s.id == 0:
	case s.partitions > 0 && !s.unfit && c.bytes.take(size-s.size):
		s.size = size
	default:
		c.drop(s)
	}
	return s.id
}

// drop forgets a kept session, under its shard's lock. Closing it takes each partition's lock, so that comes after.
func (c *Sessions) drop(s *session) {
	delete(s.shard.kept, s.id)
	c.sessions.give(1)
	c.bytes.give(s.size)
	s.id, s.size = 0, 0
}

// sweep drops the abandoned sessions. Requests call it, so the cache needs no timer.
func (c *Sessions) sweep() {
	age, due := time.Since(c.began), c.nextSweep.Load()
	if int64(age) < due || !c.nextSweep.CompareAndSwap(due, int64(age+sweepInterval)) {
		return
	}
	var abandoned []*session
	for i := range c.shards {
		h := &c.shards[i]
		h.mu.Lock()
		for _, s := range h.kept {
			if !s.busy && time.Since(s.lastUsed) > abandonedAfter {
				c.drop(s)
				abandoned = append(abandoned, s)
			}
		}
		h.mu.Unlock()
	}
	for _, s := range abandoned {
		s.close()
	}
}
