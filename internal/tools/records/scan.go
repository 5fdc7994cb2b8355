package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/position"
)

const (
	// Fetches begin small, since many searches end at the first few records.
	firstFetchBytes, mostFetchBytes = 512 << 10, 4 << 20
	mostFetchPartitions             = 512
	// fetchWait lets a leader get records that are not at hand. Only those that exist are asked for.
	fetchWait = 500 * time.Millisecond
	// longestAttempt leaves time to find the successor of a leader that has frozen.
	longestAttempt = 10 * time.Second
)

var (
	errTimeLimit = errors.New("the search has reached its limit on time")
	// ErrWithheld is a part's error when its leader has records and hands out none, as it does at a gate.
	ErrWithheld = errors.New("its leader gives no records there, as when they wait for older ones after a resize")
)

// scan is one search. Each leader has one fetch under way, on a goroutine that touches nothing but its pieces.
type scan struct {
	Cluster
	query *Query
	judge *judge
	visit func(*Record)

	topics  []*topic // by name
	cursors []*cursor
	result  Result

	open       []*cursor // those that are live, or have a queue
	busy       map[int32]bool
	replies    chan reply
	fetchBytes int
	asked      int64 // the most that the fetches under way should bring
}

// reply is what came of one fetch.
type reply struct {
	cursors  []*cursor
	pieces   []*Piece
	maxBytes int
	took     time.Duration
}

func (s *scan) attempt() time.Duration { return min(s.Patience, longestAttempt) }

// run reads until nothing is live, or the search is cut short.
func (s *scan) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.open, s.busy, s.replies = slices.Clone(s.cursors), map[int32]bool{}, make(chan reply)
	s.fetchBytes, s.asked = firstFetchBytes, 0
	for _, c := range s.cursors {
		c.fetching = false
	}
	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	for {
		s.release(false)
		s.open = slices.DeleteFunc(s.open, func(c *cursor) bool { return !c.isLive() && len(c.queue) == 0 })
		if len(s.open) == 0 {
			return
		}
		s.result.Cut = s.limitReached(ctx)
		if s.result.Cut != NotCut {
			s.release(true)
			return
		}
		s.dispatch(ctx)
		if s.giveUpIfStuck() {
			continue
		}
		s.report()
		select {
		case r := <-s.replies:
			s.receive(ctx, r)
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// giveUpIfStuck ends partitions that wait for each other, as they may while a late write has unsealed a barrier.
func (s *scan) giveUpIfStuck() bool {
	retrying := func(c *cursor) bool { return c.isLive() && !c.failingSince.IsZero() }
	if len(s.busy) > 0 || slices.ContainsFunc(s.open, retrying) {
		return false
	}
	for _, c := range s.open {
		c.Next, c.queue, c.Err = c.visited(), nil, ErrWithheld
	}
	return true
}

func (s *scan) limitReached(ctx context.Context) Cut {
	switch limits := s.query.Limits; {
	case s.isFull():
		return CutMatches
	case limits.Bytes > 0 && s.result.Bytes >= limits.Bytes:
		return CutBytes
	case errors.Is(context.Cause(ctx), errTimeLimit):
		return CutTime
	case ctx.Err() != nil:
		return CutStopped
	}
	return NotCut
}

func (s *scan) isFull() bool {
	return s.query.Limits.Matches > 0 && s.result.Matches >= s.query.Limits.Matches
}

// until is how far a cursor may read for now. A key's records wait in their queues instead.
func (s *scan) until(c *cursor) kafka.Offset {
	if s.query.isKeyed() {
		return c.End
	}
	return min(c.End, c.topic.plan.Limit(c.Partition))
}

// dispatch starts a fetch on each idle leader. Partitions take turns to come first.
func (s *scan) dispatch(ctx context.Context) {
	for _, t := range s.topics {
		t.replan()
	}
	now, wanting := time.Now(), map[int32][]*cursor{}
	for _, c := range s.open {
		if c.isLive() && !c.fetching && !s.busy[c.leader] && len(c.queue) == 0 && !now.Before(c.notBefore) &&
			max(c.Next, c.ahead) < s.until(c) {
			wanting[c.leader] = append(wanting[c.leader], c)
		}
	}
	for leader, cursors := range wanting {
		r := reply{maxBytes: s.fetchBytes}
		if limit := s.query.Limits.Bytes; limit > 0 {
			r.maxBytes = int(min(int64(r.maxBytes), limit-s.result.Bytes-s.asked))
		}
		if r.maxBytes <= 0 {
			return
		}
		slices.SortStableFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.served, b.served) })
		r.cursors = cursors[:min(len(cursors), mostFetchPartitions)]
		for _, c := range r.cursors {
			c.fetching = true
			r.pieces = append(r.pieces, &Piece{Log: c.log(), From: max(c.Next, c.ahead), isolation: s.query.Isolation})
		}
		s.busy[leader] = true
		s.asked += int64(r.maxBytes)
		go s.fetch(ctx, r, s.replies)
	}
}

func (s *scan) fetch(ctx context.Context, r reply, replies chan<- reply) {
	attempt, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	began := time.Now()
	if r.pieces[0].Leader >= 0 {
		fetchAll(attempt, s.Client, r.pieces, r.maxBytes, min(fetchWait, s.Patience/2))
	} else {
		for _, p := range r.pieces {
			p.err = kerr.LeaderNotAvailable
		}
	}
	r.took = time.Since(began)
	select {
	case replies <- r:
	case <-ctx.Done():
	}
}

// receive has the leader work on the next fetch while this one is walked.
func (s *scan) receive(ctx context.Context, r reply) {
	if ctx.Err() != nil {
		return
	}
	delete(s.busy, r.pieces[0].Leader)
	s.asked -= int64(r.maxBytes)
	s.fetchBytes = min(2*s.fetchBytes, mostFetchBytes)
	// After a partition that had batches, another may come back empty for want of room.
	roomy := !slices.ContainsFunc(r.pieces, func(p *Piece) bool { return p.Bytes() > 0 })
	var fruitful []int
	var failed, outside, empty []*cursor
	for i, c := range r.cursors {
		c.fetching = false
		switch p := r.pieces[i]; {
		case !c.isLive() || p.From != c.Next: // the piece before it was not walked to its end
		case errors.Is(p.err, kerr.OffsetOutOfRange):
			outside = append(outside, c)
		case p.err != nil:
			c.fail(p.err, time.Now().Add(-r.took), s.Patience)
			failed = append(failed, c)
		case p.End() > p.From:
			c.recover()
			c.ahead = p.End()
			c.served++
			s.result.Bytes += int64(p.Bytes())
			fruitful = append(fruitful, i)
		case roomy && s.mayEndInGap(c, p):
			empty = append(empty, c)
		case roomy || p.Bytes() > 0:
			c.fail(ErrWithheld, time.Now().Add(-r.took), s.Patience)
		}
	}
	if len(empty) > 0 {
		s.passGaps(ctx, empty)
	}
	if len(outside) > 0 {
		failed = append(failed, s.relocate(ctx, outside)...)
	}
	if len(failed) > 0 {
		s.findLeaders(ctx, failed)
	}
	s.dispatch(ctx)
	for _, i := range fruitful {
		if ctx.Err() == nil && !s.isFull() {
			s.walk(r.cursors[i], r.pieces[i])
		}
		r.cursors[i].ahead = 0
	}
}

// mayEndInGap takes a partition that had nothing to give. Compaction may have removed all that was left. But one that
// stops at a gate answers alike, and a new leader may not show its whole log yet.
func (s *scan) mayEndInGap(c *cursor, p *Piece) bool {
	return p.visible() >= c.End && !p.cutOff && !c.topic.steps.Ordered()
}

// passGaps ends the cursors that are on their leader's own disk. A slow object store gives empty answers too.
func (s *scan) passGaps(ctx context.Context, cursors []*cursor) {
	ctx, cancel := context.WithTimeout(ctx, s.attempt())
	defer cancel()
	s.listFrom(ctx, cursors, Uncommitted, earliestLocal, func(c *cursor, local kafka.Offset, err error) {
		switch {
		case err == nil && local <= c.Next, errors.Is(err, kerr.UnsupportedVersion): // it is older than tiering
			c.recover()
			c.Next = c.End
		case err == nil:
			c.fail(ErrLoading, time.Now(), s.Patience)
		default:
			c.fail(ErrWithheld, time.Now(), s.Patience)
		}
	})
}

// relocate takes cursors that are outside their logs, and returns those whose leaders did not say where that is.
func (s *scan) relocate(ctx context.Context, cursors []*cursor) (failed []*cursor) {
	for c, listed := range s.list(ctx, cursors, position.Position{}) {
		if listed.err == nil && listed.Start > c.Next {
			c.skipDeleted(listed.Start)
			continue
		}
		c.fail(cmp.Or(listed.err, errShorter), time.Now(), s.Patience)
		failed = append(failed, c)
	}
	return failed
}

func (s *scan) walk(c *cursor, p *Piece) {
	take := s.hand
	if s.query.isKeyed() && (len(s.open) > 1 || len(c.queue) > 0) {
		take = s.enqueue(c)
	}
	sieve := s.judge.sieve()
	sieve.seen = &s.result.Records
	next, err := p.walk(s.until(c), sieve, func(r *Record) bool { return !s.judge.accepts(r) || take(r) })
	c.Next = next
	if err != nil {
		c.Err = fmt.Errorf("the batch at offset %d is unreadable: %w", next, err)
	}
}

// hand gives a match to the visitor, and reports whether more are wanted.
func (s *scan) hand(r *Record) bool {
	s.result.Matches++
	s.visit(r)
	return !s.isFull()
}

func (s *scan) report() {
	if s.query.OnProgress != nil {
		s.query.OnProgress(s.progress())
	}
}

func (s *scan) progress() Progress {
	progress := s.result.Progress
	var behind, all float64
	for _, c := range s.cursors {
		if !c.failingSince.IsZero() && c.Err == nil {
			progress.Waiting++
		}
		if !c.Skipped && c.End > c.From {
			behind += float64(c.visited() - c.From)
			all += float64(c.End - c.From)
		}
	}
	if all > 0 {
		progress.Done = behind / all
	}
	return progress
}

func (s *scan) parts() []Part {
	parts := make([]Part, len(s.cursors))
	for i, c := range s.cursors {
		parts[i] = c.Part
		parts[i].Next = c.visited()
	}
	return parts
}

func (s *scan) account() *Result {
	s.result.Progress, s.result.Parts = s.progress(), s.parts()
	if len(s.result.Rest()) == 0 {
		s.result.Cut, s.result.Done = NotCut, 1
	}
	return &s.result
}
