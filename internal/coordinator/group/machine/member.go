package machine

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// profile is what a member says about itself when it joins.
type profile struct {
	id               string
	instanceID       *string
	clientID         string
	clientHost       string
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []Protocol // most preferred first, each name once
}

// cost is what the member is charged against the limits on memory.
func (p *profile) cost() int {
	bytes := memberOverheadBytes + len(p.id) + len(p.clientID) + len(p.clientHost)
	if p.instanceID != nil {
		bytes += len(*p.instanceID)
	}
	for _, protocol := range p.protocols {
		bytes += protocolOverheadBytes + len(protocol.Name) + len(protocol.Metadata)
	}
	return bytes
}

func (p *profile) metadata(protocol string) []byte {
	for _, offered := range p.protocols {
		if offered.Name == protocol {
			return offered.Metadata
		}
	}
	return nil
}

type member struct {
	profile
	assignment []byte

	join, sync Ticket // parked requests
	newcomer   bool   // has not yet been part of a generation
	owesSync   bool   // has not yet asked for its assignment in this generation
	session    timer
}

func (g *group) add(p profile) *member {
	mb := &member{profile: p}
	mb.session.fire = func() { g.sessionTimedOut(mb) }
	g.index(mb)
	return mb
}

// update gives a member a new profile, which may have another id.
func (g *group) update(mb *member, p profile) {
	g.unindex(mb)
	mb.profile = p
	g.index(mb)
}

// remove drops a member. The caller sees to the rebalance.
func (g *group) remove(mb *member) {
	g.answerJoin(mb, RefuseJoin("", kerr.UnknownMemberID)) // without the id, which is void now
	g.answerSync(mb, SyncResult{Err: kerr.UnknownMemberID})
	g.m.disarm(&mb.session)
	g.unindex(mb)
	if g.leader == mb {
		g.leader = nil
	}
}

func (g *group) index(mb *member) {
	g.members[mb.id] = mb
	if mb.instanceID != nil {
		g.instances[*mb.instanceID] = mb
	}
	for _, protocol := range mb.protocols {
		g.support[protocol.Name]++
	}
	g.charge(mb.cost())
}

func (g *group) unindex(mb *member) {
	delete(g.members, mb.id)
	if mb.instanceID != nil {
		delete(g.instances, *mb.instanceID)
	}
	for _, protocol := range mb.protocols {
		g.support[protocol.Name]--
		if g.support[protocol.Name] == 0 {
			delete(g.support, protocol.Name)
		}
	}
	g.charge(-mb.cost())
}

// addPending remembers an id that a client must join with within its session timeout.
func (g *group) addPending(id string, timeout time.Duration) {
	g.pending[id] = &timer{fire: func() {
		g.removePending(id)
		g.finishJoinIfReady()
	}}
	g.m.arm(g.pending[id], timeout)
	g.charge(pendingCost(id))
}

func (g *group) removePending(id string) {
	g.m.disarm(g.pending[id])
	delete(g.pending, id)
	g.charge(-pendingCost(id))
}

func pendingCost(id string) int { return memberOverheadBytes + len(id) }

// parkJoin holds a join until the rebalance ends. A request that it supersedes is told to retry.
func (g *group) parkJoin(mb *member, ticket Ticket) {
	g.answerJoin(mb, RefuseJoin(mb.id, kerr.RebalanceInProgress))
	mb.join = ticket
	g.joining++
}

// answerJoin answers the member's parked join, if it has one.
func (g *group) answerJoin(mb *member, result JoinResult) {
	if mb.join == 0 {
		return
	}
	g.m.replyJoin(mb.join, result)
	mb.join = 0
	g.joining--
}

// answerSync answers the member's parked sync, if it has one. Its session starts again.
func (g *group) answerSync(mb *member, result SyncResult) {
	if mb.sync == 0 {
		return
	}
	g.m.replySync(mb.sync, result)
	mb.sync = 0
	g.touch(mb)
}

func (g *group) refuseParked(mb *member, err error) {
	g.answerJoin(mb, RefuseJoin(mb.id, err))
	g.answerSync(mb, SyncResult{Err: err})
}
