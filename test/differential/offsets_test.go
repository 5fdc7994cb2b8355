package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/test/internal/raw"
)

var offsetScenarios = []scenario{
	{name: "list offsets", apis: about(kmsg.ListOffsets), run: listOffsetsScenario},
	{name: "offset for leader epoch", apis: about(kmsg.OffsetForLeaderEpoch), run: offsetForLeaderEpoch},
	{name: "delete records", apis: about(kmsg.DeleteRecords), run: deleteRecordsScenario},
}

// Special times in ListOffsets.
const (
	latest      = -1
	earliest    = -2
	largestTime = -3
	lastSpecial = -6
)

func listOffsets(t topic, time int64, partitions ...int32) *kmsg.ListOffsetsRequest {
	asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for _, partition := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: partition, CurrentLeaderEpoch: -1, Timestamp: time,
		})
	}
	return &kmsg.ListOffsetsRequest{
		ReplicaID: -1, TimeoutMillis: adminTimeoutMillis, Topics: []kmsg.ListOffsetsRequestTopic{asked},
	}
}

func listOffsetsScenario(s *session) {
	t := s.topic("t", 2)
	s.quietly(produce(t, 0, recordsAt(10, 30, 20).bytes()))
	s.quietly(produce(t, 0, recordsAt(40, 90, 50, 90).compressed(raw.Gzip).bytes()))
	s.quietly(produce(t, 0, recordsAt(60, 90).bytes()))
	for special := int64(latest); special >= lastSpecial-1; special-- {
		s.do(fmt.Sprint("special time ", special), listOffsets(t, special, 0, 1))
	}
	s.do("time zero", listOffsets(t, 0, 0, 1))
	for _, time := range []int64{10, 11, 20, 30, 31, 50, 90, 91} {
		s.do(fmt.Sprint("time ", time), listOffsets(t, baseTime+time, 0, 1))
	}
	s.do("unknown partitions", listOffsets(t, latest, 2, -1))
	s.do("unknown topic", listOffsets(s.missing(), latest, 0))
	s.do("a partition twice", listOffsets(t, latest, 0, 0, 1))

	committed := listOffsets(t, latest, 0, 1)
	committed.IsolationLevel = 1
	s.do("read committed", committed)
	asReplica := listOffsets(t, latest, 0, 1)
	asReplica.ReplicaID = 0 // as kafka-python 3 sends
	s.do("replica id 0", asReplica)
	for _, epoch := range []int32{0, 1, -2} {
		req := listOffsets(t, latest, 0)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		s.do(fmt.Sprint("current epoch ", epoch), req)
	}
}

func offsetForLeaderEpoch(s *session) {
	t := s.topic("t", 2)
	s.fill(t, 0, 2)
	ask := func(label string, t topic, current, epoch int32, partitions ...int32) {
		asked := kmsg.OffsetForLeaderEpochRequestTopic{Topic: t.name}
		for _, partition := range partitions {
			asked.Partitions = append(asked.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch,
			})
		}
		s.do(label, &kmsg.OffsetForLeaderEpochRequest{
			ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{asked},
		})
	}
	ask("this epoch", t, 0, 0, 0, 1)
	ask("unchecked", t, -1, 0, 0, 1)
	ask("a future epoch", t, 0, 1, 0, 1)
	ask("no epoch", t, 0, -1, 0, 1)
	ask("caller is ahead", t, 1, 0, 0)
	ask("caller is behind", t, -2, 0, 0)
	ask("unknown partition", t, -1, 0, 2)
	ask("unknown topic", s.missing(), -1, 0, 0)
	s.quietly(deleteRecords(t, 0, -1))
	ask("all records deleted", t, 0, 0, 0)
}

func deleteRecords(t topic, partition int32, before int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: adminTimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: before}},
	}}}
}

func deleteRecordsScenario(s *session) {
	t := s.topic("t", 2)
	s.quietly(produce(t, 0, recordsAt(10, 20, 30).bytes()))
	s.quietly(produce(t, 0, recordsAt(40, 50, 60).bytes()))
	step := func(label string, before int64) {
		s.do(label, deleteRecords(t, 0, before))
		s.do("earliest after "+label, listOffsets(t, earliest, 0))
		s.do("first by time after "+label, listOffsets(t, baseTime, 0))
		s.do("largest time after "+label, listOffsets(t, largestTime, 0))
		s.do("offset 3 after "+label, fetch(from(t, 0, 3)))
		s.do("offset 4 after "+label, fetch(from(t, 0, 4)))
	}
	step("nothing", 0)
	step("inside a batch", 4)
	step("backwards", 1)
	step("past the end", 7)
	step("negative", -2)
	step("everything", -1)
	s.do("append afterwards", produce(t, 0, records(1).bytes()))
	s.do("read afterwards", fetch(from(t, 0, 6)))

	rolled := s.topic("rolled", 1, "segment.bytes", "1048576")
	mostOfASegment := func(b *batch) { b.records[0].Value = make([]byte, 600<<10) }
	s.quietly(produce(rolled, 0, recordsAt(50, 10).with(mostOfASegment).bytes()))
	s.quietly(produce(rolled, 0, recordsAt(60).with(mostOfASegment).bytes()))
	s.do("a segment's latest record", deleteRecords(rolled, 0, 1))
	s.do("a time that only the next segment reaches", listOffsets(rolled, baseTime+40, 0))

	s.do("never written", deleteRecords(t, 1, -1))
	s.do("unknown partition", deleteRecords(t, 2, 0))
	s.do("unknown topic", deleteRecords(s.missing(), 0, 0))
	s.do("the offsets topic", deleteRecords(topic{name: offsetsTopic}, 0, 0))
	for _, policy := range []string{"compact", "compact,delete"} {
		compacted := s.topic(fmt.Sprint("policy", len(policy)), 1, "cleanup.policy", policy)
		s.fill(compacted, 0, 1)
		s.do("policy "+policy, deleteRecords(compacted, 0, 1))
	}
}
