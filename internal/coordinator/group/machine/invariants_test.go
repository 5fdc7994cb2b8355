package machine

import (
	"maps"
	"reflect"
	"slices"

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
			w.t.Fatalf("group %+v in generation %d: %s",
				g.membership.summary(), g.membership.groupMetadata().Generation, problem)
		}
		memberBytes += g.memberBytes
		armed += g.armedTimers()
		for _, committed := range g.offsets.committed {
			if committers[committed.TopicID] == nil {
				committers[committed.TopicID] = make(map[*group]int)
			}
			committers[committed.TopicID][g]++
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
		w.t.Fatalf("the index of offsets by topic is %v, want %v", m.committers, committers)
	}
}

// checkedMembership is what every type of group adds for these checks.
type checkedMembership interface {
	timers() []*timer
	problemWith(replayed membership) string
}

func (g *group) armedTimers() int {
	armed := 0
	for _, t := range append(g.membership.(checkedMembership).timers(), &g.expiry, &g.upkeep, &g.holds.review) {
		if t.armed {
			armed++
		}
	}
	return armed
}

func (g *group) problem(replayed *group) string {
	encode := func(m *record.GroupMetadata) record.Raw { return record.Group{Value: m}.Encode(extra.InHeaders) }
	switch {
	case replayed == nil || !maps.Equal(g.offsets.committed, replayed.offsets.committed) ||
		g.membership.groupType() != replayed.membership.groupType() ||
		!reflect.DeepEqual(encode(g.stored), encode(replayed.stored)):
		return "memory and log differ"
	case g.membership.isEmpty() && !g.expiry.armed:
		return "it would never expire"
	case g.membership.unsaved() && !g.upkeep.armed:
		return "it would never be stored as empty"
	}
	for _, committed := range g.offsets.committed {
		if _, dated := g.stored.FirstUse[committed.TopicID]; !dated {
			return "an offset's topic has no first use"
		}
	}
	return g.membership.(checkedMembership).problemWith(replayed.membership)
}

func (c *classicGroup) timers() []*timer {
	all := append(slices.Collect(maps.Values(c.pendingMembers)), &c.phase)
	for _, mb := range c.members {
		all = append(all, &mb.session)
	}
	return all
}

func (c *classicGroup) problemWith(membership) string {
	switch {
	case c.state == Empty && len(c.members) > 0:
		return "the state does not fit the members"
	case (c.state == PreparingRebalance || c.state == CompletingRebalance) && !c.phase.armed:
		return "the rebalance has no deadline"
	case (c.state == CompletingRebalance || c.state == Stable) &&
		(c.leader == nil || c.members[c.leader.id] != c.leader):
		return "it has no leader"
	}
	if c.state == Stable {
		live := c.snapshot()
		if live.Generation != c.stored.Generation || live.Leader != c.stored.Leader ||
			!maps.Equal(holdings(live), holdings(c.stored)) {
			return "its assignment is not the stored one"
		}
	}
	return c.memberProblem()
}

// classicMembers returns a group's members in id order, or none if it is of another type.
func (m *Machine) classicMembers(groupID string) []*classicMember {
	if c, isClassic := groupAs[*classicGroup](m, groupID); isClassic {
		return c.sortedMembers()
	}
	return nil
}

func holdings(m *record.GroupMetadata) map[string][2]string {
	byID := make(map[string][2]string)
	for _, member := range m.Members {
		byID[member.ID] = [2]string{string(member.Subscription), string(member.Assignment)}
	}
	return byID
}

func (c *classicGroup) memberProblem() string {
	joining := 0
	static := 0
	bytes := 0
	support := make(map[string]int)
	for id, mb := range c.members {
		switch {
		case id != mb.id, mb.instanceID != nil && c.staticMembers[*mb.instanceID] != mb:
			return "a member is filed under the wrong id"
		case !mb.session.armed && mb.join == 0 && mb.sync == 0:
			return "a member would never time out"
		case mb.join != 0 && c.state != PreparingRebalance, mb.sync != 0 && c.state != CompletingRebalance:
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
	for id := range c.pendingMembers {
		bytes += pendingCost(id)
	}
	if joining != c.joining || static != len(c.staticMembers) || bytes != c.memberBytes ||
		!maps.Equal(support, c.support) {
		return "its counts are wrong"
	}
	return ""
}
