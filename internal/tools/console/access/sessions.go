package access

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
	"time"
)

const (
	// SessionLife is how long a login lasts.
	SessionLife     = 12 * time.Hour
	maxSessions     = 1024
	maxUserSessions = 16
)

// Session is a login. It holds no password.
type Session struct {
	User, Listener string
	// Stamp changes with the user's password, which ends the session.
	Stamp [sha256.Size]byte
}

type entry struct {
	Session
	digest  [sha256.Size]byte // of the token, so that the time of a search tells nothing about one
	expires time.Time
}

// Sessions are the logins on one node. The zero value has none. It is safe for concurrent use.
type Sessions struct {
	mu  sync.Mutex
	all []entry // the oldest first
}

// Open returns the token of a new session. Where there is no room, it ends the user's oldest, or else the node's.
func (s *Sessions) Open(session Session, now time.Time) (token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(e entry) bool { return !now.Before(e.expires) })
	var own []int
	for i, e := range s.all {
		if e.User == session.User {
			own = append(own, i)
		}
	}
	if len(own) == maxUserSessions {
		s.all = slices.Delete(s.all, own[0], own[0]+1)
	} else if len(s.all) == maxSessions {
		s.all = slices.Delete(s.all, 0, 1)
	}
	token = rand.Text()
	s.all = append(s.all, entry{session, sha256.Sum256([]byte(token)), now.Add(SessionLife)})
	return token
}

// Find returns the session of a token, unless it has ended.
func (s *Sessions) Find(token string, now time.Time) (Session, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.all, hasToken(token)); i >= 0 && now.Before(s.all[i].expires) {
		return s.all[i].Session, true
	}
	return Session{}, false
}

// Close ends the session of a token, if there is one.
func (s *Sessions) Close(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, hasToken(token))
}

func hasToken(token string) func(entry) bool {
	digest := sha256.Sum256([]byte(token))
	return func(e entry) bool { return e.digest == digest }
}
