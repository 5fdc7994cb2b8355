package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// groups lists the groups, and describes each with the API of its type. Its error is that of the listing.
func (c *collector) groups(ctx context.Context) error {
	s := c.snapshot
	err := c.listGroups(ctx)
	if c.chooseGroups != nil {
		s.Groups = c.chooseGroups(s.Groups)
	}
	wanted := slices.DeleteFunc(slices.Clone(s.Groups), func(g *Group) bool {
		return g.State == "Empty" && !c.describeAll && g.Type != StreamsGroup // whose topology outlasts its members
	})
	for _, g := range wanted {
		g.MembersUnknown = true // until a description comes
	}
	together(func() {
		c.askByType(ctx, wanted, Members,
			groupAPI{kmsg.DescribeGroups, []GroupType{ClassicGroup}, describeClassic},
			groupAPI{kmsg.ConsumerGroupDescribe, []GroupType{ConsumerGroup}, describeConsumer},
			groupAPI{kmsg.ShareGroupDescribe, []GroupType{ShareGroup}, describeShare},
			groupAPI{kmsg.StreamsGroupDescribe, []GroupType{StreamsGroup}, describeStreams})
	}, func() { c.holds(ctx) })
	return err
}

// groupAPI is a request that serves some types of group.
type groupAPI struct {
	key   kmsg.Key
	types []GroupType
	read  func(context.Context, *inquiry, []*Group)
}

// askByType sends each API the groups of its types, so the loss of one leaves the other groups to be checked.
func (c *collector) askByType(ctx context.Context, groups []*Group, source Source, apis ...groupAPI) {
	var steps []func()
	unserved := slices.Clone(groups)
	for _, api := range apis {
		serves := func(g *Group) bool { return slices.Contains(api.types, g.Type) }
		own := slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !serves(g) })
		if len(own) == 0 {
			continue
		}
		unserved = slices.DeleteFunc(unserved, serves)
		steps = append(steps, func() {
			c.inquire(api.key, func(q *inquiry) {
				q.answered = len(own) < len(groups)
				for some := range slices.Chunk(own, perRequest) {
					api.read(ctx, q, some)
				}
			}, source)
		})
	}
	together(steps...)
	if len(unserved) > 0 {
		reason := fmt.Sprintf("group %s is of the unknown type %q", unserved[0].Name, unserved[0].Type)
		c.addGap(source, Gap{Reason: reason, Partial: true, Err: errors.New(reason)})
	}
}

func namesOf(groups []*Group) []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.Name
	}
	return names
}

func (c *collector) listGroups(ctx context.Context) (err error) {
	var all []*Group
	c.inquire(kmsg.ListGroups, func(q *inquiry) {
		ask(ctx, q, kmsg.NewPtrListGroupsRequest(), func(broker int32, reply *kmsg.ListGroupsResponse) {
			if !q.ok(reply.ErrorCode, "") {
				return
			}
			for _, listed := range reply.Groups {
				// Brokers before Kafka 3.8 have only one type, and do not name it.
				kind := cmp.Or(GroupType(strings.ToLower(listed.GroupType)), ClassicGroup)
				all = append(all, &Group{
					Name: listed.Group, Type: kind, State: listed.GroupState, ProtocolType: listed.ProtocolType,
					Coordinator: broker, Streams: kind == StreamsGroup,
				})
			}
		})
		err = q.err
	}, Members, Commits)
	// A group whose coordinator is moving can be listed twice.
	slices.SortFunc(all, func(x, y *Group) int { return strings.Compare(x.Name, y.Name) })
	c.snapshot.Groups = slices.CompactFunc(all, func(x, y *Group) bool { return x.Name == y.Name })
	return err
}

func describeClassic(ctx context.Context, q *inquiry, groups []*Group) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = namesOf(groups)
	ask(ctx, q, request, func(_ int32, reply *kmsg.DescribeGroupsResponse) {
		for _, described := range reply.Groups {
			g := q.snapshot.Group(described.Group)
			if g == nil || !q.ok(described.ErrorCode, "group "+g.Name) {
				continue
			}
			g.State = described.State
			g.Assignor = described.Protocol
			g.Streams = described.Protocol == "stream"
			g.ProtocolType = described.ProtocolType
			g.MembersUnknown = false
			if described.ProtocolType == "consumer" {
				g.Members, g.Consumer = classicMembers(described.Members)
			}
			if !g.Consumer {
				for _, m := range described.Members {
					g.OpaqueMembers = append(g.OpaqueMembers, classicIdentity(m))
				}
			}
		}
	})
}

// classicMembers is false if a member's subscription or assignment cannot be read, as during a rebalance.
func classicMembers(described []kmsg.DescribeGroupsResponseGroupMember) (members []Member, ok bool) {
	for _, m := range described {
		var subscription kmsg.ConsumerMemberMetadata
		var assignment kmsg.ConsumerMemberAssignment
		if subscription.ReadFrom(m.ProtocolMetadata) != nil && len(subscription.Topics) == 0 ||
			len(m.MemberAssignment) > 0 && assignment.ReadFrom(m.MemberAssignment) != nil {
			return nil, false
		}
		member := classicIdentity(m)
		member.Subscribed, member.Assigned = subscription.Topics, map[string][]int32{}
		for _, t := range assignment.Topics {
			member.Assigned[t.Topic] = append(member.Assigned[t.Topic], t.Partitions...)
		}
		members = append(members, member)
	}
	return members, true
}

func classicIdentity(m kmsg.DescribeGroupsResponseGroupMember) Member {
	return Member{ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost}
}

func describeConsumer(ctx context.Context, q *inquiry, groups []*Group) {
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = namesOf(groups)
	ask(ctx, q, request, func(_ int32, reply *kmsg.ConsumerGroupDescribeResponse) {
		for _, described := range reply.Groups {
			g := q.snapshot.Group(described.Group)
			if g == nil || !q.ok(described.ErrorCode, "group "+g.Name) {
				continue
			}
			g.State = described.State
			g.Assignor = described.AssignorName
			g.ProtocolType = "consumer"
			g.Consumer = true
			g.MembersUnknown = false
			for _, m := range described.Members {
				member := Member{
					ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost,
					Subscribed: m.SubscribedTopics, Assigned: map[string][]int32{},
				}
				for _, t := range m.Assignment.TopicPartitions {
					member.Assigned[t.Topic] = append(member.Assigned[t.Topic], t.Partitions...)
				}
				g.Members = append(g.Members, member)
			}
		}
	})
}

func (c *collector) commits(ctx context.Context) {
	c.askByType(ctx, c.snapshot.Groups, Commits,
		groupAPI{kmsg.OffsetFetch, []GroupType{ClassicGroup, ConsumerGroup, StreamsGroup}, readCommits},
		groupAPI{kmsg.DescribeShareGroupOffsets, []GroupType{ShareGroup}, readStartOffsets})
}

func readCommits(ctx context.Context, q *inquiry, groups []*Group) {
	names := map[kafka.TopicID]string{}
	for _, t := range q.snapshot.Topics {
		names[t.ID] = t.Name
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	for _, g := range groups {
		asked := kmsg.NewOffsetFetchRequestGroup()
		asked.Group = g.Name
		request.Groups = append(request.Groups, asked)
	}
	ask(ctx, q, request, func(_ int32, reply *kmsg.OffsetFetchResponse) {
		for _, answer := range reply.Groups {
			if g := q.snapshot.Group(answer.Group); g != nil && q.ok(answer.ErrorCode, "group "+g.Name) {
				g.Commits = q.commitsOf(g, answer.Topics, names)
			}
		}
	})
}

// commitsOf is nil if a commit could not be read, which must not pass for one that was never made.
func (q *inquiry) commitsOf(
	g *Group, topics []kmsg.OffsetFetchResponseGroupTopic, names map[kafka.TopicID]string,
) map[string]map[int32]kafka.Offset {
	all := map[string]map[int32]kafka.Offset{}
	for _, t := range topics {
		commits := map[int32]kafka.Offset{}
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 && !isDeleted(kerr.ErrorForCode(p.ErrorCode)) {
				q.ok(p.ErrorCode, "group "+g.Name)
				return nil
			}
			if p.ErrorCode == 0 && p.Offset >= 0 {
				commits[p.Partition] = kafka.Offset(p.Offset)
			}
		}
		if t.Topic == "" {
			t.Topic = names[t.TopicID]
		}
		if len(commits) > 0 {
			all[t.Topic] = commits
		}
	}
	return all
}
