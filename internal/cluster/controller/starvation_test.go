package controller

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
)

// quickDecision is how long each change of a churn takes to decide, on the bubble's clock.
const quickDecision = 20 * time.Millisecond

// churn has some clients of a node change the metadata without a pause, until stop is called.
func (c *cluster) churn(through kafka.NodeID, clients int) (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			for ctx.Err() == nil {
				_ = c.members[through].AlterSettings(ctx, ClusterTarget(), false, slowEdit(quickDecision))
			}
		})
	}
	time.Sleep(time.Second)
	return func() {
		cancel()
		running.Wait()
	}
}

// slowEdit always changes something, and takes a while to decide on it.
func slowEdit(takes time.Duration) Edit {
	return func(settings map[string]string) (map[string]string, error) {
		time.Sleep(takes)
		edits, _ := strconv.Atoi(settings["edits"]) // none at first
		settings["edits"] = strconv.Itoa(edits + 1)
		return settings, nil
	}
}

func TestSlowDecisionWinsAgainstQuickOnes(t *testing.T) {
	for _, slow := range []time.Duration{10 * quickDecision, 3 * electionTimeout} {
		for role, name := range []string{"the active controller", "another node"} {
			t.Run(slow.String()+" on "+name, func(t *testing.T) {
				withCluster(t, func(t *testing.T, c *cluster) {
					active, second, _ := c.roles()
					decider := []kafka.NodeID{active, second}[role]
					for _, id := range without(everyNode, decider) {
						defer c.churn(id, 2)()
					}
					start := time.Now()
					testutil.Must(t,
						c.members[decider].AlterSettings(t.Context(), ClusterTarget(), false, slowEdit(slow)))
					wantBetween(t, "the decision", time.Since(start), slow, 6*slow)
				})
			})
		}
	}
}

func TestFencingDoesNotQueueBehindClients(t *testing.T) {
	withCluster(t, func(_ *testing.T, c *cluster) {
		active, second, crashed := c.roles()
		defer c.churn(active, 200)()
		defer c.churn(second, 200)()
		c.members[crashed].kill()
		c.awaitFenced(active, crashed, 0, 10*firstRedial+3*quickDecision)
	})
}

// stall has a node lose a race, claim a turn, and then sit on it until resume is called.
func (c *cluster) stall(id, rival kafka.NodeID) (resume func()) {
	resumed, attempts := make(chan struct{}), 0
	var deciding sync.WaitGroup
	deciding.Go(func() {
		_ = c.members[id].AlterSettings(c.t.Context(), ClusterTarget(), false,
			func(settings map[string]string) (map[string]string, error) {
				attempts++
				if attempts == 1 {
					testutil.Must(c.t,
						c.members[rival].AlterSettings(c.t.Context(), ClusterTarget(), false, slowEdit(0)))
				} else {
					<-resumed
				}
				return slowEdit(0)(settings)
			})
	})
	time.Sleep(quickDecision)
	return func() {
		close(resumed)
		deciding.Wait()
	}
}

func TestANodeThatSitsOnItsTurnHoldsUpOthersOnlyBriefly(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		_, second, third := c.roles()
		defer c.stall(second, third)()
		start := time.Now()
		testutil.Must(t, c.members[third].AlterSettings(t.Context(), ClusterTarget(), false, slowEdit(0)))
		wantBetween(t, "the other node's decision", time.Since(start), electionTimeout/2, 2*electionTimeout)
	})
}

func TestFencingInterruptsATurn(t *testing.T) {
	withCluster(t, func(_ *testing.T, c *cluster) {
		active, second, crashed := c.roles()
		defer c.stall(second, active)()
		c.members[crashed].kill()
		c.awaitFenced(active, crashed, 0, 10*firstRedial)
	})
}
