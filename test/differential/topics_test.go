package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicScenarios = []scenario{
	{name: "create topics", apis: about(kmsg.CreateTopics), run: createTopicsScenario},
	{name: "create bad topics", apis: about(kmsg.CreateTopics), run: createBadTopics},
	{name: "delete topics", apis: about(kmsg.DeleteTopics), run: deleteTopicsScenario},
	{name: "create partitions", apis: about(kmsg.CreatePartitions), run: createPartitionsScenario},
}

const adminTimeoutMillis = 60_000

// newTopic describes a topic with one replica. Settings are pairs of name and value.
func newTopic(name string, partitions int32, settings ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for pair := range slices.Chunk(settings, 2) {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	return t
}

func withReplicas(name string, factor int16) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: factor}
}

type placement = kmsg.CreateTopicsRequestTopicReplicaAssignment

func on(partition int32, nodes ...int32) placement {
	return placement{Partition: partition, Replicas: nodes}
}

func placed(name string, placements ...placement) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: placements,
	}
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: adminTimeoutMillis}
}

func createTopicsScenario(s *session) {
	longest := s.name(strings.Repeat("x", 249))[:249]
	s.do("plain", createTopics(newTopic(s.name("plain"), 3)))
	s.do("again", createTopics(newTopic(s.name("plain"), 3)))
	s.do("with settings",
		createTopics(newTopic(s.name("set"), 1, "cleanup.policy", "compact,delete", "retention.ms", "-1")))
	s.do("defaults", createTopics(placed(s.name("defaults"))))
	s.do("placed", createTopics(placed(s.name("placed"), on(1, 1), on(0, 1))))
	s.do("longest name", createTopics(newTopic(longest, 1)))
	s.do("with a dot", createTopics(newTopic(s.name("a.b"), 1)))
	s.do("colliding with it", createTopics(newTopic(s.name("a_b"), 1)))
	s.do("in another case", createTopics(newTopic(s.name("PLAIN"), 1)))
	s.do("nothing", createTopics())

	trial := createTopics(newTopic(s.name("trial"), 2), newTopic(s.name("plain"), 1), newTopic(s.name("bad"), 0))
	trial.ValidateOnly = true
	s.do("validate only", trial)
	s.do("result", &kmsg.MetadataRequest{})
}

func createBadTopics(s *session) {
	s.do("names", createTopics(newTopic("", 1), newTopic(".", 1), newTopic("..", 1), newTopic("../up", 1),
		newTopic("a\x00b", 1), newTopic("é", 1), newTopic(strings.Repeat("x", 250), 1)))
	s.do("internal names", createTopics(newTopic(offsetsTopic, 1), newTopic("__cluster_metadata", 1)))
	s.do("named twice",
		createTopics(newTopic(s.name("twice"), 1), newTopic(s.name("once"), 1), newTopic(s.name("twice"), 2)))
	s.do("counts", createTopics(newTopic(s.name("zero"), 0), newTopic(s.name("negative"), -2),
		withReplicas(s.name("no-replicas"), 0), withReplicas(s.name("negative-replicas"), -2),
		withReplicas(s.name("two-replicas"), 2)))
	s.do("largest count", createTopics(newTopic(s.name("huge"), 1<<31-1)))

	counted, factored := placed(s.name("counted"), on(0, 1)), placed(s.name("factored"), on(0, 1))
	counted.NumPartitions, factored.ReplicationFactor = 1, 1
	s.do("placements", createTopics(counted, factored,
		placed(s.name("unknown-node"), on(0, 7)), placed(s.name("node-twice"), on(0, 1, 1)),
		placed(s.name("no-node"), on(0)),
		placed(s.name("gap"), on(0, 1), on(2, 1)), placed(s.name("partition-twice"), on(0, 1), on(0, 1))))

	null := newTopic(s.name("null"), 1)
	null.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}}
	s.do("settings", createTopics(null,
		newTopic(s.name("unknown"), 1, "no.such.setting", "1"), newTopic(s.name("type"), 1, "retention.ms", "soon"),
		newTopic(s.name("range"), 1, "segment.bytes", "10"), newTopic(s.name("choice"), 1, "cleanup.policy", "shred"),
		newTopic(s.name("lags"), 1, "min.compaction.lag.ms", "10", "max.compaction.lag.ms", "5")))
	s.do("result", &kmsg.MetadataRequest{})
}

func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: adminTimeoutMillis}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return req
}

func deleteTopicsScenario(s *session) {
	a := s.topic("a", 2)
	b := s.topic("b", 1)
	c := s.topic("c", 1)
	s.quietly(produce(a, 0, records(3).bytes()))
	s.do("known and unknown", deleteTopics(a.name, s.missing().name, "in valid"))
	s.do("again", deleteTopics(a.name))
	s.do("named twice", deleteTopics(b.name, b.name))
	s.do("nothing", deleteTopics())
	s.do("produce to it", produce(a, 0, records(1).bytes()))

	reborn := s.topic("a", 1)
	s.do("created again", metadata(reborn.name))
	s.do("starts empty", fetch(from(reborn, 0, 0)))
	s.do("fetch by its old id", fetch(from(a, 0, 0)))

	if s.since(kmsg.DeleteTopics, 6) {
		type target = kmsg.DeleteTopicsRequestTopic
		remove := func(label string, topics ...target) {
			s.do(label, &kmsg.DeleteTopicsRequest{Topics: topics, TimeoutMillis: adminTimeoutMillis})
		}
		remove("by old id", target{TopicID: a.id})
		remove("by neither", target{})
		remove("by both", target{Topic: &c.name, TopicID: c.id})
		remove("by id twice", target{TopicID: c.id}, target{TopicID: c.id})
		remove("by id and again by name", target{TopicID: c.id}, target{Topic: &c.name})
		remove("by id", target{TopicID: c.id})
	}
	s.do("result", &kmsg.MetadataRequest{})
}

func createPartitionsScenario(s *session) {
	t := s.topic("t", 2)
	growth := func(name string, count int32, replicas ...[]int32) kmsg.CreatePartitionsRequestTopic {
		topic := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
		for _, nodes := range replicas {
			topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: nodes})
		}
		return topic
	}
	grow := func(label string, validateOnly bool, topics ...kmsg.CreatePartitionsRequestTopic) {
		s.do(label, &kmsg.CreatePartitionsRequest{
			Topics: topics, ValidateOnly: validateOnly, TimeoutMillis: adminTimeoutMillis,
		})
	}
	grow("more", false, growth(t.name, 4))
	grow("the same", false, growth(t.name, 4))
	grow("fewer", false, growth(t.name, 3))
	grow("negative", false, growth(t.name, -1))
	grow("unknown topics", false, growth(s.missing().name, 2), growth("in valid", 2))
	grow("named twice", false, growth(t.name, 5), growth(t.name, 6))
	grow("validate only", true, growth(t.name, 9))
	grow("the offsets topic", true, growth(offsetsTopic, 9))
	grow("placed", false, growth(t.name, 5, []int32{1}))
	grow("too few placements", false, growth(t.name, 7, []int32{1}))
	grow("unknown node", false, growth(t.name, 6, []int32{7}))
	grow("node twice", false, growth(t.name, 6, []int32{1, 1}))
	grow("no node", false, growth(t.name, 6, []int32{}))
	s.do("result", metadata(t.name))
	s.do("produce to a new partition", produce(t, 4, records(1).bytes()))
}
