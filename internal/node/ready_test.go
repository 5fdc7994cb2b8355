package node_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

func get(dial func(ctx context.Context, address string) (net.Conn, error), url string) string {
	client := http.Client{
		Transport: &http.Transport{
			DisableKeepAlives: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return dial(ctx, address)
			},
		},
	}
	resp, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	return fmt.Sprintf("%d %s", resp.StatusCode, strings.TrimSpace(string(testutil.Get(io.ReadAll(resp.Body)))))
}

// get returns the status and the body.
func (s *simulated) get(path string) string {
	return get(s.network.Dialer("client"), "http://"+s.host+":9080"+path)
}

// awaitReady starts a node, and returns the different answers that /readyz gave on its way to 200.
func (s *simulated) awaitReady(t *testing.T) (answers []string) {
	s.launch(t.Context())
	testutil.Until(t, "the node is ready", func() bool {
		time.Sleep(200 * time.Millisecond)
		answers = slices.Compact(append(answers, s.get("/readyz")))
		return answers[len(answers)-1] == "200 ok"
	})
	testutil.Equal(t, <-s.started, nil)
	s.socket = s.dialKafka()
	return answers
}

// throttle makes copying a topic take a second for every 100 kB.
func throttle(nodes []*simulated, t topic) {
	nodes[0].configure(t, "leader.replication.throttled.replicas", "*")
	for i, s := range nodes {
		resp := s.ask(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(i),
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
				{Name: "leader.replication.throttled.rate", Value: new("100000")},
			},
		}}})
		testutil.Equal(s.t, verdict(resp.(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode), "ok")
	}
}

var largeRecord = strings.Repeat(".", 100_000)

// Each node returns with seconds of catching up to do.
// Stopping the next any earlier would leave too few replicas for a write.
func TestRolloutGatedOnReadinessKeepsWritesGoing(t *testing.T) {
	withGrower(t, 3, 1, nil, func(t *testing.T, g *grower) {
		throttle(g.nodes, g.topic)
		for i, s := range g.nodes {
			testutil.Equal(t, s.Stop(), nil)
			s.Node = nil
			for range 10 {
				g.send(0, []string{largeRecord})
			}
			if i == 1 {
				s.files = disktest.New() // its disk is replaced too
			}
			answers := s.awaitReady(t)
			testutil.Equal(t, answers[len(answers)-2], "503 replicas are out of sync: 1 of this node's 1")
			_, voters := s.Parts().Quorum.Members()
			testutil.Equal(t, fmt.Sprint(len(s.partition(g.topic).ISR), voters), "3 [0 1 2]")
		}
	})
}

func TestReadinessNeedsTheQuorumAndHealthDoesNot(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		s := nodes[0]
		testutil.Equal(t, s.get("/readyz"), "200 ok")
		for _, other := range nodes[1:] {
			s.network.Cut(s.host, other.host)
		}
		testutil.Equal(t, s.get("/readyz"), "503 this node cannot confirm its metadata with a majority of the voters")
		time.Sleep(patience)
		testutil.Equal(t, s.get("/healthz"), "200 ok")
		s.network.Heal()
		testutil.Until(t, "the node is ready", func() bool { return s.get("/readyz") == "200 ok" })

		stopped := make(chan error)
		go func() { stopped <- s.Stop() }()
		testutil.Until(t, "the node says that it stops", func() bool {
			return s.get("/readyz") == "503 this node is stopping"
		})
		testutil.Equal(t, <-stopped, nil)
	})
}

func TestReadinessIgnoresWhatTheNodeCannotHelp(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		s := nodes[0]
		moving := s.createOn("moving", 1)
		throttle(nodes, moving)
		for range 10 {
			nodes[1].write(moving, largeRecord)
		}
		s.ask(&kmsg.AlterPartitionAssignmentsRequest{
			TimeoutMillis: 30_000, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic:      moving.name,
				Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1, 0}}},
			}},
		})
		testutil.Equal(t, s.get("/readyz"), "200 ok")
		p := s.partition(moving)
		testutil.Equal(t, fmt.Sprint(p.Replicas, p.ISR), "[1 0] [1]")
		nodes[1].wantMetrics("cluster_reassigning_partitions 1", "under_replicated_partitions 0")

		// The last replica in sync dies while this one is down.
		stranded := s.createOn("stranded", 2, 0)
		s.configure(stranded, "min.insync.replicas", "1")
		testutil.Equal(t, s.Stop(), nil)
		testutil.Equal(t, nodes[2].write(stranded, "only here"), "ok 0")
		nodes[2].kill()
		s.launch(t.Context())
		testutil.Equal(t, <-s.started, nil)
		s.socket = s.dialKafka()
		testutil.Until(t, "the node is ready", func() bool { return s.get("/readyz") == "200 ok" })
		testutil.Equal(t, s.partition(stranded).Leader, -1)
		s.wantMetrics("cluster_offline_partitions 1", "cluster_nodes_down 1", "out_of_sync_replicas 0")
	})
}
