package producer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/client"
)

// cluster is the requests that a sender makes, each of one try.
type cluster interface {
	layout(ctx context.Context) (layout, error)
	newProducerID(ctx context.Context) (kafka.ProducerID, error)
	// produce returns nil for each partition that has stored its batch, and its refusal for the others.
	produce(ctx context.Context, leader int32, batches map[int32][]byte) (map[int32]error, error)
}

// request is the first batches of some lanes, which it has to itself until it ends.
type request struct {
	leader   int32
	deadline time.Time
	lanes    []*lane
	packs    []*pack
	bytes    int
}

func (s *sender) send(r *request) {
	ctx, cancel := context.WithDeadline(s.ctx, r.deadline)
	defer cancel()
	var err error
	batches := make(map[int32][]byte, len(r.packs))
	for i, p := range r.packs {
		err = cmp.Or(err, p.encode(s.batchBytes))
		batches[r.lanes[i].partition] = p.data
	}
	encoded := err == nil
	var answers map[int32]error
	if encoded {
		answers, err = s.cluster.produce(ctx, r.leader, batches)
	}

	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[r.leader]--
	for _, l := range r.lanes {
		l.flying = false
		switch answer, answered := answers[l.partition]; {
		case !encoded:
			s.fail(l, err)
		case answered:
			s.settle(l, answer, now)
		default:
			s.settle(l, cmp.Or(err, error(kerr.NetworkException)), now)
		}
	}
	s.poke()
}

// settle acts on what became of a lane's first batch. Its sequence lets one whose fate is unknown be sent again.
func (s *sender) settle(l *lane, err error, now time.Time) {
	code, refused := errors.AsType[*kerr.Error](err)
	switch {
	case err == nil || code == kerr.DuplicateSequenceNumber:
		s.outcome.delivered += len(l.packs[0].lines)
		s.buffered -= l.packs[0].builder.Size()
		s.served[l.leader] = now
		l.advance(now)
		s.room.Broadcast()
	case !refused || client.Passes(err) || l.renew(code):
		l.doubtful = l.doubtful || code != kerr.NotLeaderForPartition
		l.backOff(now)
		s.stale = true
	case code == kerr.MessageTooLarge && len(l.packs[0].lines) > 1 && !l.doubtful:
		s.halve(l)
	default:
		s.fail(l, err)
	}
}

// halve makes two batches of one that was too large, and later ones no larger.
// A user who may not read the topic's settings learns its limit in no other way.
func (s *sender) halve(l *lane) {
	s.fullBytes = min(s.fullBytes, l.packs[0].builder.Size()/2)
	halves, err := l.packs[0].halves(s.codec)
	if err != nil {
		s.fail(l, err)
		return
	}
	s.buffered += halves[0].builder.Size() + halves[1].builder.Size() - l.packs[0].builder.Size()
	l.packs = slices.Replace(l.packs, 0, 1, halves[:]...)
}

// refresh keeps the old layout if there is no new one. The lanes that it fails then run out of time.
func (s *sender) refresh() {
	topic, err := s.cluster.layout(s.ctx)
	s.mu.Lock()
	if err == nil {
		s.adopt(topic)
	}
	s.mu.Unlock()
	s.poke()

	clock.Sleep(s.ctx, backoffStep)
	s.mu.Lock()
	s.refreshing = false
	s.mu.Unlock()
	s.poke()
}

func (s *sender) identify() {
	for failures := 1; ; failures++ {
		id, err := s.cluster.newProducerID(s.ctx)
		if _, refused := errors.AsType[*kerr.Error](err); err == nil || refused && !client.Passes(err) {
			s.mu.Lock()
			s.producer, s.identified, s.identityErr = id, err == nil, err
			s.mu.Unlock()
			s.poke()
			return
		}
		if !clock.Sleep(s.ctx, min(time.Duration(failures)*backoffStep, maxBackoff)) {
			return
		}
	}
}
