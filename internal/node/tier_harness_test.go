package node_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

// tierSettings make everything happen within seconds.
var tierSettings = []string{
	"remote.storage.url=s3://bucket/test", "remote.storage.upload.interval.ms=1000", "remote.storage.pack.bytes=65536",
	"remote.storage.garbage.delay.ms=4000", "remote.storage.deleted.topic.retention.ms=10000",
	"log.erase.max.ms=10000", "log.retention.check.interval.ms=1000", "log.flush.offset.checkpoint.interval.ms=1000",
	"auto.leader.rebalance.enable=false", "transaction.state.log.num.partitions=1",
}

var tieredTopic = []string{"remote.storage.enable=true", "local.retention.ms=1000"}

// settled is long enough for records to be uploaded and let go of.
const settled = 5 * time.Second

// tiered is a simulated cluster with a bucket and one topic.
type tiered struct {
	grower
	bucket *objecttest.Store
	admin  *kadm.Client
}

func withBucket(t *testing.T, nodes int, settings []string, test func(*testing.T, *tiered)) {
	t.Parallel()
	inBucketCluster(t, nodes, settings, test)
}

func inBucketCluster(t *testing.T, nodes int, settings []string, test func(*testing.T, *tiered)) {
	synctest.Test(t, func(t *testing.T) {
		c, network := &tiered{grower: grower{t: t}, bucket: objecttest.New(1)}, peertest.New()
		own := slices.Concat(tierSettings, settings)
		if nodes > 1 {
			own = append(own, threePeers)
		}
		for id := range nodes {
			s := simulate(t, network, id, own...)
			s.bucket = c.bucket.Client()
			c.nodes = append(c.nodes, s)
		}
		startAll(t, c.nodes...)
		c.name = "orders"
		c.admin = kadm.NewClient(c.client("admin"))
		test(t, c)
	})
}

// create makes the topic, with a replica on every node.
func (c *tiered) create(partitions int32, settings ...string) {
	configs := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = &value
	}
	created := testutil.Get(c.admin.CreateTopic(c.t.Context(), partitions, int16(len(c.nodes)), configs, c.name))
	c.id = kafka.TopicID(created.ID)
	synctest.Wait()
}

func (c *tiered) setFaults(faults objecttest.Faults) {
	for _, s := range c.nodes {
		s.bucket.SetFaults(faults)
	}
}

func (c *tiered) producer(options ...kgo.Opt) *kgo.Client {
	return c.client("producer", append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()))...)
}

// numbered returns values that can be searched for.
func numbered(prefix string, from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, fmt.Sprintf("<%s-%05d>", prefix, i))
	}
	return values
}

// put writes values to a partition, ten to a batch. Each is its own key.
func (c *tiered) put(producer *kgo.Client, partition int32, values []string) {
	c.t.Helper()
	for chunk := range slices.Chunk(values, 10) {
		var records []*kgo.Record
		for _, value := range chunk {
			records = append(records, &kgo.Record{Partition: partition, Key: []byte(value), Value: []byte(value)})
		}
		testutil.Must(c.t, producer.ProduceSync(c.t.Context(), records...).FirstErr())
	}
}

// values reads a partition from an offset until nothing comes any more. It fails if it is told that it is out of range.
func (c *tiered) values(partition int32, from int64, options ...kgo.Opt) (values []string) {
	c.t.Helper()
	consumer := c.client("consumer", append(options, kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.name: {partition: kgo.NewOffset().At(from)}}))...)
	defer consumer.Close()
	for {
		ctx, cancel := context.WithTimeout(c.t.Context(), 15*time.Second)
		fetches := consumer.PollFetches(ctx)
		over := ctx.Err() != nil
		cancel()
		if over {
			return values
		}
		testutil.Must(c.t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
}

func (c *tiered) wantValues(got, want []string) {
	c.t.Helper()
	if !slices.Equal(got, want) {
		c.t.Fatalf("got %d values, want %d: %.300q", len(got), len(want), strings.Join(got, ""))
	}
}

// lookUp asks ListOffsets of a partition's leader, and returns the offset or the error.
func (c *tiered) lookUp(partition int32, timestamp int64) string {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, timestamp
	found := c.leaderOf(partition).ask(&kmsg.ListOffsetsRequest{
		Version: 11, ReplicaID: -1,
		Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: c.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
		},
	}).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
	if found.ErrorCode != 0 {
		return verdict(found.ErrorCode)
	}
	return fmt.Sprint(found.Offset)
}

// localBytes sums up the running nodes' replicas of a partition.
func (c *tiered) localBytes(partition kafka.Partition) (sum int64) {
	for _, s := range c.nodes {
		if s.Node != nil {
			size, _ := s.Parts().Replicas.Size(c.meta(), partition)
			sum += size
		}
	}
	return sum
}

func (c *tiered) inBucket(value string) bool { return len(c.bucket.Search([]byte(value))) > 0 }
