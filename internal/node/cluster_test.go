package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

const threePeers = "cluster.peers=0@n0:9093,1@n1:9093,2@n2:9093"

// simulated is a whole node on an in-memory disk and network. It runs in a bubble, and waits on its clock.
type simulated struct {
	*node.Node
	*conn
	host    string
	network *peertest.Network
	files   *disktest.FS
	bucket  *objecttest.Store // nil unless it has one
	options node.Options
	started chan error
}

func simulate(t *testing.T, network *peertest.Network, id int, settings ...string) *simulated {
	s := &simulated{conn: &conn{t: t}, host: fmt.Sprint("n", id), network: network, files: disktest.New()}
	own := []string{
		fmt.Sprint("node.id=", id), "listeners=PLAINTEXT://" + s.host + ":9092", "http.listener=" + s.host + ":9080",
		"cluster.allow.plaintext=true",
	}
	s.options = (&broker{dir: "unused", settings: append(own, settings...)}).options()
	s.options.Logger = slog.New(slog.NewTextHandler(t.Output(), nil)).With("host", s.host)
	t.Cleanup(s.kill)
	return s
}

func (s *simulated) launch(ctx context.Context) {
	s.options.Machine = node.Machine{FS: s.files, Listen: s.network.Listen, Dial: s.network.Dialer(s.host)}
	if s.bucket != nil {
		s.options.Machine.Bucket = s.bucket
	}
	s.started = make(chan error, 1)
	go func() {
		var err error
		s.Node, err = node.Start(ctx, s.options)
		s.started <- err
	}()
}

func (s *simulated) dialKafka() net.Conn {
	return testutil.Get(s.network.Dialer("client")(s.t.Context(), s.host+":9092"))
}

func startAll(t *testing.T, nodes ...*simulated) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, s := range nodes {
		s.launch(ctx)
	}
	for _, s := range nodes {
		testutil.Equal(t, <-s.started, nil)
		s.socket = s.dialKafka()
	}
	time.Sleep(time.Second) // for votes to be given out and replicas to catch up
}

func (s *simulated) kill() {
	if s.Node != nil {
		s.files = s.files.Crash(nil)
		_ = s.Kill() // it reports the disk that has just gone
		s.Node = nil
	}
}

func withThreeNodes(t *testing.T, test func(t *testing.T, nodes []*simulated)) {
	synctest.Test(t, func(t *testing.T) {
		network := peertest.New()
		test(t, []*simulated{
			simulate(t, network, 0, threePeers), simulate(t, network, 1, threePeers),
			simulate(t, network, 2, threePeers),
		})
	})
}

// createOn makes a topic of one partition, which the first of the replicas leads.
func (s *simulated) createOn(name string, replicas ...int32) topic {
	s.t.Helper()
	wanted := kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}
	created := s.ask(&kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{wanted},
	}).(*kmsg.CreateTopicsResponse).Topics[0]
	testutil.Equal(s.t, verdict(created.ErrorCode), "ok")
	synctest.Wait()
	return topic{name, created.TopicID}
}

func (s *simulated) partition(t topic) kmsg.MetadataResponseTopicPartition {
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}
	return s.ask(request).(*kmsg.MetadataResponse).Topics[0].Partitions[0]
}

// write waits for the followers, and returns the verdict and the offset.
func (s *simulated) write(t topic, record string) string {
	req := produceRequest(t, 0, -1, batchOf(record))
	req.TimeoutMillis = int32(patience.Milliseconds() / 2)
	return receipt(s.ask(req))
}

func quorumRequest(version int16, name string) *kmsg.DescribeQuorumRequest {
	return &kmsg.DescribeQuorumRequest{
		Version: version,
		Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: name, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
		},
	}
}

func TestNodeWaitsForItsCluster(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		s := nodes[0]
		ctx, cancel := context.WithCancel(t.Context())
		s.launch(ctx)
		time.Sleep(patience)
		_, err := s.network.Dialer("client")(t.Context(), s.host+":9092")
		testutil.Equal(t, errors.Is(err, syscall.ECONNREFUSED), true)
		testutil.Equal(t, s.get("/healthz"), "200 ok")
		testutil.Equal(t, strings.HasPrefix(s.get("/readyz"), "503 this node is starting"), true)
		s.wantMetrics("serving 0")
		cancel()
		testutil.Equal(t, strings.Contains(fmt.Sprint(<-s.started), "nothing listens there): context canceled"), true)
		startAll(t, nodes...)
	})
}

func TestDescribeQuorum(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		learner := simulate(t, nodes[0].network, 3, "cluster.listener=n3:9093", "cluster.join=n1:9093")
		startAll(t, append(nodes, learner)...)
		for version := range int16(3) {
			resp := learner.ask(quorumRequest(version, "__cluster_metadata")).(*kmsg.DescribeQuorumResponse)
			p := resp.Topics[0].Partitions[0]
			testutil.Equal(t, fmt.Sprint(verdict(p.ErrorCode), len(p.CurrentVoters), len(p.Observers), p.LeaderID < 3),
				"ok3 1 true")
			for i, replica := range append(p.CurrentVoters, p.Observers...) {
				testutil.Equal(t, fmt.Sprint(replica.ReplicaID, replica.LogEndOffset), fmt.Sprint(i, p.HighWatermark))
				testutil.Equal(t, replica.LastCaughtUpTimestamp > 0, version >= 1)
				testutil.Equal(t, kafka.UUID(replica.ReplicaDirectoryID).IsZero(), version < 2)
			}
			if version == 2 {
				testutil.Equal(t, fmt.Sprint(resp.Nodes[1].Listeners[0].Host, resp.Nodes[1].Listeners[0].Port),
					"n19093")
			}
			other := learner.ask(quorumRequest(version, "orders")).(*kmsg.DescribeQuorumResponse)
			testutil.Equal(t, verdict(other.Topics[0].Partitions[0].ErrorCode), "UNKNOWN_TOPIC_OR_PARTITION")
		}
	})
}

func TestNodesOfTwoReleasesShareACluster(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		orders := nodes[0].createOn("orders", 0, 1, 2)
		for i, s := range nodes {
			testutil.Equal(t, s.Stop(), nil)
			s.options.Level = metadata.CurrentLevel + 1
			startAll(t, s)
			s.createOn(fmt.Sprint("t", i), 0, 1, 2)
			p := s.partition(orders)
			testutil.Equal(t, len(p.ISR), 3)
			testutil.Equal(t, nodes[p.Leader].write(orders, "x"), fmt.Sprint("ok ", i))
		}
	})
}

// The survivor has missed a change of leader, and the records that followed it.
func TestRecoveryFromAStaleSurvivor(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		survivor := nodes[2]
		shared, only := survivor.createOn("shared", 2, 0, 1), survivor.createOn("only", 0)
		testutil.Equal(t, survivor.write(shared, "before"), "ok 0")
		testutil.Equal(t, nodes[0].write(only, "sole copy"), "ok 0")
		survivor.kill()
		time.Sleep(5 * time.Second)
		testutil.Equal(t, nodes[0].write(shared, "lost"), "ok 1")
		lostEpoch := nodes[0].partition(shared).LeaderEpoch
		nodes[0].kill()
		nodes[1].kill()

		survivor.options.RecoverQuorum = true
		startAll(t, survivor)
		p := survivor.partition(shared)
		testutil.Equal(t, fmt.Sprint(p.Leader, p.LeaderEpoch > lostEpoch), "2 true")

		nodes[0].launch(t.Context())
		testutil.Equal(t,
			strings.HasPrefix(fmt.Sprint(<-nodes[0].started), "the cluster was recovered without this node"), true)
		nodes[0].options.Rejoin, nodes[1].options.Rejoin = true, true
		startAll(t, nodes[:2]...)
		testutil.Equal(t, survivor.write(shared, "after"), "ok 1")
		survivor.kill()
		time.Sleep(5 * time.Second)
		nodes[nodes[0].partition(shared).Leader].wantFetch(fetchRequest(shared, at(0, 1)), "p0 1:afte")
		nodes[0].wantFetch(fetchRequest(only, at(0, 0)), "p0 0:sole")
	})
}
