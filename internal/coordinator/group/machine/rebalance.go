package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// minRebalanceExtension keeps a group whose members asked for no rebalance timeout from spinning.
const minRebalanceExtension = time.Second

// gathering delays an empty group's first generation while members keep
// arriving, so that an application's start costs one rebalance (KIP-134).
type gathering struct {
	grew bool      // since the phase timer was last set
	end  time.Time // the first member's rebalance timeout
}

// rebalance starts a rebalance unless one is being prepared, and ends its join phase if it can.
func (g *group) rebalance(reason string) {
	switch g.state {
	case Empty:
		g.gathering = &gathering{end: g.m.env.Now.Add(g.rebalanceTimeout())}
		g.prepare(reason, g.m.env.Config.InitialRebalanceDelay)
	case Completing:
		for _, mb := range g.members {
			mb.assignment = nil // the generation that is given up assigned nothing
		}
		fallthrough
	case Stable:
		g.refuseSyncs(kerr.RebalanceInProgress)
		g.prepare(reason, g.rebalanceTimeout())
	default:
	}
	g.finishJoinIfReady()
}

func (g *group) prepare(reason string, timeout time.Duration) {
	g.enter(Preparing)
	g.m.arm(&g.phase, timeout)
	g.notify("group is rebalancing", reason)
}

func (g *group) finishJoinIfReady() {
	if g.state == Preparing && g.gathering == nil && g.joining == len(g.members) && len(g.pending) == 0 {
		g.finishJoin()
	}
}

func (g *group) phaseTimedOut() {
	switch {
	case g.state != Preparing:
		g.evictUnsynced()
	case g.gathering != nil && g.gathering.grew && g.gathering.end.After(g.m.env.Now):
		g.gathering.grew = false
		g.m.arm(&g.phase, min(g.m.env.Config.InitialRebalanceDelay, g.gathering.end.Sub(g.m.env.Now)))
	default:
		g.finishJoin()
	}
}

// finishJoin ends the join phase. Dynamic members that are not back are
// dropped; static ones keep their place until their session ends.
func (g *group) finishJoin() {
	g.gathering = nil
	for _, mb := range g.roster() {
		if mb.join == 0 && mb.instanceID == nil {
			g.evict(mb, "it did not rejoin within the rebalance timeout")
		}
	}
	switch {
	case len(g.members) == 0:
		g.becomeEmpty()
	case g.joining == 0: // nobody could lead
		g.m.arm(&g.phase, max(g.rebalanceTimeout(), minRebalanceExtension))
	default:
		g.beginGeneration()
	}
}

func (g *group) beginGeneration() {
	roster := g.roster()
	if g.leader == nil || g.leader.join == 0 {
		g.leader = roster[slices.IndexFunc(roster, func(mb *member) bool { return mb.join != 0 })]
	}
	g.generation++
	g.protocol = elect(g.ballots(nil))
	g.readSubscriptions()
	g.enter(Completing)
	g.m.arm(&g.phase, g.rebalanceTimeout())
	for _, mb := range roster {
		mb.newcomer, mb.owesSync = false, true
		if mb.join != 0 {
			g.answerJoin(mb, g.welcome(mb))
			g.touch(mb)
		}
	}
}

func (g *group) becomeEmpty() {
	g.m.disarm(&g.phase)
	g.generation++
	g.protocol = ""
	g.readSubscriptions()
	g.enter(Empty)
	g.notify("group is empty", "")
	g.store(g.snapshot(nil), g.retryUpkeep)
}

// evictUnsynced drops members that joined and never asked for their assignment.
// They may be heartbeating, but nobody reads their partitions.
func (g *group) evictUnsynced() {
	before := len(g.members)
	for _, mb := range g.roster() {
		if mb.owesSync {
			g.evict(mb, "it did not ask for its assignment within the rebalance timeout")
		}
	}
	if len(g.members) < before {
		g.rebalance("members did not ask for their assignment")
	}
}

func (g *group) evict(mb *member, reason string) {
	g.notify("member removed", fmt.Sprintf("%s: %s", mb.id, reason))
	g.remove(mb)
}
