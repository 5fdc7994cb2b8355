//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

const churnTopic = "churn"

// churn creates and deletes a small topic through one node, without a pause. It returns once that is under way.
func churn(t *testing.T, through *broker.Broker) (stop func()) {
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: churnTopic, NumPartitions: 1, ReplicationFactor: 2}}
	remove := kmsg.NewPtrDeleteTopicsRequest()
	remove.TopicNames = []string{churnTopic}
	remove.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: new(churnTopic)}}

	var created atomic.Int64
	node := harness.Client(t, through.Addr, kgo.RequestRetries(0)).SeedBrokers()[0]
	stop = background(t, func(ctx context.Context) {
		// A request may fail along with a node. The next one is as good a change.
		for ctx.Err() == nil {
			if reply, err := create.RequestWith(ctx, node); err == nil && reply.Topics[0].ErrorCode == 0 {
				created.Add(1)
			}
			_, _ = remove.RequestWith(ctx, node)
		}
	})
	testutil.Eventually(t, func() error { return unless(created.Load() >= 3, "the topic does not come and go") })
	return stop
}

// killUnderTopicChanges kills a node while a client of another changes the metadata as fast as it can.
func (r *run) killUnderTopicChanges() string {
	through := pick(r, r.others(r.controller()))
	stop := churn(r.t, through)
	killed := r.kill(pick(r, r.others(through)))
	stop()
	r.deleteTopic(churnTopic)
	return fmt.Sprintf("%s, with changes through node %d", killed, through.ID)
}

// Fencing a node with many partitions is a large decision, which must not lose to the small ones for ever.
func TestAWideNodeIsFencedUnderTopicChanges(t *testing.T) {
	binary, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)
	cluster := startCluster(t, binary, broker.ClusterOptions{Nodes: 3})
	_, err = harness.Admin(t, cluster.Nodes[0].Addr).CreateTopic(t.Context(), 20_000, 3, nil, "wide")
	testutil.Must(t, err)
	controller, err := cluster.Controller(t.Context())
	testutil.Must(t, err)
	others := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(b *broker.Broker) bool { return b == controller })
	through, killed := others[0], others[1]

	churn(t, through)
	killed.Kill()
	began := time.Now()
	for {
		v, err := look(t.Context(), controller)
		err = errors.Join(err,
			v.all(func(_ partition, at placement) bool { return !slices.Contains(at.ISR, killed.ID) }))
		if err == nil {
			break
		}
		if time.Since(began) > recoveryLimit {
			t.Fatalf("node %d is not fenced: %v", killed.ID, err)
		}
		time.Sleep(pollInterval)
	}
	t.Logf("node %d was out of every in-sync set after %.1f s", killed.ID, time.Since(began).Seconds())
}
