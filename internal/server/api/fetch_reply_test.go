package api

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/replica/fetch"
	"github.com/partita-log/partita/internal/storage/log"
)

// fetchCase is one partition's result, and how kmsg would be told the same.
type fetchCase struct {
	result fetch.Result
	want   kmsg.FetchResponseTopicPartition
}

func fetchedRecords(n int) []byte { return bytes.Repeat([]byte("r"), n) }

func fetchCases(version int16, committed bool, leaderEpoch kafka.Epoch) []fetchCase {
	none := []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	served := func(length int) (c fetchCase) {
		c.result.Source = &replica.Partition{}
		c.result.Start = 2
		c.result.HighWatermark = 9
		c.result.Length = length
		c.result.Stable = 8
		c.want.Default()
		c.want.LogStartOffset = 2
		c.want.HighWatermark = 9
		c.want.LastStableOffset = 8
		c.want.RecordBatches = fetchedRecords(length)
		if committed {
			c.want.AbortedTransactions = none
		}
		if committed && length > 1 {
			c.result.Aborted = []log.Abort{{Producer: 70, First: 3}, {Producer: 60, First: 4}}
			c.want.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{
				{ProducerID: 70, FirstOffset: 3}, {ProducerID: 60, FirstOffset: 4},
			}
		}
		return c
	}
	refused := func(err *kerr.Error) fetchCase {
		c := served(0)
		c.result.Err, c.want.ErrorCode = err, err.Code
		c.want.LogStartOffset = -1
		c.want.HighWatermark = -1
		c.want.LastStableOffset = -1
		c.want.AbortedTransactions = nil
		return c
	}
	fenced := refused(kerr.FencedLeaderEpoch)
	moved := refused(kerr.NotLeaderForPartition)
	damaged := refused(kerr.KafkaStorageError)
	if version >= 16 {
		fenced.want.CurrentLeader.LeaderID, fenced.want.CurrentLeader.LeaderEpoch = 1, int32(leaderEpoch)
		moved.want.CurrentLeader = fenced.want.CurrentLeader
	}
	if version <= 5 {
		damaged.want.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	unknown := refused(kerr.UnknownTopicID)
	deleted := refused(kerr.UnknownTopicOrPartition)
	diverged := served(0)
	unknown.result.Source = nil
	unknown.want.AbortedTransactions = none
	deleted.want.AbortedTransactions = none
	diverged.result.Divergence, diverged.want.AbortedTransactions = &fetch.Divergence{Epoch: 3, End: 5}, nil
	diverged.want.DivergingEpoch.Epoch, diverged.want.DivergingEpoch.EndOffset = 3, 5
	return []fetchCase{served(300), fenced, served(0), moved, damaged, served(1), unknown, deleted, diverged}
}

func wantFetchBytes(t *testing.T, reply *fetchReply, want *kmsg.FetchResponse) {
	t.Helper()
	reply.header = header{key: kmsg.Fetch, version: want.Version, correlation: 7, flexible: want.IsFlexible()}
	e := fetchEncoder{fetchReply: reply}
	e.encode()
	got := e.out
	for i, gap := range slices.Backward(e.gaps) {
		got = slices.Insert(got, gap, fetchedRecords(reply.Results[i].Length)...)
	}
	frame := []byte{0, 0, 0, 0, 0, 0, 0, 7}
	if want.IsFlexible() {
		frame = append(frame, 0)
	}
	frame = want.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	if !bytes.Equal(got, frame) {
		t.Errorf("v%d:\n got %x\nwant %x", want.Version, got, frame)
	}
}

func TestFetchIsEncodedAsKmsgWould(t *testing.T) {
	f := newTopicFixture(t)
	a, b := fetch.Key{Topic: "a", TopicID: f.add("a", 10)}, fetch.Key{Topic: "b", TopicID: f.add("b", 10)}
	epoch := f.Image().Topic("a").Partitions.At(0).LeaderEpoch
	for version := int16(4); version <= 18; version++ {
		for _, committed := range []bool{false, true} {
			reply := &fetchReply{Reply: fetch.Reply{Session: 42}, committed: committed, image: f.Image()}
			want := &kmsg.FetchResponse{Version: version, SessionID: 42}
			for _, key := range []fetch.Key{a, b, a} {
				topic := kmsg.FetchResponseTopic{Topic: key.Topic, TopicID: key.TopicID}
				for i, c := range fetchCases(version, committed, epoch) {
					c.result.Key = key
					c.result.Partition = kafka.Partition(i)
					c.want.Partition = int32(i)
					reply.Results, topic.Partitions = append(reply.Results, c.result), append(topic.Partitions, c.want)
				}
				want.Topics = append(want.Topics, topic)
			}
			if version >= 16 {
				want.Brokers = []kmsg.FetchResponseBroker{{NodeID: 1, Host: "one.example", Port: 9092}}
			}
			wantFetchBytes(t, reply, want)
		}
		wantFetchBytes(t, &fetchReply{Reply: fetch.Reply{Err: kerr.FetchSessionIDNotFound}}, &kmsg.FetchResponse{
			Version: version, ErrorCode: kerr.FetchSessionIDNotFound.Code,
		})
	}
}
