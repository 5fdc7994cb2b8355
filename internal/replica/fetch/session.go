package fetch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/storage/log"
)

// maxMisfits is how many partitions may have nothing small enough for the rest
// of a reply before the reply counts as full. Each costs a read to find out.
const maxMisfits = 8

// session belongs to one request at a time. Only changed is touched from outside.
type session struct {
	replicas  *replica.Manager
	byID      bool
	committed bool // as the last request asked
	entries   map[Key]*entry
	watching  bool
	unfit     bool     // to be kept: it holds a name that no topic can have, or its client was told nothing
	turns     uint64   // the last turn given out
	looking   []*entry // those that the request must look at

	client acl.Client
	guard  Authorizer // of the request being served
	acls   *acl.Set   // by which every attached entry was admitted

	mu      sync.Mutex
	changed []*entry
	wake    chan struct{}

	cached // guarded by the lock of Sessions
}

func newSession(replicas *replica.Manager, req *Request) *session {
	return &session{
		replicas: replicas, byID: req.ByID, client: req.Client, entries: make(map[Key]*entry, len(req.Positions)),
		wake: make(chan struct{}, 1),
	}
}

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
		e.looking, s.looking = true, append(s.looking, e)
	}
}

func (s *session) close() {
	for _, e := range s.entries {
		e.detach()
	}
}

// poll returns a result for every partition if full is set, and otherwise for those with news.
func (s *session) poll(ctx context.Context, req *Request, full bool) []Result {
	results, ready := s.gather(req)
	if !ready && req.MaxWait > 0 && len(s.entries) > 0 {
		ctx, cancel := context.WithTimeout(ctx, req.MaxWait)
		defer cancel()
		s.watch()
		for !ready && ctx.Err() == nil {
			select {
			case <-s.wake:
			case <-req.Yield:
				cancel()
			case <-ctx.Done():
			}
			results, ready = s.gather(req)
		}
	}
	if req.Afford != nil && !req.Afford(s.measure(results, full)) {
		s.unfit = s.unfit || full // a client takes an empty first reply to mean that it has no session
		return nil
	}
	return s.conclude(results, full)
}

// measure returns what conclude would tell the consumer.
func (s *session) measure(results []Result, full bool) (partitions, recordBytes int) {
	for i, e := range s.looking {
		if full || e.hasNews(&results[i]) {
			partitions, recordBytes = partitions+1, recordBytes+results[i].Length
		}
	}
	return partitions, recordBytes
}

// watch starts to watch in a session that had hoped not to wait. Each partition may have changed since it was read.
func (s *session) watch() {
	if !s.watching {
		s.watching = true
		for _, e := range s.entries {
			if e.partition != nil {
				e.partition.Watch(e)
			}
			e.Changed()
		}
	}
}

// gather reads the partitions that may have something to tell, in turn. It
// returns a result for each that is left in s.looking, and whether they are worth a reply.
func (s *session) gather(req *Request) (results []Result, ready bool) {
	s.review()
	s.takeChanged()
	results = make([]Result, 0, len(s.looking))
	kept := s.looking[:0]
	room := req.MaxBytes
	bytes := 0
	misfits := 0
	for _, e := range s.looking {
		if e.forgotten {
			continue
		}
		r := e.read(log.Query{
			Offset: e.Offset, MaxBytes: min(int(e.MaxBytes), room), AtLeastOne: bytes == 0, Committed: req.Committed,
		})
		more := !r.isUrgent() && r.Next < r.Ceiling(req.Committed)
		e.looking = more || e.hasNews(&r)
		if !e.looking {
			continue
		}
		room, bytes = room-r.Length, bytes+r.Length
		if more && r.Length == 0 && room < int(e.MaxBytes) {
			misfits++
			if misfits == maxMisfits {
				room = 0
			}
		}
		// Waiting cannot add to a partition that has more than it could give.
		ready = ready || r.isUrgent() || more && r.Length > 0
		kept, results = append(kept, e), append(results, r)
	}
	clear(s.looking[len(kept):])
	s.looking = kept
	return results, ready || bytes >= req.MinBytes
}

func (s *session) takeChanged() {
	s.mu.Lock()
	for _, e := range s.changed {
		e.changed = false
		s.look(e)
	}
	clear(s.changed)
	s.changed = s.changed[:0]
	s.mu.Unlock()
	slices.SortFunc(s.looking, func(a, b *entry) int { return cmp.Compare(a.turn, b.turn) })
}

// conclude notes what the consumer is about to hear. The entries stay in
// s.looking, because the next request may not move their positions.
func (s *session) conclude(results []Result, full bool) []Result {
	news := results[:0]
	for i, e := range s.looking {
		r := &results[i]
		if r.Length > 0 { // it goes to the back, so that a busy partition cannot starve the others
			s.turns++
			e.turn = s.turns
		}
		if full || e.hasNews(r) {
			e.told = r.offsets()
			if r.Err != nil {
				e.told = untold
			}
			news = append(news, *r)
		}
	}
	return news
}

// cached is what Sessions knows of a session.
type cached struct {
	id       SessionID // 0 if it is not, or no longer, kept
	epoch    SessionEpoch
	size     int // the partitions that it is charged for
	busy     bool
	lastUsed time.Time
}
