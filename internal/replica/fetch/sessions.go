package fetch

import (
	"math"
	"math/rand/v2"
	"sync"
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
	// maxKeptPartitions bounds the partitions of all kept sessions together.
	maxKeptPartitions = 1 << 20
	// Under a memory limit they get an eighth of it at most.
	memoryShare        = 8
	keptPartitionBytes = 512
	// maxKeptNameBytes, the longest that a topic's name can be, bounds the memory of each.
	maxKeptNameBytes = 249
	// A session that has been idle for abandonedAfter is dropped. Its client, if it returns, starts another.
	abandonedAfter = 2 * time.Minute
	sweepInterval  = 10 * time.Second
)

// Sessions serves fetches, and is the fetch session cache. Unlike Kafka's it evicts no session to make room for
// another: a client that finds no room is served without one. It is safe for concurrent use.
type Sessions struct {
	replicas *replica.Manager
	slots    int // for sessions
	room     int // for partitions

	// mu guards the fields below, and the cached part of each session.
	mu         sync.Mutex
	kept       map[SessionID]*session
	partitions int // the sum of the sizes of those kept
	lastSweep  time.Time
}

// NewSessions keeps at most that many sessions.
func NewSessions(replicas *replica.Manager, slots int) *Sessions {
	room := int(min(maxKeptPartitions, memory.Limit()/memoryShare/keptPartitionBytes))
	return &Sessions{replicas: replicas, slots: slots, room: room, kept: map[SessionID]*session{}}
}

// acquire returns the session that a request runs in, for it alone until release.
func (c *Sessions) acquire(req *Request) (*session, error) {
	if req.Session == 0 && req.SessionEpoch == NoSession {
		return newSession(c.replicas, req), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweep()
	s := c.kept[req.Session]
	if s != nil && s.client != req.Client {
		s = nil
	}
	switch {
	case req.SessionEpoch.isFull():
		if s != nil {
			c.drop(s)
		}
		s = newSession(c.replicas, req)
		if req.SessionEpoch == NewSession {
			c.keep(s, len(req.Positions))
		}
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

// keep gives a session an id and a place in the cache, if there is room.
func (c *Sessions) keep(s *session, partitions int) {
	if len(c.kept) >= c.slots || c.partitions+partitions > c.room {
		return
	}
	for s.id == 0 || c.kept[s.id] != nil {
		s.id = SessionID(rand.Int32())
	}
	c.kept[s.id] = s
	s.size = partitions
	s.watching = true
	c.partitions += partitions
}

// release ends a request, and returns the id under which the client may go on.
func (c *Sessions) release(s *session) SessionID {
	if !s.busy { // it was never known to c
		s.close()
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s.busy, s.lastUsed = false, time.Now()
	if s.id != 0 {
		c.partitions += len(s.entries) - s.size
		s.size = len(s.entries)
	}
	if s.id == 0 || s.size == 0 || s.unfit || c.partitions > c.room {
		c.drop(s)
	}
	return s.id
}

// drop forgets a session. One that is busy is closed when it is released.
func (c *Sessions) drop(s *session) {
	delete(c.kept, s.id)
	c.partitions -= s.size
	if invariant.Enabled && c.partitions < 0 {
		invariant.Violated("%d fetch sessions are charged for %d partitions", len(c.kept), c.partitions)
	}
	s.id, s.size = 0, 0
	if !s.busy {
		s.close()
	}
}

// sweep drops the abandoned sessions. Requests call it, so the cache needs no timer.
func (c *Sessions) sweep() {
	if time.Since(c.lastSweep) < sweepInterval {
		return
	}
	c.lastSweep = time.Now()
	for _, s := range c.kept {
		if !s.busy && c.lastSweep.Sub(s.lastUsed) > abandonedAfter {
			c.drop(s)
		}
	}
}
