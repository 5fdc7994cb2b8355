package collect

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/doctor"
)

// groups lists the groups, and describes each with the API of its protocol.
func (c *collector) groups(ctx context.Context) {
	s := c.snapshot
	var classic, modern []string
	c.inquire(kmsg.ListGroups, func(q *inquiry) {
		ask(ctx, q, kmsg.NewPtrListGroupsRequest(), func(_ int32, reply *kmsg.ListGroupsResponse) {
			if !q.ok(reply.ErrorCode, "") {
				return
			}
			for _, listed := range reply.Groups {
				kind := strings.ToLower(listed.GroupType)
				switch {
				case kind == "share":
					continue // it has neither assignments nor commits of the usual kind
				case listed.GroupState == "Empty":
				case kind == "consumer":
					modern = append(modern, listed.Group)
				case kind == "classic" || kind == "":
					classic = append(classic, listed.Group)
				}
				s.Groups = append(s.Groups, &doctor.Group{
					Name: listed.Group, State: listed.GroupState, Streams: kind == "streams",
				})
			}
		})
	}, doctor.Members, doctor.Commits)
	// A group whose coordinator is moving can be listed twice.
	slices.SortFunc(s.Groups, func(x, y *doctor.Group) int { return strings.Compare(x.Name, y.Name) })
	s.Groups = slices.CompactFunc(s.Groups, func(x, y *doctor.Group) bool { return x.Name == y.Name })
	if c.chooseGroups != nil {
		s.Groups = c.chooseGroups(s.Groups)
		dropped := func(name string) bool { return s.Group(name) == nil }
		classic, modern = slices.DeleteFunc(classic, dropped), slices.DeleteFunc(modern, dropped)
	}
	slices.Sort(classic)
	slices.Sort(modern)
	classic = slices.Compact(classic)
	modern = slices.DeleteFunc(slices.Compact(modern), func(name string) bool {
		_, twice := slices.BinarySearch(classic, name)
		return twice
	})

	// Each API covers only its own groups, so the loss of one leaves the others to be checked.
	describe := func(api kmsg.Key, names, others []string, job func(context.Context, *inquiry, []string)) func() {
		return func() {
			c.inquire(api, func(q *inquiry) {
				q.answered = len(others) > 0
				for some := range slices.Chunk(names, perRequest) {
					job(ctx, q, some)
				}
			}, doctor.Members)
		}
	}
	together(describe(kmsg.DescribeGroups, classic, modern, describeClassic),
		describe(kmsg.ConsumerGroupDescribe, modern, classic, describeModern),
		func() { c.holds(ctx) })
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
			if described.ProtocolType == "consumer" {
				g.Members, g.Consumer = classicMembers(described.Members)
			}
		}
	})
}

// classicMembers is false if a member's subscription or assignment cannot be read, as during a rebalance.
func classicMembers(described []kmsg.DescribeGroupsResponseGroupMember) (members []doctor.Member, ok bool) {
	for _, m := range described {
		var subscription kmsg.ConsumerMemberMetadata
		var assignment kmsg.ConsumerMemberAssignment
		if subscription.ReadFrom(m.ProtocolMetadata) != nil && len(subscription.Topics) == 0 ||
			len(m.MemberAssignment) > 0 && assignment.ReadFrom(m.MemberAssignment) != nil {
			return nil, false
		}
		member := doctor.Member{
			ID: m.MemberID, ClientID: m.ClientID, Subscribed: subscription.Topics, Assigned: map[string][]int32{},
		}
		for _, t := range assignment.Topics {
			member.Assigned[t.Topic] = append(member.Assigned[t.Topic], t.Partitions...)
		}
		members = append(members, member)
	}
	return members, true
}

func describeModern(ctx context.Context, q *inquiry, names []string) {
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
			g.Consumer = true
			for _, m := range described.Members {
				member := doctor.Member{
					ID: m.MemberID, ClientID: m.ClientID, Subscribed: m.SubscribedTopics,
					Assigned: map[string][]int32{},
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
						g.Commits = commitsOf(answer.Topics, names)
					}
				}
			})
		}
	}, doctor.Commits)
}

func commitsOf(
	topics []kmsg.OffsetFetchResponseGroupTopic, names map[kafka.TopicID]string,
) map[string]map[int32]kafka.Offset {
	all := map[string]map[int32]kafka.Offset{}
	for _, t := range topics {
		commits := map[int32]kafka.Offset{}
		for _, p := range t.Partitions {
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
