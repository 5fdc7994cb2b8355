package console

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

const (
	hotKey       = "customer-5"
	hotPartition = "18" // of orders, by murmur2
)

// shop is a cluster with a skewed topic under traffic, a group that keeps up with it, one that lags, and
// one with a member to spare.
type shop struct {
	*broker.Cluster
	addr   string
	client *kgo.Client
	admin  *kadm.Client
	stop   func() // ends the traffic and the consumers
}

func openShop(t *testing.T, binary string) *shop {
	cluster, err := broker.StartPartitaCluster(t.Context(), binary, broker.ClusterOptions{
		Nodes: 3, Options: broker.Options{Dir: t.TempDir(), Settings: harness.Settings{
			"log.sync": "false", "group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "6",
			"growth.quiet.ms": "100", "broker.session.timeout.ms": "9000",
			"console.schema.registry.url": startRegistry(t),
		}},
	})
	testutil.Must(t, err)
	t.Cleanup(cluster.Close)
	addr := cluster.Nodes[0].Addr
	s := &shop{
		Cluster: cluster, addr: addr,
		client: harness.Client(t, addr, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil))),
		admin:  harness.Admin(t, addr),
	}
	for topic, partitions := range map[string]int32{"orders": 48, "payments": 2, "accounts": 4, "shipments": 12} {
		harness.CreateTopic(t, addr, topic, partitions, nil)
	}
	// Its partitions have one replica each, so the loss of any node takes one offline.
	_, err = s.admin.CreateTopic(t.Context(), 3, 1, nil, "scratch")
	testutil.Must(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	customers := rand.NewZipf(random, 1.1, 1.2, 5000)
	order := func() *kgo.Record {
		return &kgo.Record{
			Topic: "orders", Key: fmt.Append(nil, "customer-", 5+customers.Uint64()),
			Headers: []kgo.RecordHeader{{Key: "source", Value: []byte("web")}},
			Value: fmt.Appendf(nil, `{"order":%d,"items":%d,"total":%.2f,"currency":"EUR"}`,
				100000+random.IntN(900000), 1+random.IntN(5), 200*random.Float64()),
		}
	}
	var records []*kgo.Record
	for i := range 20_000 {
		// Enough on one key for the doctor to report.
		records = append(records, order(), &kgo.Record{Topic: "payments", Key: []byte("marketplace")})
		if i%10 == 0 {
			for _, topic := range []string{"payments", "accounts", "shipments", "scratch"} {
				records = append(records, &kgo.Record{
					Topic: topic, Key: fmt.Append(nil, i), Value: fmt.Append(nil, random.Uint64()),
				})
			}
		}
	}
	testutil.Must(t, s.client.ProduceSync(t.Context(), records...).FirstErr())
	s.commit(t, "analytics", "orders", func(_ int32, end int64) int64 { return end * 9 / 10 })

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	s.stop = func() { cancel(); running.Wait() }
	t.Cleanup(s.stop)
	running.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-tick {
			for range 500 {
				s.client.Produce(ctx, order(), nil)
			}
		}
	})
	for i := range 3 {
		for group, topic := range map[string]string{"fulfilment": "shipments", "billing": "payments"} {
			consumer := harness.Client(t, addr, kgo.ClientID(fmt.Sprint(group, "-", i+1)), kgo.ConsumerGroup(group),
				kgo.ConsumeTopics(topic),
				kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(500*time.Millisecond),
				kgo.AutoCommitInterval(500*time.Millisecond))
			running.Go(func() {
				defer consumer.Close()
				for ctx.Err() == nil {
					consumer.PollFetches(ctx)
				}
			})
		}
	}
	return s
}

// commit gives a group without members an offset on each partition of a topic.
func (s *shop) commit(t *testing.T, group, topic string, choose func(partition int32, end int64) int64) {
	testutil.Eventually(t, func() error {
		ends, err := s.admin.ListEndOffsets(t.Context(), topic)
		if err != nil || ends.Error() != nil {
			return fmt.Errorf("list the ends: %w, %w", err, ends.Error())
		}
		var offsets kadm.Offsets
		ends.Each(func(end kadm.ListedOffset) {
			offsets.AddOffset(topic, end.Partition, choose(end.Partition, end.Offset), -1)
		})
		return s.admin.CommitAllOffsets(t.Context(), group, offsets)
	})
}
