package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// describeStreams asks the brokers that listed the groups, since the client library does not route this request.
func describeStreams(ctx context.Context, q *inquiry, groups []*Group) {
	byCoordinator := map[int32][]string{}
	for _, g := range groups {
		byCoordinator[g.Coordinator] = append(byCoordinator[g.Coordinator], g.Name)
	}
	for _, broker := range slices.Sorted(maps.Keys(byCoordinator)) {
		request := kmsg.NewPtrStreamsGroupDescribeRequest()
		request.Groups = byCoordinator[broker]
		askBroker(ctx, q, broker, request, func(reply *kmsg.StreamsGroupDescribeResponse) {
			for _, described := range reply.Groups {
				if g := q.snapshot.Group(described.Group); g != nil && q.ok(described.ErrorCode, "group "+g.Name) {
					q.snapshot.noteStreamsGroup(g, described)
				}
			}
		})
	}
}

func (s *Snapshot) noteStreamsGroup(g *Group, described kmsg.StreamsGroupDescribeResponseGroup) {
	inputs := inputsOf(described.Topology)
	subscribed := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(inputs))...))))
	g.State = described.State
	g.Assignor = text(described.AssignorName)
	g.MembersUnknown = false
	g.Subtopologies = subtopologiesOf(described.Topology)
	g.Consumer = len(inputs) > 0 // a coordinator may keep back the topology of a group that is NotReady
	for _, m := range described.Members {
		member := Member{
			ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost, Subscribed: subscribed,
			Tasks: &Tasks{
				Process: m.ProcessID, Active: taskSet(m.Assignment.ActiveTasks),
				Standby: taskSet(m.Assignment.StandbyTasks), Warmup: taskSet(m.Assignment.WarmupTasks),
			},
		}
		member.Assigned = s.partitionsOf(member.Tasks.Active, inputs)
		if g.Consumer {
			g.Members = append(g.Members, member)
		} else {
			g.OpaqueMembers = append(g.OpaqueMembers, member)
		}
	}
}

// inputsOf returns the topics that each subtopology reads.
func inputsOf(topology *kmsg.StreamsGroupDescribeResponseGroupTopology) map[string][]string {
	if topology == nil {
		return nil
	}
	inputs := map[string][]string{}
	for _, sub := range topology.Subtopologies {
		topics := slices.Clone(sub.SourceTopics)
		for _, t := range sub.RepartitionSourceTopics {
			topics = append(topics, t.Topic)
		}
		inputs[sub.SubtopologyID] = topics
	}
	return inputs
}

func subtopologiesOf(topology *kmsg.StreamsGroupDescribeResponseGroupTopology) (all []Subtopology) {
	if topology == nil {
		return nil
	}
	for _, sub := range topology.Subtopologies {
		s := Subtopology{Sources: sub.SourceTopics, Sinks: sub.RepartitionSinkTopics, Repartitions: map[string]int{}}
		for _, t := range sub.StateChangelogTopics {
			s.Changelogs = append(s.Changelogs, t.Topic)
		}
		for _, t := range sub.RepartitionSourceTopics {
			s.Repartitions[t.Topic] = int(t.NumPartitions)
		}
		all = append(all, s)
	}
	return all
}

func taskSet(ids []kmsg.TaskIDs) TaskSet {
	set := TaskSet{}
	for _, id := range ids {
		if len(id.Partitions) > 0 {
			set[id.SubtopologyID] = slices.Sorted(slices.Values(id.Partitions))
		}
	}
	return set
}

// partitionsOf gives a task its partition of each input that has one. The widest input sets the number of tasks.
func (s *Snapshot) partitionsOf(tasks TaskSet, inputs map[string][]string) map[string][]int32 {
	assigned := map[string][]int32{}
	for subtopology, numbers := range tasks {
		for _, name := range inputs[subtopology] {
			for _, number := range numbers {
				if s.Topic(name) == nil || s.Partition(name, number) != nil {
					assigned[name] = append(assigned[name], number)
				}
			}
		}
	}
	return assigned
}
