package node_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

func TestPipelinedProducesKeepTheirOrderAtAllAcks(t *testing.T) {
	for _, sync := range []string{"log.sync=true", "log.sync=false"} {
		b := start(t, sync)
		events, want := b.create("events", 1), []string{"p0"}
		const count = 300
		requests, ids := make([]*kmsg.ProduceRequest, count), make([]int32, count)
		for i := range count {
			requests[i] = produceRequest(events, 0, []int16{0, 1, -1}[i%3], batchOf(strconv.Itoa(i)))
			requests[i].Version = int16(3 + i%11)
			ids[i], want = b.send(requests[i]), append(want, fmt.Sprintf("%d:%d", i, i))
		}
		read := fetchRequest(events, at(0, 0))
		readID := b.send(read)
		for i, req := range requests {
			if req.Acks != 0 {
				testutil.Equal(t, receipt(b.receive(req, ids[i])), fmt.Sprint("ok ", i))
			}
		}
		wantList(t, fetched(b.receive(read, readID)), strings.Join(want, " "))
	}
}

func TestRefusedBatchWritesNothing(t *testing.T) {
	b := start(t)
	events, damaged := b.create("events", 1, "max.message.bytes=200"), batchOf("a")
	damaged[len(damaged)-1]++
	oldZstd := produceRequest(events, 0, 1, build(batch.NewBuilder(batch.Zstd), "a"))
	oldZstd.Version = 6
	future := testutil.Get(batch.NewBuilder(batch.None).Add(2*now(), nil, nil).Bytes())
	for _, c := range []struct {
		req  *kmsg.ProduceRequest
		want string // and the log's start
	}{
		{produceRequest(events, 0, 1, damaged), "CORRUPT_MESSAGE -1"},
		{produceRequest(events, 0, 1, nil), "INVALID_RECORD -1"},
		{produceRequest(events, 0, 1, future), "INVALID_TIMESTAMP 0"},
		{produceRequest(events, 0, 1, batchOf(strings.Repeat("a", 200))), "MESSAGE_TOO_LARGE -1"},
		{produceRequest(events, 0, 2, batchOf("a")), "INVALID_REQUIRED_ACKS -1"},
		{produceRequest(events, 1, 1, batchOf("a")), "UNKNOWN_TOPIC_OR_PARTITION -1"},
		{produceRequest(topic{}, 0, 1, batchOf("a")), "UNKNOWN_TOPIC_ID -1"},
		{oldZstd, "UNSUPPORTED_COMPRESSION_TYPE -1"},
	} {
		got := produced(b.ask(c.req))
		testutil.Equal(t, fmt.Sprint(verdict(got.ErrorCode), " ", got.LogStartOffset), c.want)
	}

	silent, first := b.dial(), produceRequest(events, 0, -1, batchOf("a"))
	id := silent.send(first)
	silent.send(produceRequest(events, 0, 0, damaged))
	testutil.Equal(t, receipt(silent.receive(first, id)), "ok 0")
	silent.wantClosed()
	b.wantFetch(fetchRequest(events, at(0, 0)), "p0 0:a")
}

func TestStockClientInEachCodec(t *testing.T) {
	b := start(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for codec, option := range map[batch.Codec]kgo.CompressionCodec{
		batch.None: kgo.NoCompression(), batch.Gzip: kgo.GzipCompression(), batch.Snappy: kgo.SnappyCompression(),
		batch.LZ4: kgo.Lz4Compression(), batch.Zstd: kgo.ZstdCompression(),
	} {
		name := b.create(fmt.Sprint("codec-", int(codec)), 3).name
		client := testutil.Get(kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.DefaultProduceTopic(name),
			kgo.ProducerBatchCompression(option),
			kgo.ConsumeTopics(name), kgo.ConsumerGroup(name)))
		t.Cleanup(client.Close)
		const count, keys = 200, 10
		value := func(i int) string { return strings.Repeat(fmt.Sprint(i, " "), 200) }
		var records []*kgo.Record
		for i := range count {
			records = append(records, kgo.KeyStringRecord(strconv.Itoa(i%keys), value(i)))
		}
		testutil.Get(0, client.ProduceSync(ctx, records...).FirstErr())

		var seen [keys]int
		for total := 0; total < count; {
			fetches := client.PollFetches(ctx)
			testutil.Get(0, fetches.Err())
			for _, r := range fetches.Records() {
				key := testutil.Get(strconv.Atoi(string(r.Key)))
				testutil.Equal(t, string(r.Value), value(seen[key]*keys+key))
				testutil.Equal(t, batch.Codec(r.Attrs.CompressionType()), codec)
				seen[key], total = seen[key]+1, total+1
			}
		}
	}
}

func (c *conn) newProducer() kafka.ProducerID {
	resp := c.ask(kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse)
	testutil.Equal(c.t, verdict(resp.ErrorCode), "ok")
	return kafka.ProducerID(resp.ProducerID)
}

func TestDuplicatesAreKnownAfterARestart(t *testing.T) {
	b := start(t)
	events, id := b.create("events", 1), b.newProducer()
	send := func(epoch kafka.ProducerEpoch, first kafka.Sequence, records ...string) string {
		return b.produce(events, 0, build(batch.NewBuilder(batch.None).From(id, epoch, first), records...))
	}
	testutil.Equal(t, send(0, 0, "a", "b"), "ok 0")
	testutil.Equal(t, send(0, 2, "c"), "ok 2")
	testutil.Equal(t, send(0, 0, "a", "b"), "ok 0")
	b.restart()
	testutil.Equal(t, send(0, 2, "c"), "ok 2")
	testutil.Equal(t, send(0, 0, "a", "b"), "ok 0")
	testutil.Equal(t, send(0, 4, "gap"), "OUT_OF_ORDER_SEQUENCE_NUMBER -1")
	testutil.Equal(t, send(1, 0, "d"), "ok 3")
	b.restart()
	testutil.Equal(t, send(0, 3, "old"), "INVALID_PRODUCER_EPOCH -1")
	b.wantFetch(fetchRequest(events, at(0, 0)), "p0 0:a 1:b 2:c 3:d")
	if next := b.newProducer(); next <= id {
		t.Errorf("producer id %d follows %d", next, id)
	}
}

func TestTopicDecidesTheTimestampType(t *testing.T) {
	b := start(t)
	created, appended := b.create("created", 1), b.create("appended", 1, "message.timestamp.type=LogAppendTime")
	stored := func(t topic) batch.Header {
		return testutil.Get(batch.ParseHeader(b.fetchOne(t, at(0, 0)).RecordBatches))
	}

	before := now()
	stamp := kafka.Timestamp(produced(b.ask(produceRequest(appended, 0, 1,
		testutil.Get(batch.NewBuilder(batch.Gzip).Add(1000, nil, []byte("a")).Bytes())))).LogAppendTime)
	if h := stored(appended); stamp < before || stamp > now() || h.MaxTimestamp != stamp ||
		!h.Attributes.Has(batch.LogAppendTime) {
		t.Errorf("a produce at %d was stamped %d and stored as %+v", before, stamp, h)
	}
	testutil.Equal(t, b.lookUp(appended, 2000).Timestamp, int64(stamp))

	// A mirror sends batches on as it has fetched them.
	testutil.Equal(t,
		produced(b.ask(produceRequest(created, 0, 1, b.fetchOne(appended, at(0, 0)).RecordBatches))).LogAppendTime, -1)
	b.wantFetch(fetchRequest(created, at(0, 0)), "p0 0:a")
	if h := stored(created); h.MaxTimestamp != 1000 || h.Attributes.Has(batch.LogAppendTime) {
		t.Errorf("stored as %+v, want the record's own time", h)
	}
}
