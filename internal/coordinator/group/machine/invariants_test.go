package machine

import (
	"maps"
	"reflect"

	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// checkInvariants fails unless the machine agrees with itself and with its log.
func checkInvariants(w *world) {
	w.t.Helper()
	m, replayed := w.machine, w.replayed()
	if m.Len() != replayed.Len() {
		w.t.Fatalf("%d groups in memory, %d in the log", m.Len(), replayed.Len())
	}
	memberBytes, armed := 0, 0
	committers := make(map[kafka.TopicID]map[*group]int)
	for id, g := range m.groups {
		if problem := g.problem(replayed.groups[id]); problem != "" {
			w.t.Fatalf("group %s, %s in generation %d: %s", id, g.state, g.generation, problem)
		}
		memberBytes += g.memberBytes
		armed += g.armedTimers()
		for _, position := range g.positions {
			if committers[position.TopicID] == nil {
				committers[position.TopicID] = make(map[*group]int)
			}
			committers[position.TopicID][g]++
		}
	}
	switch {
	case memberBytes != m.memberBytes:
		w.t.Fatalf("the groups are charged %d bytes, the machine %d", memberBytes, m.memberBytes)
	case m.assignedBytes != replayed.assignedBytes:
		w.t.Fatalf("assignments are charged %d bytes, and %d after a replay", m.assignedBytes, replayed.assignedBytes)
	case armed != len(m.timers):
		w.t.Fatalf("the groups have %d deadlines, the machine %d", armed, len(m.timers))
	case !maps.EqualFunc(committers, m.committers, maps.Equal):
		w.t.Fatalf("the index of positions by topic is %v, want %v", m.committers, committers)
	}
}

func (g *group) armedTimers() int {
	all := []*timer{&g.phase, &g.expiry, &g.upkeep, &g.holds.review}
	for _, mb := range g.members {
		all = append(all, &mb.session)
	}
	all = append(all, g.consumer.timers()...)
	armed := len(g.pending)
	for _, t := range all {
		if t.armed {
			armed++
		}
	}
	return armed
}

func (g *group) problem(replayed *group) string {
	encode := func(m *record.Membership) record.Raw { return record.Group{Membership: m}.Encode(extra.InHeaders) }
	switch {
	case replayed == nil || !maps.Equal(g.positions, replayed.positions) ||
		!reflect.DeepEqual(encode(g.stored), encode(replayed.stored)):
		return "memory and log differ"
	case g.state == Empty && len(g.members) > 0:
		return "the state does not fit the members"
	case (g.state == Preparing || g.state == Completing) && !g.phase.armed:
		return "the rebalance has no deadline"
	case g.state == Empty && !g.expiry.armed:
		return "it would never expire"
	case g.unsaved() && !g.upkeep.armed:
		return "it would never be stored as empty"
	case g.consumer != nil:
		return g.consumer.consumerProblem(replayed.consumer)
	case (g.state == Completing || g.state == Stable) && (g.leader == nil || g.members[g.leader.id] != g.leader):
		return "it has no leader"
	}
	if g.state == Stable {
		live := g.snapshot(func(mb *member) []byte { return mb.assignment })
		if live.Generation != g.stored.Generation || live.Leader != g.stored.Leader ||
			!maps.Equal(holdings(live), holdings(g.stored)) {
			return "its assignment is not the stored one"
		}
	}
	for _, position := range g.positions {
		if _, dated := g.stored.FirstUse[position.TopicID]; !dated {
			return "a position's topic has no first use"
		}
	}
	return g.memberProblem()
}

func holdings(m *record.Membership) map[string][2]string {
	byID := make(map[string][2]string)
	for _, member := range m.Members {
		byID[member.ID] = [2]string{string(member.Subscription), string(member.Assignment)}
	}
	return byID
}

func (g *group) memberProblem() string {
	joining := 0
	static := 0
	bytes := 0
	support := make(map[string]int)
	for id, mb := range g.members {
		switch {
		case id != mb.id, mb.instanceID != nil && g.instances[*mb.instanceID] != mb:
			return "a member is filed under the wrong id"
		case !mb.session.armed && mb.join == 0 && mb.sync == 0:
			return "a member would never time out"
		case mb.join != 0 && g.state != Preparing, mb.sync != 0 && g.state != Completing:
			return "a request is parked in a state that will not answer it"
		}
		if mb.join != 0 {
			joining++
		}
		if mb.instanceID != nil {
			static++
		}
		for _, protocol := range mb.protocols {
			support[protocol.Name]++
		}
		bytes += mb.cost()
	}
	for id := range g.pending {
		bytes += pendingCost(id)
	}
	if joining != g.joining || static != len(g.instances) || bytes != g.memberBytes || !maps.Equal(support, g.support) {
		return "its counts are wrong"
	}
	return ""
}
