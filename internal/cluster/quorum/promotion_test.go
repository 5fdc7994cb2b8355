package quorum

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"
)

// A learner that is slower than the voters never has the very last entry, for as long as entries keep coming.
func TestLearnersArePromotedUnderConstantChanges(t *testing.T) {
	inBubble(t, func(c *cluster) {
		first := c.founders(2)
		c.start(first...)
		leader := c.awaitLeader(first...)
		learner := except(first, leader)[0]
		leader.writeTime.Store(int64(20 * time.Millisecond))
		learner.writeTime.Store(int64(100 * time.Millisecond))

		ctx, stop := context.WithCancel(c.Context())
		var changer sync.WaitGroup
		defer changer.Wait()
		defer stop()
		changer.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				_ = leader.q().Commit(ctx, creation(leader.q(), fmt.Sprint(i), 0)) // only the traffic matters
			}
		})

		c.joiner(2, leader).writeTime.Store(int64(100 * time.Millisecond))
		c.wantMembership(leader, "[0 1 2] of which [0 1 2] vote")
	})
}
