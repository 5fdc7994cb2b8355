package replica

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// firstScrubDelay is short enough that a node which restarts often still scrubs.
	firstScrubDelay = 10 * time.Minute
	// scrubStepBytes is how much is read between looks at the clock.
	scrubStepBytes = 256 << 10
)

// scrub reads every log again and again, slowly, so that damage is found while good copies remain.
func (m *Manager) scrub(ctx context.Context) {
	var rate pacer
	unpaced := 0
	pace := func(bytes int) bool {
		unpaced += bytes
		if unpaced >= scrubStepBytes {
			rate.delay(m.Settings().ScrubBytesPerSecond, time.Now()) // time that has passed earns nothing
			rate.spend(unpaced)
			unpaced = 0
			for {
				if delay := rate.delay(m.Settings().ScrubBytesPerSecond, time.Now()); delay <= 0 ||
					!clock.Sleep(ctx, delay) {
					break
				}
			}
		}
		return ctx.Err() == nil
	}
	wait := min(firstScrubDelay, m.Settings().ScrubInterval)
	for ; clock.Sleep(ctx, max(wait, time.Millisecond)); wait = m.Settings().ScrubInterval {
		ids := m.Store.Replicas()
		// A pass that a restart cuts short must not always miss the same logs.
		rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		for _, id := range ids {
			if p := m.partitionOf(id); p != nil && m.Settings().ScrubBytesPerSecond > 0 && ctx.Err() == nil {
				p.scrub(0, pace)
			}
		}
	}
}

// scrub is long work that changes nothing, so it does not hold up a change of role.
func (p *Partition) scrub(from kafka.Offset, pace func(bytes int) bool) {
	if a, l, err := p.acquireLog(); err == nil {
		a.releaseRole()
		defer a.endScan()
		_ = a.kafkaError(l.Records().Scrub(from, pace)) // notes damage
	}
}

// scrubNear checks what a follower has just refused.
func (p *Partition) scrubNear(offset kafka.Offset) {
	left := 2 * frameBytes
	p.scrub(offset, func(bytes int) bool {
		left -= bytes
		return left > 0
	})
}
