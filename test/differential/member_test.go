package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/raw"
)

// longTimeoutMillis outlasts any scenario, so that no timer fires unless a scenario shortens it.
const longTimeoutMillis = 600_000

// member is a member of a classic group, on a connection of its own. Scenarios change its fields to misbehave.
type member struct {
	*conn
	name         string
	group        string
	id           string
	instance     *string
	generation   int32
	protocolType string
	protocols    []string
	metadata     []byte

	sessionMillis, rebalanceMillis int32
}

func (s *session) member(group, name string) *member {
	return &member{
		conn: s.dial(), name: name, group: group, generation: -1,
		protocolType: "test", protocols: []string{"first"}, metadata: []byte("from " + name),
		sessionMillis: longTimeoutMillis, rebalanceMillis: longTimeoutMillis,
	}
}

// but returns a changed copy that shares the connection.
func (m *member) but(change func(*member)) *member {
	changed := *m
	change(&changed)
	return &changed
}

func stranger(m *member) { m.id = "stranger" }
func stale(m *member)    { m.generation-- }

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: m.protocolType,
		SessionTimeoutMillis: m.sessionMillis, RebalanceTimeoutMillis: m.rebalanceMillis,
	}
	for _, name := range m.protocols {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: m.metadata})
	}
	return req
}

// startJoin sends a join that may park, after getting a member id where the version demands one.
func (m *member) startJoin() raw.Call {
	if m.id == "" && m.instance == nil && m.s.since(kmsg.JoinGroup, 4) {
		m.id = m.do(m.name+" asks for an id", m.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
	}
	return m.send(m.joinRequest())
}

func (m *member) finishJoin(label string, call raw.Call) {
	if resp := m.receive(label, call).(*kmsg.JoinGroupResponse); resp.ErrorCode == 0 {
		m.id, m.generation = resp.MemberID, resp.Generation
	}
}

func (m *member) join(label string) { m.finishJoin(label, m.startJoin()) }

// syncRequest gives each of the assigned members an assignment of its own.
func (m *member) syncRequest(assigned ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		ProtocolType: &m.protocolType, Protocol: &m.protocols[0],
	}
	for _, other := range assigned {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID: other.id, MemberAssignment: fmt.Appendf(nil, "for %s in %d", other.name, m.generation),
		})
	}
	return req
}

func (m *member) sync(label string, assigned ...*member) { m.do(label, m.syncRequest(assigned...)) }

func (m *member) heartbeat(label string) {
	m.do(label, &kmsg.HeartbeatRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
	})
}

func (m *member) leave(label string, others ...*member) {
	req := &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id}
	for _, leaver := range append([]*member{m}, others...) {
		req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{
			MemberID: leaver.id, InstanceID: leaver.instance,
		})
	}
	m.do(label, req)
}

// found makes m the only member of a stable group.
func (m *member) found() *member {
	m.join(m.name + " founds the group")
	m.sync(m.name+" assigns to itself", m)
	return m
}

// admit takes the stable group that m alone is in to a stable one that m leads and the newcomer follows.
func (m *member) admit(newcomer *member) *member {
	parked := newcomer.startJoin()
	m.s.awaitGroup(m.group, "PreparingRebalance", 2)
	m.join(m.name + " joins again")
	newcomer.finishJoin(newcomer.name+" is admitted", parked)
	m.sync(m.name+" assigns to both", m, newcomer)
	newcomer.sync(newcomer.name + " gets its share")
	return newcomer
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func (s *session) observeGroup(group string) kmsg.DescribeGroupsResponseGroup {
	return s.observer.quietly(describeGroups(group)).(*kmsg.DescribeGroupsResponse).Groups[0]
}

func (s *session) awaitGroup(group, state string, members int) {
	testutil.Eventually(s.t, func() error {
		if got := s.observeGroup(group); got.State != state || len(got.Members) != members {
			return fmt.Errorf("group %s at %s is %s with %d members (error %s), want %s with %d",
				group, s.side.addr, got.State, len(got.Members), errorName(got.ErrorCode), state, members)
		}
		return nil
	})
}
