package differential

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

var clusterScenarios = []scenario{
	{name: "metadata", apis: about(kmsg.Metadata), run: metadataScenario},
	{name: "auto-creation", apis: about(kmsg.Metadata), run: autoCreation},
	{name: "describe cluster", apis: about(kmsg.DescribeCluster), run: describeCluster},
	{name: "describe topic partitions", apis: about(kmsg.DescribeTopicPartitions), run: describeTopicPartitions},
	{name: "describe log dirs", apis: about(kmsg.DescribeLogDirs), run: describeLogDirs},
	{name: "find coordinator", apis: about(kmsg.FindCoordinator), run: findCoordinatorScenario},
}

const offsetsTopic = "__consumer_offsets"

func metadata(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func metadataScenario(s *session) {
	a, b := s.topic("a", 3), s.topic("b", 1)
	s.do("named", metadata(a.name, b.name))
	s.do("named twice", metadata(a.name, a.name))
	s.do("empty list", metadata())
	s.do("null list", &kmsg.MetadataRequest{})
	s.do("internal", metadata(offsetsTopic))
	s.do("invalid names", metadata("", ".", "..", "../up", "with space", "é", strings.Repeat("x", 250)))

	operations := metadata(a.name, "with space")
	operations.IncludeClusterAuthorizedOperations, operations.IncludeTopicAuthorizedOperations = true, true
	s.do("authorised operations", operations)

	if s.since(kmsg.Metadata, 4) {
		s.do("unknown", metadata(s.missing().name, a.name))
	}
	if s.since(kmsg.Metadata, 10) {
		byID := func(topics ...kmsg.MetadataRequestTopic) *kmsg.MetadataRequest {
			return &kmsg.MetadataRequest{Topics: topics}
		}
		s.do("by id", byID(kmsg.MetadataRequestTopic{TopicID: a.id}))
		s.do("by unknown id", byID(kmsg.MetadataRequestTopic{TopicID: s.missing().id}))
		s.do("by id and by name",
			byID(kmsg.MetadataRequestTopic{TopicID: a.id}, kmsg.MetadataRequestTopic{Topic: &b.name}))
		s.do("by id with an empty name", byID(kmsg.MetadataRequestTopic{TopicID: a.id, Topic: new("")}))
	}
}

func autoCreation(s *session) {
	req := metadata(s.name("new"), s.name("in valid"))
	req.AllowAutoTopicCreation = true
	s.do("first ask", req)
	testutil.Eventually(s.t, func() error {
		if s.quietly(metadata(s.name("new"))).(*kmsg.MetadataResponse).Topics[0].ErrorCode != 0 {
			return errors.New("the topic has not been created")
		}
		return nil
	})
	s.do("later", req)
}

func describeCluster(s *session) {
	const brokers, controllers = 1, 2
	s.do("plain", &kmsg.DescribeClusterRequest{EndpointType: brokers})
	s.do("everything", &kmsg.DescribeClusterRequest{
		EndpointType: brokers, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true,
	})
	s.do("controllers", &kmsg.DescribeClusterRequest{EndpointType: controllers})
	s.do("unknown endpoint type", &kmsg.DescribeClusterRequest{EndpointType: 9})
	s.do("same cluster id", metadata())
}

func describeTopicPartitions(s *session) {
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	a := s.topic("a", 3)
	b := s.topic("b", 2)
	c := s.topic("c", 1)
	describe := func(label string, limit int32, at *cursor, names ...string) {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: at}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		s.do(label, req)
	}
	describe("unsorted", 100, nil, c.name, a.name, b.name)
	describe("named twice", 100, nil, a.name, a.name)
	describe("unknown and invalid", 100, nil, s.missing().name, "in valid", a.name)
	describe("internal", 100, nil, offsetsTopic)
	describe("page ends inside a topic", 2, nil, a.name, b.name)
	describe("page ends with a topic", 3, nil, a.name, b.name)
	describe("page ends with the last topic", 5, nil, a.name, b.name)
	describe("second page", 2, &cursor{Topic: a.name, Partition: 2}, a.name, b.name)
	describe("cursor skips a topic", 100, &cursor{Topic: b.name, Partition: 1}, a.name, b.name, c.name)
	describe("cursor past the partitions", 100, &cursor{Topic: a.name, Partition: 9}, a.name, b.name)
	describe("cursor outside the request", 100, &cursor{Topic: c.name}, a.name)
	describe("negative cursor", 100, &cursor{Topic: a.name, Partition: -1}, a.name)
	describe("no room", 0, nil, a.name)
	describe("all topics from a cursor", 2, &cursor{Topic: a.name, Partition: 2})
}

func describeLogDirs(s *session) {
	t := s.topic("t", 3)
	s.quietly(produce(t, 1, records(10).bytes()))
	describe := func(label string, topics ...kmsg.DescribeLogDirsRequestTopic) {
		s.do(label, &kmsg.DescribeLogDirsRequest{Topics: append([]kmsg.DescribeLogDirsRequestTopic{}, topics...)})
	}
	describe("some partitions", kmsg.DescribeLogDirsRequestTopic{Topic: t.name, Partitions: []int32{0, 1, 7}})
	describe("no partitions", kmsg.DescribeLogDirsRequestTopic{Topic: t.name})
	describe("unknown topic", kmsg.DescribeLogDirsRequestTopic{Topic: s.missing().name, Partitions: []int32{0}})
	describe("empty list")
	s.do("null list", &kmsg.DescribeLogDirsRequest{})
}

const groupKey, transactionKey = 0, 1

func findCoordinator(keyType int8, keys ...string) *kmsg.FindCoordinatorRequest {
	req := &kmsg.FindCoordinatorRequest{CoordinatorType: keyType, CoordinatorKeys: keys}
	if len(keys) > 0 {
		req.CoordinatorKey = keys[0]
	}
	return req
}

func findCoordinatorScenario(s *session) {
	s.do("one group", findCoordinator(groupKey, s.name("g")))
	s.do("several groups", findCoordinator(groupKey, s.name("g"), s.name("h"), s.name("g")))
	s.do("empty name", findCoordinator(groupKey, ""))
	s.do("no keys", findCoordinator(groupKey))
	s.do("unknown key type", findCoordinator(9, s.name("g")))
}
