package fetch

import (
	"sync"
	"time"

	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// session belongs to one request at a time. Only changed is touched from outside.
type session struct {
	replicas  *replica.Manager
	byID      bool
	committed bool // as the last request asked
	entries   map[Key]*entry
	watching  bool     // every attached entry is a watcher of its partition
	unfit     bool     // to be kept: it holds a name that no topic can have, or its client was told nothing
	turns     uint64   // the last turn given out
	looking   []*entry // those that the request must look at; any other has no news until it changes

	client     acl.Client
	authorizer Authorizer // of the request being served
	acls       *acl.Set   // by which every attached entry was admitted

	mu      sync.Mutex // guards changed, which partitions add to under their own locks
	changed []*entry   // since the last look, each once
	wake    chan struct{}

	cached // guarded by the lock of Sessions
}

func newSession(replicas *replica.Manager, req *Request) *session {
	return &session{
		replicas: replicas, byID: req.ByID, client: req.Client, entries: make(map[Key]*entry, len(req.Positions)),
		wake: make(chan struct{}, 1),
	}
}

// update applies a request's changes to the session's partitions, and has each that it names looked at.
func (s *session) update(req *Request) {
	// In either case there may be something to tell where nothing has changed: more to read, or a refusal.
	if s.committed != req.Committed || req.Unleased {
		s.committed = req.Committed
		for _, e := range s.entries {
			s.look(e)
		}
	}
	for _, position := range req.Positions {
		e := s.entries[position.Key]
		if e == nil {
			s.turns++
			e = &entry{session: s, turn: s.turns, told: untold}
			s.entries[position.Key] = e
			s.unfit = s.unfit || len(position.Topic) > maxKeptNameBytes
		}
		e.Position = position
		s.look(e)
	}
	if req.SessionEpoch.isFull() {
		return
	}
	for _, key := range req.Forgotten {
		if e := s.entries[key]; e != nil {
			e.detach()
			e.forgotten = true
			delete(s.entries, key)
		}
	}
}

func (s *session) look(e *entry) {
	if !e.looking {
		e.looking = true
		s.looking = append(s.looking, e)
	}
}

func (s *session) close() {
	for _, e := range s.entries {
		e.detach()
	}
}

// cached is what Sessions knows of a session.
type cached struct {
	id       SessionID // 0 if it is not, or no longer, kept
	epoch    SessionEpoch
	size     int  // the partitions that it is charged for
	busy     bool // a request is running in it
	lastUsed time.Time
}
