package machine

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Heartbeat keeps a member's session alive, and tells it when to rejoin.
func (m *Machine) Heartbeat(env Env, claim Claim) error {
	m.begin(env)
	g, mb, err := m.verify(claim)
	if err != nil {
		return err
	}
	g.touch(mb)
	if g.state == Preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave removes members and returns an outcome for each. An operator may name a
// static member by its instance id alone.
func (m *Machine) Leave(env Env, groupID string, leavers []Identity) ([]error, Effects) {
	m.begin(env)
	outcomes := make([]error, len(leavers))
	g := m.groups[groupID]
	if g == nil {
		for i := range outcomes {
			outcomes[i] = kerr.UnknownMemberID
		}
		return outcomes, m.end()
	}
	if g.consumer != nil {
		outcomes = g.consumer.removeConsumers(leavers)
		return outcomes, m.end()
	}
	for i, who := range leavers {
		outcomes[i] = g.leave(who)
	}
	if g.state != Empty && slices.Contains(outcomes, nil) {
		g.rebalance("members left")
	}
	return outcomes, m.end()
}

func (g *group) leave(who Identity) error {
	if g.pending[who.MemberID] != nil {
		g.removePending(who.MemberID)
		return nil
	}
	if who.MemberID == "" && who.InstanceID != nil && g.instances[*who.InstanceID] != nil {
		who.MemberID = g.instances[*who.InstanceID].id
	}
	mb, err := g.identify(who)
	if err != nil {
		return err
	}
	g.evict(mb, "it left")
	return nil
}

// touch starts a member's session anew. A newcomer's deadline stands.
func (g *group) touch(mb *member) {
	if !mb.newcomer {
		g.m.arm(&mb.session, mb.sessionTimeout)
	}
}

// sessionTimedOut spares a member that is waiting for us, since it cannot
// heartbeat meanwhile. Its session starts again with the reply.
func (g *group) sessionTimedOut(mb *member) {
	if !mb.newcomer && (mb.join != 0 || mb.sync != 0) {
		return
	}
	g.evict(mb, "its session timed out")
	g.rebalance(fmt.Sprintf("member %s timed out", mb.id))
}
