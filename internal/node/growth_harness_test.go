package node_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/resize"
)

// quiet is the default of growth.quiet.ms. These tests run on a bubble's clock, so they keep the real timers.
const quiet = 10 * time.Second

// grower is a simulated cluster with one topic, which has a replica on every node.
type grower struct {
	t     *testing.T
	nodes []*simulated
	topic
}

func withGrower(t *testing.T, nodes int, partitions int32, settings []string, test func(*testing.T, *grower)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, network := &grower{t: t}, peertest.New()
		own := []string{
			"log.retention.check.interval.ms=1000", "auto.leader.rebalance.enable=false", "growth.hold.max.ms=3600000",
		}
		if nodes > 1 {
			own = append(own, threePeers)
		}
		for id := range nodes {
			g.nodes = append(g.nodes, simulate(t, network, id, slices.Concat(own, settings)...))
		}
		startAll(t, g.nodes...)
		wanted := kmsg.CreateTopicsRequestTopic{
			Topic: "orders", NumPartitions: partitions, ReplicationFactor: int16(nodes),
		}
		created := g.live().ask(&kmsg.CreateTopicsRequest{
			Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{wanted},
		})
		g.topic = topic{"orders", created.(*kmsg.CreateTopicsResponse).Topics[0].TopicID}
		synctest.Wait()
		test(t, g)
	})
}

func (g *grower) live() *simulated {
	return g.nodes[slices.IndexFunc(g.nodes, func(s *simulated) bool { return s.Node != nil })]
}

func (g *grower) meta() *metadata.Topic { return g.live().Parts().Quorum.Image().TopicByID(g.id) }

func (g *grower) leaderOf(partition int32) *simulated {
	return g.nodes[g.meta().Partitions.At(kafka.Partition(partition)).Leader]
}

func (g *grower) controller() *simulated {
	id, _, _ := g.live().Parts().Quorum.Leader()
	return g.nodes[id]
}

func (c *conn) grow(t topic, to int32) {
	c.t.Helper()
	req := &kmsg.CreatePartitionsRequest{
		Version: 3, TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: t.name, Count: to}},
	}
	testutil.Equal(c.t, verdict(c.ask(req).(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode), "ok")
}

func (g *grower) grow(to int32) {
	g.t.Helper()
	g.live().grow(g.topic, to)
	synctest.Wait()
}

// placed returns records whose keys Java sends to a partition of from, and to another, or the same, of to.
func placed(before, from, after, to int32) (records []string) {
	for n := 0; len(records) < 8; n++ {
		if key := fmt.Append(nil, "key-", n); partitioner.Murmur2.Partition(key, from) == before &&
			partitioner.Murmur2.Partition(key, to) == after {
			records = append(records, string(key)+"=v")
		}
	}
	return records
}

// send writes one batch, of eight records if they come from placed.
func (g *grower) send(partition int32, records []string) {
	g.t.Helper()
	g.sendOn(g.leaderOf(partition).conn, partition, records)
}

func (g *grower) sendOn(c *conn, partition int32, records []string) {
	g.t.Helper()
	testutil.Equal(g.t, verdict(produced(c.ask(g.request(partition, -1, records))).ErrorCode), "ok")
}

func (g *grower) request(partition int32, acks int16, records []string) *kmsg.ProduceRequest {
	req := produceRequest(g.topic, partition, acks, batchOf(records...))
	req.TimeoutMillis = 30_000
	return req
}

// connect returns a connection to the leader of partition 0 from a client that gives a software name.
func (g *grower) connect(software string) *conn {
	c := &conn{t: g.t, socket: g.leaderOf(0).dialKafka()}
	c.ask(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: software, ClientSoftwareVersion: "1"})
	return c
}

func (g *grower) status() resize.Status {
	return testutil.Get(g.live().Parts().Growth.Status(g.t.Context(), g.id))
}

// wantBarriers takes a line for each growth. A sealed barrier is its offset, and another what it waits for.
func (g *grower) wantBarriers(want ...string) {
	g.t.Helper()
	var got []string
	for _, grown := range g.status().Growths {
		var words []string
		for _, barrier := range grown.Parents {
			words = append(words, string(barrier.Wait))
			if barrier.Sealed {
				words[len(words)-1] = fmt.Sprint(barrier.Offset)
			}
		}
		got = append(got, strings.Join(words, " "))
	}
	wantList(g.t, got, want...)
}

// read returns how many records one fetch gets from the start of a partition.
func (g *grower) read(partition int32) int {
	return strings.Count(fetched(g.leaderOf(partition).ask(fetchRequest(g.topic, at(partition, 0))))[0], ":")
}

func (g *grower) logStarts(from *simulated, partitions ...kafka.Partition) string {
	return fmt.Sprint(from.Parts().Growth.LogStarts(g.t.Context(), g.id, partitions))
}

// client returns franz-go, with its default timers, on a host of its own.
func (g *grower) client(host string, options ...kgo.Opt) *kgo.Client {
	dial := g.nodes[0].network.Dialer(host)
	options = append(options, kgo.DefaultProduceTopic(g.name), kgo.DisableClientMetrics(),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) }))
	var seeds []string
	for _, s := range g.nodes {
		seeds = append(seeds, s.host+":9092")
	}
	client := testutil.Get(kgo.NewClient(append(options, kgo.SeedBrokers(seeds...))...))
	g.t.Cleanup(client.Close)
	return client
}
