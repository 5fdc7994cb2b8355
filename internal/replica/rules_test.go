package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// KIP-101: a follower's watermark lags, so what lies above it may have been acknowledged.
func TestFollowerKeepsRecordsAboveItsWatermark(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.must(c.nodes[0].write("acknowledged").Outcome())
		c.nodes[1].wantHighWatermark(0)
		c.nodes[0].crash()
		c.nodes[1].crash()
		c.nodes[1].start()
		c.isolate(2)
		c.elect(2, 1) // node 1 follows a leader that it cannot reach
		c.nodes[2].crash()
		c.elect(1)
		c.nodes[1].wantLog("acknowledged")
	})
}

// KIP-101: logs of one length need not agree.
func TestDivergentTailIsTruncated(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.isolate(0)
		lost := c.nodes[0].write("lost")
		c.elect(1, 2)
		c.wantErr(lost.Outcome(), kerr.NotLeaderForPartition)
		c.must(c.nodes[1].write("b").Outcome())
		c.isolate()
		c.wantEverywhere("a", "b")
		c.wantErr(lost.Outcome(), kerr.NotLeaderForPartition) // although the watermark has passed its offset
	})
}

// KIP-279: the follower's last epoch is one that the leader never saw, and the other way round.
func TestFollowerStepsBackThroughEpochs(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.isolate(0, 1, 2)
		c.nodes[0].write("lost in 0")
		c.elect(1)
		c.nodes[1].write("b", "c", "d")
		c.elect(0)
		c.nodes[0].write("lost in 2")
		c.elect(1)
		c.isolate()
		c.wantEverywhere("a", "b", "c", "d")
	})
}

// KIP-320
func TestReadsCheckTheLeaderEpoch(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.elect(0, 1, 2)
		for epoch, want := range map[kafka.Epoch]error{
			0: kerr.FencedLeaderEpoch, 1: nil, 2: kerr.UnknownLeaderEpoch, kafka.NoEpoch: nil,
		} {
			_, err := c.nodes[0].partition().Read(epoch, log.Query{MaxBytes: 1})
			c.wantErr(err, want)
		}
		_, err := c.nodes[1].partition().Read(1, log.Query{MaxBytes: 1})
		c.wantErr(err, kerr.NotLeaderForPartition)
	})
}

// KIP-320: a follower that has moved on must not acknowledge for a leader that has not.
func TestDeposedLeaderAcknowledgesNothing(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.edit(func(p *metadata.Partition) { p.Leader, p.LeaderEpoch = 1, 1 })
		c.publish(1, 2)
		stale := c.nodes[0].write("stale")
		c.nodes[1].write("a", "b")
		c.pass(time.Second)
		c.wantErr(stale.Outcome(), kerr.RequestTimedOut)
		c.publish()
		c.wantEverywhere("a", "b")
	})
}

// KIP-320: a follower copies only in the epoch that it knows, even from the same node.
func TestFollowerInAnotherEpochGetsNothing(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.isolate(1, 2)
		c.edit(func(p *metadata.Partition) { p.LeaderEpoch++ })
		c.publish(0)
		c.isolate()
		required := c.nodes[0].write("a")
		c.wantErr(required.Outcome(), kerr.RequestTimedOut)
		c.nodes[1].wantLog()
		c.publish()
		c.must(required.Outcome())
	})
}

// KIP-207
func TestNewLeaderShowsNoLowerLatestOffset(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.must(c.nodes[0].write("a").Outcome())
		c.nodes[0].crash()
		c.isolate(2)
		c.elect(1, 2)
		_, err := c.nodes[1].partition().Find(kafka.NoEpoch, Latest)
		c.wantErr(err, kerr.OffsetNotAvailable)
		c.isolate()
		if found, err := c.nodes[1].partition().Find(kafka.NoEpoch, Latest); err != nil || found.Offset != 1 {
			c.t.Fatalf("the latest offset is %d (%v), want 1", found.Offset, err)
		}
	})
}

// KIP-207: a new leader's watermark may be below what its predecessor acknowledged.
func TestJoinerMustReachTheEpochsStart(t *testing.T) {
	state := metadata.NewPartition(0, 1, 2)
	state.ISR = []kafka.NodeID{0, 1}
	l := newLeaderState(0, &state, 10)
	f, anyone := l.follower(2), func(kafka.NodeID, metadata.Index) bool { return true }
	f.subscription, f.synced = &subscription{}, 9
	if l.proposeISR(5, time.Second, anyone) {
		t.Fatal("a follower that lacks part of the last epoch was proposed")
	}
	f.synced = 10
	if l.proposeISR(11, time.Second, anyone) {
		t.Fatal("a follower below the watermark was proposed")
	}
	if !l.proposeISR(5, time.Second, anyone) {
		t.Fatal("a follower that has everything was not proposed")
	}
}

// KIP-497
func TestWatermarkWaitsForBothSetsOfAPendingChange(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.isolate(2)
		leaving := c.nodes[0].write("a")
		c.pass(25 * time.Second)
		c.wantProposal()
		c.pass(10 * time.Second)
		c.wantProposal(0, 1)
		c.wantErr(leaving.Outcome(), kerr.RequestTimedOut)
		c.setISR(0, 1)
		c.must(leaving.Outcome())

		c.isolate()
		c.wantProposal(0, 1, 2)
		c.isolate(2)
		joining := c.nodes[0].write("b")
		c.pass(time.Minute)
		c.wantErr(joining.Outcome(), kerr.RequestTimedOut)
		c.setISR(0, 1) // the controller's refusal
		c.must(joining.Outcome())
	})
}

// KIP-841 and KIP-903, as far as the leader can tell.
func TestOnlyTheActiveRunOfANodeIsProposed(t *testing.T) {
	run(t, 1, func(c *cluster) {
		node := *c.image.Node(2)
		for _, other := range []metadata.Node{
			{ID: 2, Epoch: node.Epoch, Fenced: true}, {ID: 2, Epoch: node.Epoch, InControlledShutdown: true},
			{ID: 2, Epoch: node.Epoch, Impaired: true}, {ID: 2},
		} {
			c.commit(metadata.RegisterBroker{Node: other})
			c.setISR(0, 1)
			c.wantProposal()
		}
		c.commit(metadata.RegisterBroker{Node: node})
		c.publish()
		if joining := c.proposed().Joining; len(joining) != 1 || joining[0].Node != 2 ||
			joining[0].Epoch != node.Epoch {
			c.t.Fatalf("proposed %v, want node 2 in epoch %d", joining, node.Epoch)
		}
	})
}

// KIP-966
func TestWatermarkStandsStillBelowTheMinimum(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.isolate(0)
		required := c.nodes[0].write("a")
		var wait DelayedOperation
		wait.Add(required)
		c.setISR(0)
		if !wait.Completed() {
			c.t.Fatal("a produce still waits")
		}
		c.wantErr(required.Outcome(), kerr.NotEnoughReplicasAfterAppend)
		_, err := c.nodes[0].tryWrite("refused", Replicated)
		c.wantErr(err, kerr.NotEnoughReplicas)
		info, err := c.nodes[0].tryWrite("b", Synced)
		synctest.Wait()
		c.must(err)
		c.must(info.Outcome())
		c.nodes[0].wantHighWatermark(0)

		c.isolate()
		c.setISR(0, 1)
		c.nodes[0].wantHighWatermark(2)
	})
}

func TestNoLeadershipWithoutALease(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].unleased.Store(true)
		_, err := c.nodes[0].tryWrite("a", Synced)
		c.wantErr(err, kerr.NotLeaderForPartition)
		c.nodes[0].unleased.Store(false)
		c.must(c.nodes[0].write("b").Outcome())
	})
}

func TestAcknowledgedRecordsSurviveAPowerLossEverywhere(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.must(c.nodes[0].write("a").Outcome())
		c.nodes[2].fs.StopAfter(2) // it writes the next batch, but cannot sync it
		c.wantErr(c.nodes[0].write("b").Outcome(), kerr.RequestTimedOut)
		c.isolate(2) // or the old leader may send that batch again before it hears of the election
		for _, n := range c.nodes {
			n.crash()
			n.start()
		}
		c.elect(2, 0, 1)
		c.isolate()
		c.wantEverywhere("a")
	})
}
