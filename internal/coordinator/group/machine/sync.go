package machine

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// SyncRequest is a SyncGroup request. The machine copies the bytes that it keeps.
type SyncRequest struct {
	Claim
	ProtocolType *string           // checked if set
	Protocol     *string           // likewise
	Assignments  map[string][]byte // by member id, from the leader
}

// SyncResult is a SyncGroup reply.
type SyncResult struct {
	Err          error
	ProtocolType string
	Protocol     string
	Assignment   []byte
}

// Sync asks for a member's assignment. The reply bears ticket, and comes once
// the leader's assignment is stored or the generation is given up.
func (m *Machine) Sync(env Env, ticket Ticket, req SyncRequest) Effects {
	m.begin(env)
	g, mb, err := m.verify(req.Claim)
	if err == nil {
		err = g.sync(mb, ticket, req)
	}
	if err != nil {
		m.replySync(ticket, SyncResult{Err: err})
	}
	return m.end()
}

func (m *Machine) replySync(ticket Ticket, result SyncResult) {
	m.effects.Syncs = append(m.effects.Syncs, Reply[SyncResult]{ticket, result})
}

func (g *group) sync(mb *member, ticket Ticket, req SyncRequest) error {
	if req.ProtocolType != nil && *req.ProtocolType != g.protocolType ||
		req.Protocol != nil && *req.Protocol != g.protocol {
		return kerr.InconsistentGroupProtocol
	}
	if g.state == Preparing {
		return kerr.RebalanceInProgress
	}
	g.answerSync(mb, SyncResult{Err: kerr.RebalanceInProgress}) // superseded
	mb.sync, mb.owesSync = ticket, false
	switch {
	case g.state == Stable:
		g.sendAssignment(mb)
	case mb == g.leader:
		g.assign(g.amendAssignments(req.Assignments))
	}
	return nil
}

// assign stores the leader's decision and then hands it out. A member that it leaves out gets nothing.
func (g *group) assign(assignments map[string][]byte) {
	next := g.snapshot(func(mb *member) []byte { return bytes.Clone(assignments[mb.id]) })
	g.store(next, func(err error) {
		if err != nil {
			g.refuseSyncs(err)
			g.rebalance("the assignment could not be stored")
			return
		}
		g.enter(Stable)
		g.notify("group is stable", fmt.Sprintf("members=%d protocol=%s", len(g.members), g.protocol))
		for _, stored := range next.Members {
			mb := g.members[stored.ID]
			mb.assignment = stored.Assignment
			g.sendAssignment(mb)
		}
	})
}

func (g *group) sendAssignment(mb *member) {
	g.answerSync(mb, SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: mb.assignment})
}

func (g *group) refuseSyncs(err error) {
	for _, mb := range g.roster() {
		g.answerSync(mb, SyncResult{Err: err})
	}
}
