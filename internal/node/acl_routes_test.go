package node_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/api"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// served returns the versions of every route, listed by ApiVersions or not.
func (c *conn) served() map[kmsg.Key]kmsg.ApiVersionsResponseApiKey {
	served := map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for key := range api.Needs() {
		served[key] = kmsg.ApiVersionsResponseApiKey{MaxVersion: ext.Version}
	}
	for _, listed := range c.ask(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		if kmsg.Key(listed.ApiKey) == kmsg.Produce {
			listed.MinVersion = 3
		}
		served[kmsg.Key(listed.ApiKey)] = listed
	}
	return served
}

// probe returns a request about a topic, and about a group and a transactional id of the same name.
// Where it has to choose, it names the resource of that type.
func probe(key kmsg.Key, version int16, t topic, on kmsg.ACLResourceType) kmsg.Request {
	switch names := []string{t.name}; key {
	case ext.DescribeGrowth:
		return ext.Request(ext.GrowthQuery{Topics: names})
	case ext.DescribeLoad:
		return ext.Request(ext.LoadQuery{Topics: names})
	case ext.DescribeHolds:
		return ext.Request(ext.HoldsQuery{Group: &t.name, Topics: names})
	case ext.ReleaseHolds:
		return ext.Request(ext.ReleaseQuery{Group: t.name, Topics: names})
	case ext.ResizeTopics:
		return ext.Request(ext.ResizeQuery{Topics: names, To: 2, Discard: true})
	case ext.ListDeletedTopics:
		return ext.Request(ext.DeletedQuery{Topic: t.name})
	case ext.RestoreTopic:
		return ext.Request(ext.RestoreQuery{Topic: t.name})
	case ext.AcceptLoss:
		return ext.Request(ext.LossQuery{})
	case ext.DescribeDamage:
		return ext.Request(ext.DamageQuery{})
	case ext.DescribeBucket:
		return ext.Request(ext.BucketQuery{})
	case ext.RepairTopic:
		return ext.Request(ext.RepairQuery{Topic: t.name})
	default:
	}
	req := key.Request()
	fill(reflect.ValueOf(req).Elem(), t)
	req.SetVersion(version)
	configured := map[kmsg.ACLResourceType]kmsg.ConfigResourceType{
		kmsg.ACLResourceTypeTopic:   kmsg.ConfigResourceTypeTopic,
		kmsg.ACLResourceTypeGroup:   kmsg.ConfigResourceTypeGroupConfig,
		kmsg.ACLResourceTypeCluster: kmsg.ConfigResourceTypeBroker,
	}[on]
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		req.Acks = -1
		req.Topics[0].Partitions[0].Records = build(batch.NewBuilder(batch.None).From(1, 0, 0).InTransaction(), "v")
	case *kmsg.ShareFetchRequest:
		req.Topics[0].Partitions[0].AcknowledgementBatches, req.MaxRecords = nil, 1
	case *kmsg.ShareAcknowledgeRequest:
		req.ShareSessionEpoch = -1
	case *kmsg.MetadataRequest:
		req.Topics[0].TopicID = [16]byte{}
	case *kmsg.DeleteTopicsRequest:
		req.Topics[0].Topic = nil
	case *kmsg.FindCoordinatorRequest:
		if on == kmsg.ACLResourceTypeTransactionalId {
			req.CoordinatorType, req.Version = 1, max(version, 1)
		}
	case *kmsg.StreamsGroupHeartbeatRequest:
		req.Topology = threadJoinRequest(t.name, t.name).Topology
	case *kmsg.ListGroupsRequest:
		req.StatesFilter, req.TypesFilter = nil, nil
	case *kmsg.ListTransactionsRequest:
		req.StateFilters, req.ProducerIDFilters = nil, nil
	case *kmsg.DescribeConfigsRequest:
		req.Resources[0].ResourceType = configured
	case *kmsg.AlterConfigsRequest:
		req.Resources[0].ResourceType = configured
	case *kmsg.IncrementalAlterConfigsRequest:
		req.Resources[0].ResourceType = configured
	}
	return req
}

var errorCodes = regexp.MustCompile(`"(?:ErrorCode|error_code)":(-?\d+)`)

// askProbe first opens the share session that a ShareAcknowledge needs.
func (c *conn) askProbe(key kmsg.Key, version int16, t topic, on kmsg.ACLResourceType) kmsg.Response {
	if key == kmsg.ShareAcknowledge {
		c.ask(probe(kmsg.ShareFetch, version, t, on))
	}
	return c.ask(probe(key, version, t, on))
}

// outcome returns the errors anywhere in a reply, each once. For a list it says whether that has the name.
func outcome(resp kmsg.Response, name string) string {
	text := string(testutil.Get(json.Marshal(resp)))
	if key := kmsg.Key(resp.Key()); key == kmsg.ListGroups || key == kmsg.ListTransactions {
		return fmt.Sprint("listed: ", strings.Contains(text, strconv.Quote(name)))
	}
	codes := map[string]bool{}
	for _, match := range errorCodes.FindAllStringSubmatch(text, -1) {
		codes[verdict(int16(testutil.Get(strconv.Atoi(match[1]))))] = true
	}
	delete(codes, "ok")
	return strings.Join(slices.Sorted(maps.Keys(codes)), " ")
}

// stage gives a request something to show, where an empty answer would tell nothing.
func (s *simulated) stage(key kmsg.Key, t topic) {
	var req kmsg.Request
	switch key {
	case kmsg.ListGroups, kmsg.OffsetDelete, kmsg.ConsumerGroupDescribe:
		req = joinRequest(t.name, t.name)
	case kmsg.ShareGroupDescribe:
		req = &kmsg.ShareGroupHeartbeatRequest{
			Version: 1, GroupID: t.name, MemberID: "member", SubscribedTopicNames: []string{t.name},
		}
	case kmsg.DeleteShareGroupOffsets:
		req = probe(kmsg.AlterShareGroupOffsets, 0, t, kmsg.ACLResourceTypeTopic)
	case kmsg.StreamsGroupDescribe:
		req = threadJoinRequest(t.name, t.name)
	case kmsg.ListTransactions:
		req = &kmsg.InitProducerIDRequest{
			Version: 4, TransactionalID: &t.name, TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1,
		}
	default:
		return
	}
	testutil.Equal(s.t, outcome(s.ask(req), ""), "")
}

// TestEveryRouteEnforcesItsNeeds walks the routing table.
// test/differential holds the same needs, and the whole refusals, against Kafka.
func TestEveryRouteEnforcesItsNeeds(t *testing.T) {
	withACLs(t, func(t *testing.T, s *simulated, app *conn) {
		served, needs := s.served(), api.Needs()
		for _, key := range slices.Sorted(maps.Keys(needs)) {
			target := s.create(fmt.Sprint("key-", key.Int16()), 1)
			s.stage(key, target)
			var exact []acl.ACL
			for _, need := range needs[key] {
				exact = append(exact, allow(need.Operation, resourceOf(need.On, target.name)))
				s.setACLs(allBut(need, target.name)...)
				synctest.Wait()
				want, before := refusalOf(key, need), s.Parts().Quorum.Image().Index()
				for version := served[key].MinVersion; version <= served[key].MaxVersion; version++ {
					// Some first versions have no field for an error.
					silent := key == kmsg.DescribeLogDirs && version < 3
					if got := outcome(app.askProbe(key, version, target, need.On), target.name); got != want &&
						!silent {
						t.Errorf("%s v%d without %v on the %v: got %q, want %q",
							apiName(key), version, need.Operation, need.On, got, want)
					}
				}
				testutil.Equal(t, s.Parts().Quorum.Image().Index(), before)
				testutil.Equal(t, s.lookUp(target, -1).Offset, 0)
			}
			s.setACLs(exact...)
			for _, need := range needs[key] {
				got := outcome(app.askProbe(key, served[key].MaxVersion, target, need.On), target.name)
				if strings.Contains(got, "AUTHORIZATION") || got == refusalOf(key, need) {
					t.Errorf("%s with all its needs: got %q", apiName(key), got)
				}
			}
		}
	})
}

func resourceOf(on kmsg.ACLResourceType, name string) acl.Resource {
	if on == acl.Cluster.Type {
		return acl.Cluster
	}
	return acl.Resource{Type: on, Name: name}
}

// allBut allows everything except one need, and the ACLs on the cluster that can stand in for it.
func allBut(need api.Need, name string) []acl.ACL {
	return []acl.ACL{
		allow(acl.All, acl.Topic("*")), allow(acl.All, acl.Group("*")), allow(acl.All, acl.TransactionalID("*")),
		allow(acl.All, resourceOf(need.On, name)),
		deny(need.Operation, resourceOf(need.On, name)), deny(acl.ClusterAction, acl.Cluster),
	}
}

func refusalOf(key kmsg.Key, need api.Need) string {
	if key == kmsg.ListGroups || key == kmsg.ListTransactions {
		return "listed: false"
	}
	return map[kmsg.ACLResourceType]*kerr.Error{
		kmsg.ACLResourceTypeTopic:           kerr.TopicAuthorizationFailed,
		kmsg.ACLResourceTypeGroup:           kerr.GroupAuthorizationFailed,
		kmsg.ACLResourceTypeCluster:         kerr.ClusterAuthorizationFailed,
		kmsg.ACLResourceTypeTransactionalId: kerr.TransactionalIDAuthorizationFailed,
	}[need.On].Message
}

func apiName(key kmsg.Key) string {
	own := map[kmsg.Key]string{
		ext.DescribeLoad: "DescribeLoad", ext.DescribeBucket: "DescribeBucket",
		ext.DescribeGrowth: "DescribeGrowth", ext.DescribeHolds: "DescribeHolds",
		ext.ReleaseHolds: "ReleaseHolds", ext.AcceptLoss: "AcceptLoss",
		ext.DescribeDamage: "DescribeDamage", ext.RepairTopic: "RepairTopic",
		ext.ResizeTopics: "ResizeTopics", ext.ListDeletedTopics: "ListDeletedTopics", ext.RestoreTopic: "RestoreTopic",
	}
	if name, ok := own[key]; ok {
		return name
	}
	return key.Name()
}

func TestPageListsEveryRoutesNeeds(t *testing.T) {
	_, table, _ := strings.Cut(string(testutil.Get(os.ReadFile("../../docs/guide/security.md"))),
		"### What each API needs")
	for key, needs := range api.Needs() {
		var parts []string
		for _, need := range needs {
			parts = append(parts,
				strings.ReplaceAll(need.Operation.String(), "_", "")+" on the "+
					strings.ReplaceAll(need.On.String(), "_", " "))
		}
		if len(parts) == 0 {
			parts = []string{"nothing"}
		}
		row := `(?im)^\|[^|]*\b` + apiName(key) + `\b[^|]*\| ` + strings.Join(parts, ", ") + ` \|`
		if !regexp.MustCompile(row).MatchString(table) {
			t.Errorf("docs/guide/security.md has no row in which %s needs %s", apiName(key), strings.Join(parts, ", "))
		}
	}
}
