package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// minRebalanceExtension keeps a group whose members asked for no rebalance timeout from spinning.
const minRebalanceExtension = time.Second

// initialDelay delays an empty group's first generation while members keep
// arriving, so that an application's start costs one rebalance (KIP-134).
type initialDelay struct {
	grew bool      // since the phase timer was last set
	end  time.Time // the first member's rebalance timeout
}

// rebalance starts a rebalance unless one is being prepared, and ends its join phase if it can.
func (c *classicGroup) rebalance(reason string) {
	switch c.state {
	case Empty:
		c.initialDelay = &initialDelay{end: c.m.env.Now.Add(c.rebalanceTimeout())}
		c.prepareRebalance(reason, c.m.env.Config.InitialRebalanceDelay)
	case CompletingRebalance:
		for _, mb := range c.members {
			mb.assignment = nil // the generation that is given up assigned nothing
		}
		fallthrough
	case Stable:
		c.refuseSyncs(kerr.RebalanceInProgress)
		c.prepareRebalance(reason, c.rebalanceTimeout())
	default:
	}
	c.finishJoinIfReady()
}

func (c *classicGroup) prepareRebalance(reason string, timeout time.Duration) {
	c.transitionTo(PreparingRebalance)
	c.m.arm(&c.phase, timeout)
	c.notify("group is rebalancing", reason)
}

func (c *classicGroup) finishJoinIfReady() {
	if c.state == PreparingRebalance && c.initialDelay == nil && c.joining == len(c.members) &&
		len(c.pendingMembers) == 0 {
		c.finishJoin()
	}
}

func (c *classicGroup) phaseTimedOut() {
	switch {
	case c.state != PreparingRebalance:
		c.evictUnsynced()
	case c.initialDelay != nil && c.initialDelay.grew && c.initialDelay.end.After(c.m.env.Now):
		c.initialDelay.grew = false
		c.m.arm(&c.phase, min(c.m.env.Config.InitialRebalanceDelay, c.initialDelay.end.Sub(c.m.env.Now)))
	default:
		c.finishJoin()
	}
}

// finishJoin ends the join phase. Dynamic members that are not back are
// dropped; static ones keep their place until their session ends.
func (c *classicGroup) finishJoin() {
	c.initialDelay = nil
	for _, mb := range c.sortedMembers() {
		if mb.join == 0 && mb.instanceID == nil {
			c.evict(mb, "it did not rejoin within the rebalance timeout")
		}
	}
	switch {
	case len(c.members) == 0:
		c.becomeEmpty()
	case c.joining == 0: // nobody could lead
		c.m.arm(&c.phase, max(c.rebalanceTimeout(), minRebalanceExtension))
	default:
		c.beginGeneration()
	}
}

func (c *classicGroup) beginGeneration() {
	sorted := c.sortedMembers()
	if c.leader == nil || c.leader.join == 0 {
		c.leader = sorted[slices.IndexFunc(sorted, func(mb *classicMember) bool { return mb.join != 0 })]
	}
	c.generation++
	c.protocol = selectProtocol(c.ballots(nil))
	c.readSubscriptions()
	c.transitionTo(CompletingRebalance)
	c.m.arm(&c.phase, c.rebalanceTimeout())
	for _, mb := range sorted {
		mb.newcomer = false
		mb.owesSync = true
		if mb.join != 0 {
			c.answerJoin(mb, c.joinResult(mb))
			c.renewSession(mb)
		}
	}
}

func (c *classicGroup) becomeEmpty() {
	c.m.disarm(&c.phase)
	c.generation++
	c.protocol = ""
	c.readSubscriptions()
	c.transitionTo(Empty)
	c.notify("group is empty", "")
	c.store(c.snapshot(), c.retryUpkeep)
}

// evictUnsynced drops members that joined and never asked for their assignment.
// They may be heartbeating, but nobody reads their partitions.
func (c *classicGroup) evictUnsynced() {
	before := len(c.members)
	for _, mb := range c.sortedMembers() {
		if mb.owesSync {
			c.evict(mb, "it did not ask for its assignment within the rebalance timeout")
		}
	}
	if len(c.members) < before {
		c.rebalance("members did not ask for their assignment")
	}
}

func (c *classicGroup) evict(mb *classicMember, reason string) {
	c.notify("member removed", fmt.Sprintf("%s: %s", mb.id, reason))
	c.remove(mb)
}
