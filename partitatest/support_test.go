package partitatest_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/partitatest"
)

// user is a client of a cluster that has the topic "t". It numbers the records that it sends to each partition.
type user struct {
	t       *testing.T
	ctx     context.Context // ends only a failing test
	cluster *partitatest.Cluster
	client  *kgo.Client
	admin   *kadm.Client
	sent    []int
}

func newUser(t *testing.T, cluster *partitatest.Cluster, partitions int) *user {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	u := &user{t: t, ctx: ctx, cluster: cluster, sent: make([]int, partitions)}
	u.client = u.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	u.admin = kadm.NewClient(u.client)
	return u
}

// connect shortens the back-off, to save time.
// The retries then need a higher count to last as long as the default ones do.
func (u *user) connect(options ...kgo.Opt) *kgo.Client {
	u.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(u.cluster.Addrs()...),
		kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(1000),
		kgo.FetchMaxWait(100*time.Millisecond))...)
	u.must(err)
	u.t.Cleanup(client.Close)
	return client
}

func (u *user) must(errs ...error) {
	u.t.Helper()
	if err := cmp.Or(errs...); err != nil {
		u.t.Fatal(err)
	}
}

// send writes count records of the given size to every partition, with acks=all.
func (u *user) send(count, size int) error {
	var records []*kgo.Record
	for partition := range u.sent {
		for range count {
			records = append(records, &kgo.Record{
				Topic: "t", Partition: int32(partition), Key: []byte(strconv.Itoa(u.sent[partition])),
				Value: make([]byte, size),
			})
			u.sent[partition]++
		}
	}
	return u.client.ProduceSync(u.ctx, records...).FirstErr()
}

// read requires the consumer's next records to be those from next on that were sent, each once and in order.
func (u *user) read(consumer *kgo.Client, next []int) {
	u.t.Helper()
	for !slices.Equal(next, u.sent) {
		fetches := consumer.PollFetches(u.ctx)
		if err := fetches.Err(); err != nil {
			u.t.Fatalf("read %v of %v: %v", next, u.sent, err)
		}
		for _, r := range fetches.Records() {
			if want := next[r.Partition]; r.Offset != int64(want) || string(r.Key) != strconv.Itoa(want) {
				u.t.Fatalf("partition %d has record %s at offset %d, where %d is next",
					r.Partition, r.Key, r.Offset, want)
			}
			next[r.Partition]++
		}
	}
}

func (u *user) readAll() {
	u.t.Helper()
	consumer := u.connect(kgo.ConsumeTopics("t"))
	defer consumer.Close()
	u.read(consumer, make([]int, len(u.sent)))
}

func equal[T comparable](what string, got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// state describes partition 0, bypassing the client's cache.
func (u *user) state() kmsg.MetadataResponseTopicPartition {
	u.t.Helper()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: new("t")}}
	reply, err := request.RequestWith(u.ctx, u.client)
	u.must(err)
	u.must(kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	return reply.Topics[0].Partitions[0]
}

// assign starts to move partition 0. Without replicas it cancels the move.
func (u *user) assign(replicas ...int32) error {
	replies, err := u.admin.AlterPartitionAssignments(u.ctx, kadm.AlterPartitionAssignmentsReq{"t": {0: replicas}})
	return cmp.Or(err, replies.Error())
}

func (u *user) awaitReplicas(replicas ...int32) {
	u.t.Helper()
	testutil.Eventually(u.t, func() error {
		p := u.state()
		return cmp.Or(equal("replicas", p.Replicas, replicas),
			equal("in sync", slices.Sorted(slices.Values(p.ISR)), slices.Sorted(slices.Values(replicas))))
	})
}

func (u *user) setTopic(name, value string) {
	u.t.Helper()
	replies, err := u.admin.AlterTopicConfigs(u.ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, "t")
	u.must(err)
	u.must(replies[0].Err)
}

func (u *user) setCluster(name, value string) {
	u.t.Helper()
	replies, err := u.admin.AlterBrokerConfigs(u.ctx, []kadm.AlterConfig{{Name: name, Value: &value}})
	u.must(err)
	u.must(replies[0].Err)
}
