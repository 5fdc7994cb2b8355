package node_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

func now() kafka.Timestamp { return kafka.TimestampOf(time.Now()) }

// build adds records, given as "value" or "key=value".
func build(builder *batch.Builder, records ...string) []byte {
	for _, r := range records {
		if key, value, keyed := strings.Cut(r, "="); keyed {
			builder.Add(now(), []byte(key), []byte(value))
		} else {
			builder.Add(now(), nil, []byte(r))
		}
	}
	return testutil.Get(builder.Bytes())
}

func batchOf(records ...string) []byte { return build(batch.NewBuilder(batch.None), records...) }

// eachBatch checks that data is whole, valid batches.
func eachBatch(data []byte, visit func(*batch.Header, []byte)) {
	for len(data) > 0 {
		h := testutil.Get(batch.ParseHeader(data))
		testutil.Get(0, batch.Verify(data[:h.Size]))
		visit(&h, data[:h.Size])
		data = data[h.Size:]
	}
}

func produceRequest(t topic, partition int32, acks int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 13, Acks: acks, Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, TopicID: t.id,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

func produced(resp kmsg.Response) *kmsg.ProduceResponseTopicPartition {
	return &resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

func receipt(resp kmsg.Response) string {
	return fmt.Sprint(verdict(produced(resp).ErrorCode), " ", produced(resp).BaseOffset)
}

// produce returns the verdict and the base offset.
func (c *conn) produce(t topic, partition int32, records []byte) string {
	c.t.Helper()
	return receipt(c.ask(produceRequest(t, partition, -1, records)))
}

// put writes each record as a batch of its own.
func (c *conn) put(t topic, partition int32, records ...string) {
	c.t.Helper()
	for _, r := range records {
		if got := c.produce(t, partition, batchOf(r)); !strings.HasPrefix(got, "ok") {
			c.t.Fatalf("produce: %s", got)
		}
	}
}

func at(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition = partition
	p.FetchOffset = offset
	p.PartitionMaxBytes = 8 << 20
	return p
}

// fetchRequest has no session, and does not wait.
func fetchRequest(t topic, positions ...kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version = 18
	req.MinBytes = 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: positions}}
	return req
}

// waiting makes a fetch wait for longer than the test will.
func waiting(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.MaxWaitMillis = int32(2 * patience.Milliseconds())
	return req
}

// fetched prints each partition with its error, or with the offset and the first bytes of each record.
func fetched(resp kmsg.Response) (partitions []string) {
	if code := resp.(*kmsg.FetchResponse).ErrorCode; code != 0 {
		return []string{verdict(code)}
	}
	for _, t := range resp.(*kmsg.FetchResponse).Topics {
		for _, p := range t.Partitions {
			words := []string{fmt.Sprint("p", p.Partition)}
			if p.ErrorCode != 0 {
				words = append(words, verdict(p.ErrorCode))
			}
			eachBatch(p.RecordBatches, func(h *batch.Header, data []byte) {
				testutil.Get(0, batch.Each(h, data, func(r *batch.Record) bool {
					words = append(words, fmt.Sprintf("%d:%.4s", r.Offset, r.Value))
					return true
				}))
			})
			partitions = append(partitions, strings.Join(words, " "))
		}
	}
	return partitions
}

func (c *conn) wantFetch(req *kmsg.FetchRequest, want ...string) {
	c.t.Helper()
	wantList(c.t, fetched(c.ask(req)), want...)
}

func (c *conn) fetchOne(t topic, position kmsg.FetchRequestTopicPartition) *kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return &c.ask(fetchRequest(t, position)).(*kmsg.FetchResponse).Topics[0].Partitions[0]
}

// The lookups of ListOffsets that are not a time.
const (
	latest   = -1
	earliest = -2
	newest   = -3
)

func offsetsRequest(t topic, lookups ...kafka.Timestamp) *kmsg.ListOffsetsRequest {
	req := &kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.name}}}
	for _, lookup := range lookups {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{
			CurrentLeaderEpoch: -1, Timestamp: int64(lookup),
		})
	}
	return req
}

// lookUp asks partition 0.
func (c *conn) lookUp(t topic, lookup kafka.Timestamp) *kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	found := &c.ask(offsetsRequest(t, lookup)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
	testutil.Equal(c.t, verdict(found.ErrorCode), "ok")
	return found
}

func deleteRecordsRequest(t topic, before int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{
		Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}}},
		},
	}
}

// deleteBefore returns the verdict and the start of partition 0.
func (c *conn) deleteBefore(t topic, offset int64) string {
	c.t.Helper()
	p := c.ask(deleteRecordsRequest(t, offset)).(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0]
	return fmt.Sprint(verdict(p.ErrorCode), " ", p.LowWatermark)
}
