package differential

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

var commitScenarios = []scenario{
	{name: "commits without members", apis: about(kmsg.OffsetCommit, kmsg.OffsetFetch), run: commitsWithoutMembers},
	{name: "commits by members", apis: about(kmsg.OffsetCommit, kmsg.OffsetFetch), run: commitsByMembers},
	{name: "delete offsets", apis: about(kmsg.OffsetDelete), run: deleteOffsets},
}

func (m *member) commitRequest(t topic, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
				{Partition: partition, Offset: offset, LeaderEpoch: -1},
			}},
		},
	}
}

func partitionsOf(t topic, partitions ...int32) kmsg.OffsetFetchRequestGroupTopic {
	return kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: partitions}
}

// fetchOffsets asks for the given topics, or for all with none given.
func fetchOffsets(group string, topics ...kmsg.OffsetFetchRequestGroupTopic) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{
		Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1, Topics: topics}},
	}
	for _, t := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	return req
}

func commitsWithoutMembers(s *session) {
	t := s.topic("t", 5)
	doomed := s.topic("doomed", 1)
	group := s.name("g")
	m := s.member(group, "none")
	commit := func(label string, partition int32, offset int64, epoch int32, metadata *string) {
		req := m.commitRequest(t, partition, offset)
		req.Topics[0].Partitions[0].LeaderEpoch, req.Topics[0].Partitions[0].Metadata = epoch, metadata
		s.do(label, req)
	}
	s.do("unknown group", fetchOffsets(group, partitionsOf(t, 0)))
	s.do("all of an unknown group", fetchOffsets(group))
	s.do("a generation in an unknown group",
		m.but(func(m *member) { m.id, m.generation = "stranger", 1 }).commitRequest(t, 0, 1))

	commit("null metadata", 0, 10, -1, nil)
	commit("backwards", 0, 5, -1, nil)
	commit("epoch and metadata", 1, 20, 3, new("note"))
	commit("longest metadata", 2, 30, -1, new(strings.Repeat("m", 4096)))
	commit("metadata too long", 2, 31, -1, new(strings.Repeat("m", 4097)))
	commit("negative offset", 3, -5, -1, nil)
	commit("unknown partition", 5, 1, -1, nil)
	commit("negative partition", -1, 1, -1, nil)
	mixed := m.commitRequest(s.missing(), 0, 1)
	mixed.Topics = append(mixed.Topics, m.commitRequest(doomed, 0, 7).Topics...)
	s.do("unknown and known topics", mixed)

	s.do("chosen", fetchOffsets(group, partitionsOf(t, 0, 1, 2, 3, 4, 5), partitionsOf(s.missing(), 0)))
	s.do("all", fetchOffsets(group))
	none := fetchOffsets(group, []kmsg.OffsetFetchRequestGroupTopic{}...)
	none.Topics = []kmsg.OffsetFetchRequestTopic{}
	s.do("none", none)
	several := fetchOffsets(group, partitionsOf(t, 0))
	several.Groups = append(several.Groups, fetchOffsets(s.name("unknown"), partitionsOf(t, 0)).Groups...)
	several.RequireStable = true
	s.do("several groups", several)

	s.do("delete a topic", deleteTopics(doomed.name))
	reborn := s.topic("doomed", 1)
	testutil.Eventually(s.t, func() error {
		resp := s.quietly(fetchOffsets(group, partitionsOf(reborn, 0))).(*kmsg.OffsetFetchResponse)
		if strings.Contains(s.normaliser.reply(resp).String(), "Offset=7") {
			return errors.New("a new topic has the offset of its deleted namesake")
		}
		return nil
	})
	s.do("its offsets are gone", fetchOffsets(group))
}

func commitsByMembers(s *session) {
	t, group := s.topic("t", 1), s.name("g")
	var offset int64
	commit := func(label string, m *member) {
		offset++
		s.do(label, m.commitRequest(t, 0, offset))
		s.do("after "+label, fetchOffsets(group, partitionsOf(t, 0)))
	}
	a := s.member(group, "a")
	b := s.member(group, "b")
	outsider := s.member(group, "outsider")
	a.join("a joins")
	commit("awaiting the assignment", a)
	a.sync("a assigns", a)
	commit("stable", a)
	commit("stale generation", a.but(stale))
	commit("no generation", a.but(func(m *member) { m.generation = -1 }))
	commit("unknown member", a.but(stranger))
	commit("outsider", outsider)

	parked := b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	commit("preparing", a)
	a.leave("a leaves")
	b.finishJoin("b leads", parked)
	commit("after leaving", a)
	b.leave("b leaves")
	commit("former member of an empty group", b)
	commit("outsider in an empty group", outsider)
}

func deleteOffsets(s *session) {
	read := s.topic("read", 2)
	unread := s.topic("unread", 1)
	group := s.name("g")
	remove := func(label, group string, t topic, partitions ...int32) {
		asked := kmsg.OffsetDeleteRequestTopic{Topic: t.name}
		for _, partition := range partitions {
			asked.Partitions = append(asked.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: partition})
		}
		s.do(label, &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{asked}})
		s.do("after "+label, fetchOffsets(group))
	}
	remove("unknown group", group, read, 0)
	remove("empty group id", "", read, 0)

	consumer := s.member(group, "consumer")
	consumer.protocolType = "consumer"
	consumer.metadata = (&kmsg.ConsumerMemberMetadata{Topics: []string{read.name}}).AppendTo(nil)
	consumer.found()
	s.quietly(consumer.commitRequest(read, 0, 1))
	s.quietly(consumer.commitRequest(unread, 0, 2))
	remove("subscribed topic", group, read, 0)
	remove("other topic", group, unread, 0)
	remove("unknown topic", group, s.missing(), 0)
	consumer.leave("consumer leaves")
	remove("committed, uncommitted and unknown", group, read, 0, 1, 2)

	other := s.member(s.name("other"), "other").found()
	remove("a live group of another type", other.group, read, 0)
}
