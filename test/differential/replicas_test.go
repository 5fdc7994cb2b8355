package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/test/broker"
)

// One node shows the refusals and the shape of each reply. Package tools moves replicas and leaders among three.
var replicaScenarios = []scenario{
	{name: "elect leaders", apis: about(kmsg.ElectLeaders), run: electLeaders},
	{
		name: "reassign", apis: about(kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments),
		run: reassignScenario,
	},
	{name: "alter log dirs", apis: about(kmsg.AlterReplicaLogDirs), run: alterLogDirs},
	{name: "describe quorum", apis: about(kmsg.DescribeQuorum), run: describeQuorum},
	{name: "unregister", apis: about(kmsg.UnregisterBroker), run: unregister},
}

const absentNode = 7

func electLeaders(s *session) {
	type asked = kmsg.ElectLeadersRequestTopic
	const preferred, unclean = 0, 1
	t := s.topic("t", 2)
	elect := func(label string, kind int8, topics []asked) {
		s.do(label, &kmsg.ElectLeadersRequest{ElectionType: kind, Topics: topics, TimeoutMillis: adminTimeoutMillis})
	}
	both := []asked{{Topic: t.name, Partitions: []int32{0, 1}}}
	elect("already preferred", preferred, both)
	elect("unknown partitions", preferred, []asked{{Topic: t.name, Partitions: []int32{-1, 0, 2}}})
	elect("unknown topic", preferred, []asked{{Topic: s.missing().name, Partitions: []int32{0}}})
	elect("partition named twice", preferred, []asked{{Topic: t.name, Partitions: []int32{0, 0}}})
	elect("no partitions", preferred, []asked{{Topic: t.name}})
	elect("empty list", preferred, []asked{})
	elect("null list", preferred, nil)
	if s.since(kmsg.ElectLeaders, 1) {
		elect("unclean, with a leader", unclean, both)
		elect("unclean, null list", unclean, nil)
		elect("unknown type", 9, both)
	}
	s.do("epochs are unchanged", metadata(t.name))
}

type move = kmsg.AlterPartitionAssignmentsRequestTopicPartition

func reassign(name string, moves ...move) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: adminTimeoutMillis, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: name, Partitions: moves}},
	}
}

func reassignScenario(s *session) {
	t := s.topic("t", 2)
	to := func(partition int32, nodes ...int32) move {
		return move{Partition: partition, Replicas: append([]int32{}, nodes...)}
	}
	s.do("to where it is", reassign(t.name, to(0, broker.NodeID)))
	s.do("to an unknown node", reassign(t.name, to(0, absentNode), to(1, broker.NodeID, absentNode)))
	s.do("to a negative node", reassign(t.name, to(0, -1)))
	s.do("to a node twice", reassign(t.name, to(0, broker.NodeID, broker.NodeID)))
	s.do("to nowhere", reassign(t.name, to(0)))
	s.do("cancel nothing", reassign(t.name, move{Partition: 0}))
	s.do("unknown partitions", reassign(t.name, to(-1, broker.NodeID), to(0, broker.NodeID), move{Partition: 2}))
	s.do("unknown topic", reassign(s.missing().name, to(0, broker.NodeID), move{Partition: 1}))
	s.do("partition named twice", reassign(t.name, to(0, broker.NodeID), to(0, broker.NodeID)))
	s.do("no partitions", reassign(t.name))
	s.do("no topics", &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: adminTimeoutMillis, AllowReplicationFactorChange: true,
	})
	if s.since(kmsg.AlterPartitionAssignments, 1) {
		req := reassign(t.name, to(0, broker.NodeID), to(1, broker.NodeID, absentNode))
		req.AllowReplicationFactorChange = false
		s.do("the factor must stay", req)
	}
	s.settle()
	s.do("epochs are unchanged", metadata(t.name))

	type asked = kmsg.ListPartitionReassignmentsRequestTopic
	list := func(label string, topics []asked) {
		s.do(label, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: adminTimeoutMillis, Topics: topics})
	}
	list("known and unknown", []asked{
		{Topic: t.name, Partitions: []int32{-1, 0, 2}}, {Topic: s.missing().name, Partitions: []int32{0}},
	})
	list("empty list", []asked{})
	list("null list", nil)
}

func alterLogDirs(s *session) {
	type asked = kmsg.AlterReplicaLogDirsRequestDirTopic
	t := s.topic("t", 2)
	own := s.quietly(&kmsg.DescribeLogDirsRequest{}).(*kmsg.DescribeLogDirsResponse).Dirs[0].Dir
	alter := func(label, dir string, topics ...asked) {
		s.do(label, &kmsg.AlterReplicaLogDirsRequest{
			Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{Dir: dir, Topics: topics}},
		})
	}
	alter("to where it is", own, asked{Topic: t.name, Partitions: []int32{0, 1}})
	alter("to an unknown directory", own+"-other", asked{Topic: t.name, Partitions: []int32{0}})
	alter("unknown partition", own, asked{Topic: t.name, Partitions: []int32{2}})
	alter("unknown topic", own, asked{Topic: s.missing().name, Partitions: []int32{0}})
	alter("partition named twice", own, asked{Topic: t.name, Partitions: []int32{0, 0}})
	alter("topic named twice", own, asked{Topic: t.name, Partitions: []int32{0}}, asked{
		Topic: t.name, Partitions: []int32{1},
	})
	alter("no partitions", own, asked{Topic: t.name})
	s.do("no directories", &kmsg.AlterReplicaLogDirsRequest{})
}

func describeQuorum(s *session) {
	const metadataLog = "__cluster_metadata"
	describe := func(label, name string, partitions ...int32) {
		asked := kmsg.DescribeQuorumRequestTopic{Topic: name}
		for _, p := range partitions {
			asked.Partitions = append(asked.Partitions, kmsg.DescribeQuorumRequestTopicPartition{Partition: p})
		}
		s.do(label, &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{asked}})
	}
	describe("the metadata log", metadataLog, 0)
	describe("another partition", metadataLog, 1)
	describe("two partitions", metadataLog, 0, 1)
	describe("no partitions", metadataLog)
	describe("another topic", offsetsTopic, 0)
	s.do("no topics", &kmsg.DescribeQuorumRequest{})
}

func unregister(s *session) {
	s.do("unknown node", &kmsg.UnregisterBrokerRequest{BrokerID: absentNode})
	s.do("negative node", &kmsg.UnregisterBrokerRequest{BrokerID: -1})
}
