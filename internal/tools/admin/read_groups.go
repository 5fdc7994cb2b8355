package admin

import (
	"cmp"
	"context"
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
	names := map[GroupType][]string{}
	for _, g := range s.Groups {
		if g.State != "Empty" || c.describeAll {
			g.MembersUnknown = true // until a description comes
			names[g.Type] = append(names[g.Type], g.Name)
		}
	}
	// Each API covers only its own groups, so the loss of one leaves the others to be checked.
	classic, consumer := names[ClassicGroup], names[ConsumerGroup]
	describe := func(api kmsg.Key, names, others []string, job func(context.Context, *inquiry, []string)) func() {
		return func() {
			c.inquire(api, func(q *inquiry) {
				q.answered = len(others) > 0
				for some := range slices.Chunk(names, perRequest) {
					job(ctx, q, some)
				}
			}, Members)
		}
	}
	together(describe(kmsg.DescribeGroups, classic, consumer, describeClassic),
		describe(kmsg.ConsumerGroupDescribe, consumer, classic, describeConsumer),
		func() { c.holds(ctx) })
	return err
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
	for _, g := range slices.CompactFunc(all, func(x, y *Group) bool { return x.Name == y.Name }) {
		if g.Type == ShareGroup {
			g.MembersUnknown = true
			c.snapshot.ShareGroups = append(c.snapshot.ShareGroups, g)
		} else {
			c.snapshot.Groups = append(c.snapshot.Groups, g)
		}
	}
	return err
}

func describeClassic(ctx context.Context, q *inquiry, names []string) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = names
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

func describeConsumer(ctx context.Context, q *inquiry, names []string) {
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = names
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
	names := map[kafka.TopicID]string{}
	for _, t := range c.snapshot.Topics {
		names[t.ID] = t.Name
	}
	c.inquire(kmsg.OffsetFetch, func(q *inquiry) {
		for groups := range slices.Chunk(c.snapshot.Groups, perRequest) {
			request := kmsg.NewPtrOffsetFetchRequest()
			for _, g := range groups {
				asked := kmsg.NewOffsetFetchRequestGroup()
				asked.Group = g.Name
				request.Groups = append(request.Groups, asked)
			}
			ask(ctx, q, request, func(_ int32, reply *kmsg.OffsetFetchResponse) {
				for _, answer := range reply.Groups {
					if g := c.snapshot.Group(answer.Group); g != nil && q.ok(answer.ErrorCode, "group "+g.Name) {
						g.Commits = q.commitsOf(g, answer.Topics, names)
					}
				}
			})
		}
	}, Commits)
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
