package producer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

const (
	bufferBytes = 32 << 20
	// fullBatchBytes is within what consumers fetch from a partition by default. A larger record has its own batch.
	fullBatchBytes = 1_000_000
	// Several requests let a leader append one while the next arrives.
	requestBytes      = 2 << 20
	requestsPerLeader = 5
	// longestLag is how long some broker may still show the count that a topic had before it grew.
	longestLag = time.Minute
)

// sender batches records and delivers them, each partition's once and in order.
//
// It encodes a record into its batch at once. The client library's producer keeps an object for each record until
// it is acknowledged, which costs several times as much as all the rest of a run.
type sender struct {
	cluster                 cluster
	codec                   batch.Codec
	batchBytes              int
	linger, timeout, maxAge time.Duration
	onFailure               func()

	ctx     context.Context // ends with close
	stop    context.CancelFunc
	wake    chan struct{} // asks run for another step
	workers sync.WaitGroup

	mu        sync.Mutex // guards the rest
	room      sync.Cond  // is told when buffered falls
	layout    layout
	grownAt   time.Time
	placedBy  int     // the count of partitions by which the buffered records were placed
	lanes     []*lane // by partition; one that the layout loses stays
	buffered  int     // bytes in the lanes
	urgent    bool    // the reader waits, so no batch lingers
	requests  map[int32]int
	served    map[int32]time.Time // when each leader last stored a batch
	fullBytes int                 // the size at which a batch takes no more records

	producer    kafka.ProducerID
	identified  bool  // or needs no id
	identityErr error // why it never will be
	refreshing  bool
	refreshedAt time.Time
	stale       bool // a request has failed since then

	outcome outcome
}

// outcome is what has become of the records.
type outcome struct {
	delivered  int
	failedLine int // the lowest
	err        error
	leaderless []int32 // partitions whose records failed while they had no leader
}

// start leaves the sender running until close.
func (s *sender) start(ctx context.Context, topic layout) {
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx)) // an interruption must not abandon lines taken
	s.wake, s.requests, s.room.L = make(chan struct{}, 1), map[int32]int{}, &s.mu
	s.producer, s.refreshedAt = kafka.NoProducer, time.Now()
	s.fullBytes, s.served = min(s.batchBytes, fullBatchBytes), map[int32]time.Time{}
	s.adopt(topic)
	if !s.identified {
		s.workers.Go(s.identify)
	}
	s.workers.Go(s.run)
}

func (s *sender) close() {
	s.stop()
	s.workers.Wait()
}

func (s *sender) poke() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// adopt does not let a lagging broker take a growth back, which would put a key's newer records before its older ones.
func (s *sender) adopt(topic layout) {
	if len(topic.leaders) > len(s.layout.leaders) {
		s.grownAt = time.Now()
	}
	if len(topic.leaders) >= len(s.layout.leaders) || time.Since(s.grownAt) >= longestLag {
		s.layout = topic
	}
	for partition, leader := range topic.leaders {
		s.lane(int32(partition)).leader = leader
	}
}

func (s *sender) lane(partition int32) *lane {
	for len(s.lanes) <= int(partition) {
		s.lanes = append(s.lanes, &lane{partition: int32(len(s.lanes)), leader: noLeader})
	}
	return s.lanes[partition]
}

// add copies a record into a batch. The caller holds mu, and has called awaitTurn.
func (s *sender) add(partition int32, r *record, line int, now time.Time) {
	l := s.lane(partition)
	size := r.maxBytes()
	p := l.open(size, s.fullBytes, s.codec)
	if len(p.lines) == 0 {
		p.opened = now
		s.buffered += batch.HeaderBytes
		s.poke()
	}
	at := kafka.Timestamp(now.UnixMilli())
	if r.timestamp != nil {
		at = *r.timestamp
	}
	before := p.builder.Size()
	p.builder.Grow(size)
	p.builder.Add(at, r.key, r.value, r.headers...)
	p.lines = append(p.lines, line)
	s.buffered += p.builder.Size() - before
}

// awaitRoom returns once at most that many bytes are undelivered, and reports whether it waited.
// The caller holds mu. The wait ends, since each lane delivers a batch or fails within the timeout.
func (s *sender) awaitRoom(most int) (waited bool) {
	for s.buffered > most {
		s.urgent, waited = true, true
		s.poke()
		s.room.Wait()
	}
	s.urgent = false
	return waited
}

// awaitTurn returns once the next record may be placed, and reports whether it waited. The caller holds mu.
// A new count moves keys to other lanes, so the records placed by the old one must be delivered first.
func (s *sender) awaitTurn() (waited bool) {
	waited = s.awaitRoom(bufferBytes)
	if s.placedBy != len(s.layout.leaders) {
		waited = s.awaitRoom(0) || waited
		s.placedBy = len(s.layout.leaders)
	}
	return waited
}

// flush waits until every record has been delivered or has failed.
func (s *sender) flush() outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitRoom(0)
	slices.Sort(s.outcome.leaderless)
	return s.outcome
}

func (s *sender) run() {
	timer := time.NewTimer(s.timeout)
	defer timer.Stop()
	for {
		s.mu.Lock()
		timer.Reset(time.Until(s.step(time.Now())))
		s.mu.Unlock()
		select {
		case <-s.ctx.Done():
			return
		case <-s.wake:
		case <-timer.C:
		}
	}
}

func (s *sender) deadline(l *lane) time.Time {
	return later(l.waitingSince(), l.excused).Add(s.linger + s.timeout)
}

// step sends what is ready and fails what is overdue. It returns when the next step is due, unless a poke comes first.
func (s *sender) step(now time.Time) (next time.Time) {
	next = now.Add(s.timeout)
	dueAt := func(at time.Time) {
		if at.Before(next) {
			next = at
		}
	}
	var ready []*lane
	for _, l := range s.lanes {
		if len(l.packs) == 0 || l.flying {
			continue
		}
		if l.failures == 0 {
			l.excused = later(l.excused, s.served[l.leader])
		}
		dueAt(s.deadline(l))
		lingerEnd := l.packs[0].opened.Add(s.linger)
		switch {
		case !now.Before(s.deadline(l)):
			s.fail(l, kgo.ErrRecordTimeout)
		case s.identityErr != nil:
			s.fail(l, s.identityErr)
		case now.Before(l.retryAt):
			dueAt(l.retryAt)
		case l.leader == noLeader:
			l.backOff(now)
			s.stale = true
			dueAt(l.retryAt)
		case len(l.packs) == 1 && !s.urgent && !l.packs[0].sealed && now.Before(lingerEnd):
			dueAt(lingerEnd)
		case s.identified && s.requests[l.leader] < requestsPerLeader:
			ready = append(ready, l)
		}
	}
	s.dispatch(ready)
	// An idle sender refreshes too, or its next key could go where a resize has long since stopped putting it.
	switch expiry := s.refreshedAt.Add(s.maxAge); {
	case s.refreshing:
	case s.stale || !now.Before(expiry):
		s.refreshing, s.stale, s.refreshedAt = true, false, now
		s.workers.Go(s.refresh)
	default:
		dueAt(expiry)
	}
	return next
}

// dispatch serves the lanes that have waited longest first.
func (s *sender) dispatch(ready []*lane) {
	slices.SortFunc(ready, func(a, b *lane) int { return a.waitingSince().Compare(b.waitingSince()) })
	filling := map[int32]*request{}
	var requests []*request
	for _, l := range ready {
		r := filling[l.leader]
		if r == nil || r.bytes+l.packs[0].builder.Size() > requestBytes {
			if s.requests[l.leader] == requestsPerLeader {
				continue
			}
			r = &request{leader: l.leader, deadline: s.deadline(l)}
			s.requests[l.leader]++
			filling[l.leader], requests = r, append(requests, r)
		}
		p := l.packs[0]
		l.flying, p.sealed = true, true
		if s.producer != kafka.NoProducer {
			p.builder.From(s.producer, l.epoch, l.sequence)
		}
		r.lanes, r.packs, r.bytes = append(r.lanes, l), append(r.packs, p), r.bytes+p.builder.Size()
	}
	for _, r := range requests {
		s.workers.Go(func() { s.send(r) })
	}
}

// fail gives up a lane's batches. The reader takes no more lines after that, so none can follow the gap.
func (s *sender) fail(l *lane, err error) {
	if line := l.packs[0].lines[0]; s.outcome.err == nil || line < s.outcome.failedLine {
		s.outcome.failedLine, s.outcome.err = line, err
	}
	if l.leader == noLeader {
		s.outcome.leaderless = append(s.outcome.leaderless, l.partition)
	}
	for _, p := range l.packs {
		s.buffered -= p.builder.Size()
	}
	l.packs = nil
	s.room.Broadcast()
	s.onFailure()
}
