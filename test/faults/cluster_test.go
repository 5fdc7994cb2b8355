//go:build linux

package faults

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

const answerTimeout = time.Second

var panicked = regexp.MustCompile(`(?im)^.*(panic|fatal error|data race).*$`)

// keptOnFailure is t.TempDir for what is needed to understand a failure.
func keptOnFailure(t *testing.T, what string) string {
	dir, err := os.MkdirTemp("", "partita-faults-")
	testutil.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s are in %s", what, dir)
		} else {
			testutil.Must(t, os.RemoveAll(dir))
		}
	})
	return dir
}

// startCluster runs Partita until the test ends.
func startCluster(t *testing.T, binary string, opts broker.ClusterOptions) *broker.Cluster {
	opts.Dir, opts.Flags = keptOnFailure(t, "the nodes' logs and data"), []string{"--log-level", "debug"}
	cluster, err := broker.StartPartitaCluster(t.Context(), binary, opts)
	testutil.Must(t, err)
	t.Cleanup(func() {
		cluster.Close()
		for _, node := range cluster.Nodes {
			log, err := os.ReadFile(node.LogFile)
			testutil.Must(t, err)
			if line := panicked.Find(log); line != nil {
				t.Errorf("node %d logged: %s", node.ID, line)
			}
		}
	})
	return cluster
}

// placement is where a partition lives.
type placement struct {
	kmsg.MetadataResponseTopicPartition
	topicID [16]byte
}

// view is the cluster as one node shows it to clients.
type view struct {
	nodes      int
	partitions map[partition]placement
}

func look(ctx context.Context, node *broker.Broker) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, node)
	if err != nil {
		return view{}, fmt.Errorf("ask node %d for metadata: %w", node.ID, err)
	}
	v := view{nodes: len(resp.Brokers), partitions: map[partition]placement{}}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			v.partitions[partition{*topic.Topic, p.Partition}] = placement{p, topic.TopicID}
		}
	}
	return v, nil
}

// all names a partition that is not as wanted, if there is one.
func (v view) all(wanted func(partition, placement) bool) error {
	for p, at := range v.partitions {
		if !wanted(p, at) {
			return fmt.Errorf("%v has leader %d in epoch %d, replicas %v and in-sync set %v",
				p, at.Leader, at.LeaderEpoch, at.Replicas, at.ISR)
		}
	}
	return nil
}

func inSync(_ partition, at placement) bool { return at.Leader >= 0 && len(at.ISR) == len(at.Replicas) }

func ledByFirst(_ partition, at placement) bool { return at.Leader == at.Replicas[0] }

// whole returns a view once the cluster could lose any node: every replica is in sync, and the
// quorum has all its voters.
func whole(ctx context.Context, cluster *broker.Cluster) (v view, err error) {
	for _, node := range cluster.Nodes {
		v, err = look(ctx, node)
		if err != nil {
			return v, err
		}
		if v.nodes != len(cluster.Nodes) {
			return v, fmt.Errorf("node %d lists %d nodes", node.ID, v.nodes)
		}
		if err := v.all(inSync); err != nil {
			return v, err
		}
	}
	return v, fullQuorum(ctx, cluster)
}

func fullQuorum(ctx context.Context, cluster *broker.Cluster) error {
	quorum, err := cluster.Nodes[0].Quorum(ctx)
	if err != nil {
		return err
	}
	voters := min(5, (len(cluster.Nodes)-1)|1)
	if len(quorum.CurrentVoters) != voters || len(quorum.Observers) != len(cluster.Nodes)-voters {
		return fmt.Errorf("the quorum has the voters %v and the learners %v", quorum.CurrentVoters, quorum.Observers)
	}
	return nil
}
