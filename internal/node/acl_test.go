package node_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// aclSettings let the open listener's user do everything.
var aclSettings = []string{
	"acl.enable=true", "super.users=User:ANONYMOUS", "transaction.state.log.num.partitions=1",
	"group.consumer.assignment.interval.ms=0",
}

// withACLs gives a test a node with both coordinators, and a connection of the user app.
func withACLs(t *testing.T, test func(t *testing.T, s *simulated, app *conn)) {
	t.Parallel()
	withGuardedNode(t, func(t *testing.T, s *simulated, _ *journal) {
		for kind := range int8(2) {
			testutil.Equal(t, outcome(s.ask(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: kind}), ""), "")
		}
		synctest.Wait()
		s.setPassword("app", "secret")
		test(t, s, s.dialAs("app"))
	}, aclSettings...)
}

func (s *simulated) dialAs(user string) *conn {
	c := s.dialGuarded()
	testutil.Equal(s.t, c.logIn(mechanisms(user, "secret")[1]), "ok 0")
	return c
}

func allow(op acl.Operation, r acl.Resource) acl.ACL {
	return acl.ACL{
		Pattern: acl.Pattern{Resource: r, Kind: kmsg.ACLResourcePatternTypeLiteral}, Principal: "User:app", Host: "*",
		Operation: op, Permission: kmsg.ACLPermissionTypeAllow,
	}
}

func deny(op acl.Operation, r acl.Resource) acl.ACL {
	a := allow(op, r)
	a.Permission = kmsg.ACLPermissionTypeDeny
	return a
}

func (c *conn) addACLs(acls ...acl.ACL) string {
	req := &kmsg.CreateACLsRequest{Version: 3}
	for _, a := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind,
			Principal: string(a.Principal), Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	return outcome(c.ask(req), "")
}

func (c *conn) removeACLs() string {
	return outcome(c.ask(&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: acl.Any.Type, ResourcePatternType: acl.Any.Kind, Operation: acl.Any.Operation,
		PermissionType: acl.Any.Permission,
	}}}), "")
}

// setACLs leaves the cluster with these alone.
func (c *conn) setACLs(acls ...acl.ACL) {
	c.t.Helper()
	testutil.Equal(c.t, c.removeACLs()+c.addACLs(acls...), "")
}

func joinRequest(group string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: group, MemberID: "member", RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: topics,
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

func TestFetchSessionFollowsItsACLs(t *testing.T) {
	withACLs(t, func(t *testing.T, s *simulated, app *conn) {
		events, reader := s.create("events", 1), &session{conn: app}
		read := allow(acl.Read, acl.Topic("events"))
		s.setACLs(read)
		s.put(events, 0, "a")
		reader.want(fetchRequest(events, at(0, 0)), "p0 0:a")
		reader.want(fetchRequest(events, at(0, 1)))

		// The request waits, and names no partition.
		req := reader.number(waiting(fetchRequest(events)))
		id := reader.send(req)
		synctest.Wait()
		s.setACLs()
		s.put(events, 0, "b")
		wantList(t, fetched(reader.receive(req, id)), "p0 TOPIC_AUTHORIZATION_FAILED")
		reader.want(fetchRequest(events), "p0 TOPIC_AUTHORIZATION_FAILED")

		s.setACLs(read)
		s.setPassword("other", "secret")
		other := &session{conn: s.dialAs("other"), id: reader.id, epoch: reader.epoch}
		testutil.Equal(t, outcome(other.ask(other.number(fetchRequest(events))), ""), "FETCH_SESSION_ID_NOT_FOUND")
		reader.want(fetchRequest(events), "p0 1:b")
	})
}

func TestRegexSubscriptionFollowsItsACLs(t *testing.T) {
	withACLs(t, func(t *testing.T, s *simulated, app *conn) {
		names := map[[16]byte]string{s.create("t-a", 1).id: "a", s.create("t-b", 1).id: "b"}
		beat := joinRequest("g")
		beat.SubscribedTopicRegex = new("t-.*")
		assignedWith := func(topic string) (assigned string) {
			s.setACLs(allow(acl.Read, acl.Group("g")), allow(acl.Describe, acl.Topic(topic)))
			for range 2 { // one to give up partitions, and one to get others
				resp := app.ask(beat).(*kmsg.ConsumerGroupHeartbeatResponse)
				testutil.Equal(t, verdict(resp.ErrorCode), "ok")
				beat.MemberEpoch = resp.MemberEpoch
				beat.Topics = beat.Topics[:0]
				assigned = ""
				for _, got := range resp.Assignment.Topics {
					beat.Topics = append(beat.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{
						TopicID: got.TopicID, Partitions: got.Partitions,
					})
					assigned += names[got.TopicID]
				}
			}
			return assigned
		}
		wantList(t, []string{assignedWith("t-a"), assignedWith("t-b"), assignedWith("none")}, "a", "b", "")
	})
}

func TestHoldsShowOnlyWhatMayBeDescribed(t *testing.T) {
	withACLs(t, func(t *testing.T, s *simulated, app *conn) {
		for _, name := range []string{"a", "b"} {
			grown := s.create(name, 1)
			s.put(grown, 0, "k=v")
			for _, group := range []string{"a", "b"} {
				testutil.Equal(t, outcome(s.ask(joinRequest(group, "a", "b")), ""), "")
			}
			s.grow(grown, 2)
		}
		holdings := func(c *conn, query ext.Query[ext.HoldsReply]) (found []string) {
			for _, h := range c.ask(ext.Request(query)).(*ext.Message[ext.HoldsReply]).Body.Holdings {
				found = append(found, fmt.Sprint(h.Group, "/", h.Topic, " ", h.Withheld()))
			}
			return found
		}
		s.setACLs(allow(acl.Read, acl.Group("a")), allow(acl.Read, acl.Topic("b")))
		wantList(t, holdings(app, ext.HoldsQuery{}), "a/b [1]")
		wantList(t, holdings(app, ext.HoldsQuery{Group: new("a")}), "a/b [1]")
		wantList(t, holdings(app, ext.ReleaseQuery{Group: "a"}), "a/b [1]")
		wantList(t, holdings(s.conn, ext.HoldsQuery{}), "a/a [1]", "b/a [1]", "a/b []", "b/b [1]")
	})
}

func TestVersionAloneTakesNoACL(t *testing.T) {
	withACLs(t, func(t *testing.T, _ *simulated, app *conn) {
		describe := func(names ...string) string {
			asked := kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: names,
			}
			got := app.ask(&kmsg.DescribeConfigsRequest{
				Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{asked},
			}).(*kmsg.DescribeConfigsResponse).Resources[0]
			return fmt.Sprint(verdict(got.ErrorCode), " ", len(got.Configs))
		}
		const refused = "CLUSTER_AUTHORIZATION_FAILED 0"
		wantList(t,
			[]string{
				describe("partita.version"), describe("partita.version", "super.users"), describe("super.users"),
				describe(),
			}, "ok 1", refused, refused, refused)
	})
}

func TestLimitsOnACLs(t *testing.T) {
	withACLs(t, func(t *testing.T, s *simulated, _ *conn) {
		many := func(count int, vary func(a *acl.ACL, i int)) []acl.ACL {
			acls := make([]acl.ACL, count)
			for i := range acls {
				acls[i] = allow(acl.Read, acl.Topic("t"))
				vary(&acls[i], i)
			}
			return acls
		}
		names := many(10_001, func(a *acl.ACL, i int) { a.Name = fmt.Sprint(i) })
		testutil.Equal(t, s.addACLs(names...), "POLICY_VIOLATION")
		testutil.Equal(t, s.addACLs(many(1001, func(a *acl.ACL, i int) { a.Host = fmt.Sprintf("::%x", i) })...),
			"POLICY_VIOLATION")
		testutil.Equal(t, s.addACLs(allow(acl.Read, acl.Topic(strings.Repeat("t", acl.MaxTextBytes+1)))),
			"INVALID_REQUEST")
		testutil.Equal(t, s.addACLs(names[:9001]...), "")
		testutil.Equal(t, s.removeACLs(), "INVALID_REQUEST")
		testutil.Equal(t, s.Parts().Quorum.Image().ACLs().Len(), 10_001)
	})
}

func TestACLsHoldOnEveryNodeAndOutliveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := peertest.New()
		var nodes []*simulated
		for id := range 3 {
			nodes = append(nodes, guarded(t, network, id, append([]string{threePeers}, aclSettings...)...))
			nodes[id].options.Logger = (&journal{}).logger()
		}
		startAll(t, nodes...)
		nodes[0].setPassword("app", "secret")
		var topics []topic
		for id := range int32(3) {
			topics = append(topics, nodes[0].createOn(fmt.Sprint("t", id), id))
		}
		wantWrites := func(want string) {
			t.Helper()
			time.Sleep(time.Second)
			for id, s := range nodes {
				testutil.Equal(t, outcome(s.dialAs("app").ask(produceRequest(topics[id], 0, -1, batchOf("v"))), ""),
					want)
			}
		}
		wantWrites("TOPIC_AUTHORIZATION_FAILED")

		// Node 2 misses so much that only a snapshot can bring it the first ACL.
		nodes[2].kill()
		time.Sleep(5 * time.Second)
		nodes[1].setACLs(allow(acl.Write, acl.Topic("*")))
		const rounds, each = 4, 1000
		for round := range rounds {
			var bulky []acl.ACL
			for i := range each {
				a := allow(acl.Read, acl.Group(fmt.Sprintf("%0500d", i)))
				a.Principal, a.Host = "User:bulk", fmt.Sprintf("%0500d", round)
				bulky = append(bulky, a)
			}
			testutil.Equal(t, nodes[1].addACLs(bulky...), "")
		}
		startAll(t, nodes[2])
		wantWrites("")

		for _, s := range nodes {
			s.kill()
		}
		startAll(t, nodes...)
		wantWrites("")
		for _, s := range nodes {
			testutil.Equal(t, s.Parts().Quorum.Image().ACLs().Len(), 1+rounds*each)
		}
		nodes[2].setACLs()
		wantWrites("TOPIC_AUTHORIZATION_FAILED")
	})
}
