package quorum

import (
	"context"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/latest"
	"github.com/partita-log/partita/internal/cluster/metadata"
)

// maxPendingDeltas is how far the announcements may fall behind before they are merged into one.
const maxPendingDeltas = 64

// announcer tells the node of each new image, at the node's own pace.
type announcer struct {
	onDelta   func(metadata.Delta)
	announced *latest.Value[announcement]
	wake      chan struct{}

	mu      sync.Mutex // guards the rest
	pending []announcement
	since   time.Time // when the announcement in progress began; zero if there is none
}

// announcement is the image as of a Raft index.
type announcement struct {
	index uint64
	image *metadata.Image
	delta metadata.Delta // that led to the image, if one entry did
}

func newAnnouncer(onDelta func(metadata.Delta)) *announcer {
	return &announcer{
		onDelta: onDelta, announced: latest.New(announcement{image: metadata.Empty()}), wake: make(chan struct{}, 1),
	}
}

// begin announces where the log stands, in place of the steps that led there.
func (a *announcer) begin(s state) {
	a.pending = nil
	a.onDelta(metadata.Diff(metadata.Empty(), s.image))
	a.announced.Set(announcement{index: s.index, image: s.image})
}

func (a *announcer) add(next announcement) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.pending) == maxPendingDeltas {
		a.pending = nil
	}
	a.pending = append(a.pending, next)
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *announcer) take() (next announcement, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.pending) == 0 {
		a.pending, a.since = nil, time.Time{}
		return next, false
	}
	next = a.pending[0]
	a.pending = a.pending[1:]
	a.since = time.Now()
	return next, true
}

func (a *announcer) stuckFor(limit time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.since.IsZero() && time.Since(a.since) > limit
}

func (a *announcer) run(ctx context.Context) {
	for ctx.Err() == nil {
		if next, ok := a.take(); ok {
			a.announce(next)
			continue
		}
		select {
		case <-a.wake:
		case <-ctx.Done():
		}
	}
}

func (a *announcer) announce(next announcement) {
	switch last := a.announced.Get(); last.image {
	case next.image:
	case next.delta.Before:
		a.onDelta(next.delta)
	default:
		a.onDelta(metadata.Diff(last.image, next.image))
	}
	a.announced.Set(announcement{index: next.index, image: next.image})
}

// awaitAnnounced returns once the entry at index has been announced.
func (q *Quorum) awaitAnnounced(ctx context.Context, index uint64) error {
	for {
		announced, changed := q.announcer.announced.Watch()
		if announced.index >= index {
			return nil
		}
		if err := q.await(ctx, changed); err != nil {
			return err
		}
	}
}
