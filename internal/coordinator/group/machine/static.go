package machine

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
)

// joinStatic handles a process that has an instance id and no member id yet
// (KIP-345). It takes the place of any member with that instance id.
//
// If the log names the instance, the new member id is stored first, even during
// a rebalance. Otherwise a new coordinator would know only the old id and fence
// the new one, which clients treat as fatal.
func (g *group) joinStatic(ticket Ticket, req JoinRequest, p profile) error {
	old := g.instances[*p.instanceID]
	if err := g.checkStatic(old, p); err != nil {
		return err
	}
	seamless := old != nil && g.state == Stable && elect(append(g.ballots(old), p.protocols)) == g.protocol
	proceed := func(err error) {
		switch {
		case err != nil:
			g.m.replyJoin(ticket, RefuseJoin("", err))
		case old == nil:
			g.admit(ticket, req.ProtocolType, p)
		case seamless:
			g.m.replyJoin(ticket, g.takeOver(old, p, req.CanSkipAssignment))
		default:
			g.replace(old, p)
			g.parkJoin(old, ticket)
			g.rebalance(fmt.Sprintf("static member %s returned", p.id))
		}
	}
	if next := g.storedWith(p, seamless); next != nil {
		g.store(next, proceed)
	} else {
		proceed(nil)
	}
	return nil
}

func (g *group) checkStatic(old *member, p profile) error {
	switch {
	case old == nil:
		return g.checkNewcomer(p)
	case g.crowdedOut(old):
		return g.refuseAsFull()
	default:
		return g.checkRoom(p.cost() - old.cost())
	}
}

// storedWith returns the stored membership with p in its instance's place, or
// nil if it has none. A subscription that awaits a rebalance is left out, lest
// it look assigned.
func (g *group) storedWith(p profile, withSubscription bool) *record.Membership {
	if g.stored == nil {
		return nil
	}
	i := slices.IndexFunc(g.stored.Members, func(stored record.Member) bool {
		return stored.InstanceID != nil && *stored.InstanceID == *p.instanceID
	})
	if i < 0 {
		return nil
	}
	next, was := *g.stored, g.stored.Members[i]
	subscription := was.Subscription
	if withSubscription {
		subscription = p.metadata(g.protocol)
	}
	next.Members = slices.Clone(next.Members)
	next.Members[i] = p.toRecord(subscription, was.Assignment)
	if next.Leader == was.ID {
		next.Leader = p.id
	}
	return &next
}

// replace hands a member's place to a new process and fences the old one.
func (g *group) replace(mb *member, p profile) {
	g.refuseParked(mb, kerr.FencedInstanceID)
	g.notify("static member replaced", fmt.Sprintf("%s by %s", mb.id, p.id))
	g.update(mb, p)
	g.touch(mb)
}

// takeOver replaces a member of a stable group without a rebalance. A returning
// leader must not assign, as nobody would hear of it: one that cannot be told so
// is given its old id as the leader's, and takes itself for a follower.
func (g *group) takeOver(mb *member, p profile, canSkipAssignment bool) JoinResult {
	formerLeader := g.leader.id
	g.replace(mb, p)
	result := g.welcome(mb)
	if canSkipAssignment {
		result.SkipAssignment = mb == g.leader
	} else {
		result.Leader, result.Members = formerLeader, nil
	}
	return result
}
