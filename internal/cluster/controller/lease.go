package controller

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/latest"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// renewalsPerLease lets a node ride out the loss of the quorum for nearly a whole lease.
const renewalsPerLease = 10

// triesBeforeLoss is 2 because a pause of this process spoils the try that it interrupts, whatever
// became of the quorum.
const triesBeforeLoss = 2

const forever time.Duration = math.MaxInt64

var errNoLease = errors.New("this node has lost touch with the cluster's quorum, so its metadata may be out of date")

// lease is a deadline rather than a flag, so that it has already lapsed when a paused process resumes.
type lease struct {
	origin   time.Time
	end      atomic.Int64 // as a span from origin
	renewals *latest.Value[renewal]
}

// renewal is how the last try to renew the lease came out.
type renewal struct {
	failures int       // in a row
	lostAt   time.Time // when the node concluded that it has lost the quorum; zero unless it has
}

// noteTry is called by one goroutine.
func (l *lease) noteTry(err error) {
	last, next := l.renewals.Get(), renewal{}
	if err != nil {
		next.failures = last.failures + 1
		next.lostAt = last.lostAt
	}
	if next.lostAt.IsZero() && next.failures >= triesBeforeLoss && l.left() <= 0 {
		next.lostAt = time.Now()
	}
	l.renewals.Set(next)
}

func (l *lease) start() {
	l.origin = time.Now()
	l.set(forever)
	l.renewals = latest.New(renewal{})
}

func (l *lease) now() time.Duration    { return time.Since(l.origin) }
func (l *lease) set(end time.Duration) { l.end.Store(int64(end)) }

// left is not positive once the lease has lapsed.
func (l *lease) left() time.Duration {
	end := time.Duration(l.end.Load())
	if end == forever {
		return forever
	}
	return end - l.now()
}

// Leased reports whether the quorum has lately confirmed that this node's image
// is current. A node without that must send its clients elsewhere.
func (c *Controller) Leased() bool { return c.lease.left() > 0 }

// AwaitLease returns true once the node has a lease. It gives up when ctx ends, or patience after the
// node has concluded that it has lost the quorum. A node that is cut off does so about when its
// lease lapses. One that was paused first tries for up to a lease, and most often succeeds.
func (c *Controller) AwaitLease(ctx context.Context, patience time.Duration) bool {
	for {
		// In this order, so that a renewal between the two is not missed.
		last, triedAgain := c.lease.renewals.Watch()
		if c.Leased() {
			return true
		}
		limit := c.options.Settings().Lease // no try takes that long while Run runs
		if !last.lostAt.IsZero() {
			limit = min(limit, patience-time.Since(last.lostAt))
		}
		if limit <= 0 {
			return false
		}
		select {
		case <-triedAgain:
		case <-time.After(limit):
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// AwaitLoss returns true after the first try to renew the lease that fails a span or more after
// the node concluded that it has lost the quorum. It returns false when ctx ends.
func (c *Controller) AwaitLoss(ctx context.Context, span time.Duration) bool {
	_, lost := c.lease.renewals.Await(ctx, func(r renewal) bool {
		return !r.lostAt.IsZero() && time.Since(r.lostAt) >= span
	})
	return lost
}

// AwaitReturn returns true once the quorum answers the node again, and false when ctx ends.
func (c *Controller) AwaitReturn(ctx context.Context) bool {
	_, returned := c.lease.renewals.Await(ctx, func(r renewal) bool { return r.failures == 0 })
	return returned
}

// ReadIndex returns once the node's image holds every change that was committed
// before the call. It waits no longer than the lease lasts.
func (c *Controller) ReadIndex(ctx context.Context) error {
	switch left := c.lease.left(); {
	case left <= 0:
		return errNoLease
	case left < forever:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left)
		defer cancel()
	}
	return c.options.Quorum.ReadIndex(ctx)
}

// keepLease renews the lease with a read index, and counts it from before the question was asked.
func (c *Controller) keepLease(ctx context.Context) {
	held := true
	for c.awaitImage(ctx, c.inCompany) != nil {
		settings := c.options.Settings()
		pause := settings.Lease / renewalsPerLease
		var err error
		if c.soleVoter() {
			c.lease.set(forever)
		} else {
			err = c.renewLease(ctx, settings.Lease)
		}
		c.lease.noteTry(err)
		if err != nil {
			pause = min(pause, settings.HeartbeatInterval)
		}
		if ctx.Err() == nil && held != c.Leased() {
			held = !held
			c.logLease(held)
		}
		clock.Sleep(ctx, pause)
	}
}

func (c *Controller) renewLease(ctx context.Context, span time.Duration) error {
	end := c.lease.now() + span
	if c.lease.left() == forever {
		c.lease.set(end)
	}
	ctx, cancel := context.WithTimeout(ctx, span/2)
	defer cancel()
	err := c.options.Quorum.ReadIndex(ctx)
	if err == nil {
		c.lease.set(end)
	}
	return err
}

func (c *Controller) logLease(held bool) {
	if held {
		c.options.Logger.Info("in touch with the quorum again")
	} else {
		c.options.Logger.Warn(
			"lost touch with the quorum; this node turns clients away until it reaches a majority of the voters")
	}
}

// soleVoter reports whether nothing can be committed without this node.
func (c *Controller) soleVoter() bool {
	_, voters := c.options.Quorum.Members()
	return slices.Equal(voters, []kafka.NodeID{c.self})
}

// inCompany is false for a lasting cluster of one, in which no timer runs.
func (c *Controller) inCompany(image *metadata.Image) bool {
	return len(image.Nodes()) > 1 || !c.soleVoter() || c.lease.left() != forever
}
