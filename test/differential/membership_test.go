package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	membershipAPIs = about(kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup)

	membershipScenarios = []scenario{
		{name: "rebalances", apis: membershipAPIs, run: rebalances},
		{name: "interrupted rebalances", apis: membershipAPIs, run: interruptedRebalances},
		{name: "bad members", apis: membershipAPIs, run: badMembers},
		{name: "protocol choice", apis: membershipAPIs, run: protocolChoice},
		{name: "static members", apis: membershipAPIs, run: staticMembers},
		{name: "group timeouts", apis: membershipAPIs, run: groupTimeouts},
		{name: "group admin", apis: about(kmsg.DescribeGroups, kmsg.ListGroups, kmsg.DeleteGroups), run: groupAdmin},
	}
)

func rebalances(s *session) {
	group := s.name("g")
	a, b := s.member(group, "a"), s.member(group, "b")
	a.join("first join")
	a.heartbeat("awaiting the assignment")
	a.join("same join while awaiting the assignment")
	a.sync("first assignment", a)
	a.sync("sync again")
	a.heartbeat("stable")

	parked := b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	a.heartbeat("preparing")
	a.sync("sync while preparing")
	a.join("leader joins again")
	b.finishJoin("follower is admitted", parked)
	parked = b.send(b.syncRequest())
	a.sync("leader leaves itself out", b)
	b.receive("follower's sync", parked)

	b.join("unchanged follower joins again")
	a.heartbeat("no rebalance for that")

	b.metadata = []byte("changed")
	parked = b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	a.join("leader sees the change")
	b.finishJoin("changed follower", parked)
	a.sync("third assignment", a, b)

	parked = a.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	b.heartbeat("the leader's join rebalances")
	b.leave("follower leaves instead of joining")
	a.finishJoin("leader is alone", parked)
	a.sync("fourth assignment", a)
	b.heartbeat("after leaving")

	c := a.admit(s.member(group, "c"))
	a.leave("leader leaves")
	c.heartbeat("after the leader left")
	c.join("follower takes over")
	c.leave("last member leaves")
	s.do("empty", describeGroups(group))
	s.member(group, "d").but(func(m *member) { m.protocolType = "other" }).join("an empty group takes any type")
}

func interruptedRebalances(s *session) {
	group := s.name("g")
	a := s.member(group, "a").found()
	b, c := a.admit(s.member(group, "b")), s.member(group, "c")

	parked := a.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	b.join("follower completes the round")
	a.finishJoin("leader", parked)
	s.do("assignments while the next are awaited", describeGroups(group))
	b.join("same join while awaiting the assignment")

	waitingSync := b.send(b.syncRequest())
	parked = c.startJoin()
	b.receive("a newcomer interrupts the sync", waitingSync)
	s.awaitGroup(group, "PreparingRebalance", 3)
	s.do("assignments after an unfinished generation", describeGroups(group))
	a.sync("the assignment comes too late", a, b)

	if !s.since(kmsg.JoinGroup, 4) { // nobody knows the newcomer's id yet
		return
	}
	a.but(func(m *member) { m.id = c.id }).leave("the newcomer is removed while it waits")
	c.finishJoin("removed newcomer", parked)
	a.leave("leader leaves")
	b.join("the survivor leads")
	b.sync("an assignment for a stranger too", b, b.but(stranger))
	s.do("stable again", describeGroups(group))
}

func badMembers(s *session) {
	group := s.name("g")
	refused := func(label string, change func(*member)) { s.do(label, s.member(group, "x").but(change).joinRequest()) }
	nobody := s.member(group, "nobody").but(stranger)
	nobody.heartbeat("unknown group")
	nobody.sync("unknown group")
	nobody.leave("unknown group")
	refused("unknown group", stranger)
	s.do("no group came of that", describeGroups(group))

	nameless := nobody.but(func(m *member) { m.group = "" })
	nameless.heartbeat("empty group id")
	nameless.sync("empty group id")
	nameless.leave("empty group id")
	refused("empty group id", func(m *member) { m.group = "" })
	refused("session too short", func(m *member) { m.sessionMillis = 99 })
	refused("session too long", func(m *member) { m.sessionMillis = 1_800_001 })
	refused("no protocols", func(m *member) { m.protocols = nil })
	refused("no protocol type", func(m *member) { m.protocolType = "" })

	a := s.member(group, "a").found()
	refused("unknown member", stranger)
	refused("other protocol type", func(m *member) { m.protocolType = "other" })
	refused("no shared protocol", func(m *member) { m.protocols = []string{"other"} })
	a.but(stranger).heartbeat("unknown member")
	a.but(stranger).sync("unknown member")
	a.but(stranger).leave("unknown member")
	a.but(stale).heartbeat("stale generation")
	a.but(stale).sync("stale generation")
	a.but(func(m *member) { m.protocolType = "other" }).sync("other protocol type")
	a.but(func(m *member) { m.protocols = []string{"other"} }).sync("other protocol")
	a.but(func(m *member) { m.instance = new("unknown") }).heartbeat("unknown instance")
	a.heartbeat("undisturbed")

	if s.since(kmsg.JoinGroup, 4) {
		pending := s.member(group, "pending")
		pending.id = pending.do("asks for an id", pending.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
		pending.heartbeat("before joining")
		pending.leave("before joining")
		pending.join("with an id that it gave up")
	}
	a.leave("known and unknown together", a.but(stranger))
	a.heartbeat("empty group")
}

func protocolChoice(s *session) {
	group := s.name("g")
	a, b := s.member(group, "a"), s.member(group, "b")
	a.protocols, b.protocols = []string{"first", "second", "third"}, []string{"second", "third"}
	a.found()
	parked := b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	a.join("the first that both have")
	b.finishJoin("follower", parked)
	a.but(func(m *member) { m.protocols = b.protocols }).sync("assignment in that protocol", a, b)
	s.do("chosen", describeGroups(group))
}

func staticMembers(s *session) {
	if !s.since(kmsg.JoinGroup, 5) {
		return
	}
	group := s.name("g")
	instance := func(name string) *member {
		return s.member(group, name).but(func(m *member) { m.instance = &name })
	}
	a := instance("a").found()
	b := a.admit(instance("b"))

	b2 := instance("b")
	b2.join("follower returns")
	b2.sync("and has its assignment")
	a.heartbeat("no rebalance for the follower")
	b.heartbeat("fenced")
	b.sync("fenced")
	b.join("fenced")
	b.leave("fenced")
	b.do("fenced", b.commitRequest(s.topic("t", 1), 0, 1))

	a2 := instance("a")
	a2.join("leader returns")
	a2.sync("and has its assignment")
	b2.heartbeat("no rebalance for the leader")
	s.do("both replaced", describeGroups(group))

	instance("unknown").but(stranger).join("unknown instance with a member id")
	instance("unknown").leave("unknown instance")
	instance("b").leave("removed by instance id alone")
	b2.heartbeat("removed")
	a2.heartbeat("rebalance after the removal")
	a2.join("alone again")

	a2.sync("assigns", a2)

	switched := instance("a")
	switched.protocols = []string{"second", "first"}
	switched.join("returns preferring another protocol")

	s.do("awaiting the assignment", describeGroups(group))
	a3 := instance("a")
	a3.join("returns while the assignment is awaited")
	switched.sync("fenced before it assigned", switched)
}

func groupTimeouts(s *session) {
	const shortMillis = 300
	// The short timeouts start with a member's last request, so a slow machine cannot expire it too soon.
	silent := s.member(s.name("silent"), "silent")
	silent.found()
	silent.sessionMillis = shortMillis
	silent.join("shortens its session")
	s.awaitGroup(silent.group, "Empty", 0)
	silent.heartbeat("expired")

	if !s.since(kmsg.JoinGroup, 1) {
		return
	}
	idle := s.member(s.name("idle"), "idle")
	idle.found()
	idle.rebalanceMillis = shortMillis
	idle.join("shortens its rebalance timeout, and never syncs")
	s.awaitGroup(idle.group, "Empty", 0)
	idle.heartbeat("dropped")
}

func groupAdmin(s *session) {
	group := s.name("g")
	simple := s.name("simple")
	t := s.topic("t", 1)
	look := func(label string) {
		s.do(label, describeGroups(group))
		s.do(label, &kmsg.ListGroupsRequest{})
	}
	remove := func(label string, groups ...string) { s.do(label, &kmsg.DeleteGroupsRequest{Groups: groups}) }
	look("unknown")
	remove("unknown", group)
	remove("empty name", "")
	s.do("empty name", describeGroups(""))

	a, b := s.member(group, "a"), s.member(group, "b")
	a.join("a joins")
	look("awaiting the assignment")
	a.sync("a assigns", a)
	look("stable")
	s.do("authorised operations", &kmsg.DescribeGroupsRequest{
		Groups: []string{group, s.name("unknown")}, IncludeAuthorizedOperations: true,
	})
	remove("in use", group)

	s.do("commit without a group", s.member(simple, "none").commitRequest(t, 0, 1))
	s.do("offsets only", describeGroups(simple))
	s.do("by state", &kmsg.ListGroupsRequest{StatesFilter: []string{"sTaBlE"}})
	s.do("by two states", &kmsg.ListGroupsRequest{StatesFilter: []string{"Empty", "nonsense"}})
	s.do("by type", &kmsg.ListGroupsRequest{TypesFilter: []string{"CLASSIC"}})
	s.do("by another type", &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}})

	parked := b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	look("preparing")
	a.leave("a leaves")
	b.finishJoin("b leads", parked)
	b.leave("b leaves")
	look("empty")
	remove("both", group, simple)
	look("deleted")
	s.do("offsets went with it", fetchOffsets(simple, partitionsOf(t, 0)))
	s.member(group, "c").join("generations start again")
}
