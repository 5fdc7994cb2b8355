package replica

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
)

const testProducer = 7

// verified is a guard whose question the coordinator has answered with yes.
func (n *testNode) verified() kafka.VerificationGuard {
	guard, _, err := n.partition().VerificationGuard(testProducer, 0)
	n.cluster.must(err)
	guard.Verification = kafka.Verified
	return guard
}

func (n *testNode) transact(guard kafka.VerificationGuard, sequence kafka.Sequence, key string) error {
	data, err := batch.NewBuilder(batch.None).From(testProducer, 0, sequence).InTransaction().Add(now(), []byte(key),
		[]byte("v")).Bytes()
	n.cluster.must(err)
	h, err := batch.Frame(data)
	n.cluster.must(err)
	_, err = n.partition().Append(kafka.NoEpoch, &Write{Header: h, Data: data, Guard: guard})
	synctest.Wait()
	return err
}

func (n *testNode) endTransaction(commit bool) RequiredOffset {
	info, err := n.partition().AppendMarker(kafka.NoEpoch, kafka.Marker{Producer: testProducer, Commit: commit})
	n.cluster.must(err)
	synctest.Wait()
	return info.RequiredOffset
}

func (n *testNode) wantStable(want kafka.Offset) {
	n.cluster.t.Helper()
	if found, err := n.partition().FindCommitted(kafka.NoEpoch, Latest); err != nil || found.Offset != want {
		n.cluster.t.Fatalf("node %d has last stable offset %d, want %d; error %v", n.id, found.Offset, want, err)
	}
}

func TestANewLeaderKnowsTheTransactions(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.must(c.nodes[0].transact(c.nodes[0].verified(), 0, "a"))
		c.must(c.nodes[0].endTransaction(false).Outcome())
		c.must(c.nodes[0].transact(c.nodes[0].verified(), 1, "b"))
		c.isolate(0)
		lost := c.nodes[0].endTransaction(true)
		c.nodes[0].wantStable(2)
		c.elect(1, 2)
		c.wantErr(lost.Outcome(), kerr.NotLeaderForPartition)
		c.nodes[1].wantStable(2)
		c.must(c.nodes[1].endTransaction(false).Outcome())

		c.isolate()
		c.pass(time.Minute)
		c.elect(0, 1, 2)
		c.nodes[0].wantStable(4)
		slice, err := c.nodes[0].partition().Read(kafka.NoEpoch, log.Query{MaxBytes: 1 << 20, Committed: true})
		if err != nil || len(slice.Aborted) != 2 {
			t.Fatalf("the node whose commit marker was truncated lists the aborts %v; error %v", slice.Aborted, err)
		}
	})
}

// KIP-890: the marker may have been written under another leader, at an offset below the guard's.
func TestAGuardEndsWithItsLeaderEpoch(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.isolate(0)
		c.nodes[0].write("lost", "lost")
		guard := c.nodes[0].verified()
		c.elect(1, 2)
		c.nodes[1].endTransaction(false)
		c.isolate()
		c.pass(time.Minute)
		c.elect(0, 1, 2)
		c.wantErr(c.nodes[0].transact(guard, 0, "late"), kerr.NotLeaderForPartition)
	})
}

// It would take the producer's next marker for that of the transaction it has open.
func TestAFollowerThatMissedACompactedMarkerStartsAgain(t *testing.T) {
	run(t, 1, func(c *cluster) {
		leader := c.nodes[0]
		c.must(leader.transact(leader.verified(), 0, "aborted"))
		c.nodes[2].crash()
		c.setISR(0, 1)
		leader.endTransaction(false)
		c.must(leader.transact(leader.verified(), 1, "committed"))
		leader.endTransaction(true)
		c.pass(5 * time.Minute)

		c.nodes[2].start()
		c.publish()
		c.pass(time.Second)
		var offsets []kafka.Offset
		c.must(c.nodes[2].records().Scan(func(r *batch.Record) bool {
			offsets = append(offsets, r.Offset)
			return true
		}))
		if len(offsets) != 2 || offsets[0] != 2 {
			t.Fatalf("the follower has records at %v, want the committed one at 2 and its marker", offsets)
		}
	}, "log.cleanup.policy=compact", "log.roll.ms=1000", "log.cleaner.delete.retention.ms=1000")
}

func TestAFollowerThatLagsMissesNoMarker(t *testing.T) {
	run(t, 1, func(c *cluster) {
		leader, follower := c.nodes[0], c.nodes[2]
		c.commit(
			metadata.SetNodeSettings{Node: 2, Settings: map[string]string{"follower.replication.throttled.rate": "1"}},
			metadata.SetTopicSettings{
				Topic: testTopicID, Settings: map[string]string{"follower.replication.throttled.replicas": "0:2"},
			})
		c.isolate(2)
		c.setISR(0, 1)
		for sequence := range kafka.Sequence(2) { // a frame each, and the throttle lets two through
			c.must(leader.transact(leader.verified(), sequence, strings.Repeat("a", frameBytes/4)))
		}
		leader.endTransaction(false)
		c.must(leader.transact(leader.verified(), 2, "committed"))
		leader.endTransaction(true)
		c.isolate()
		if end := follower.bounds().End; end != 2 {
			c.t.Fatalf("the throttle stopped the follower at offset %d, want 2", end)
		}
		c.pass(5 * time.Minute)

		c.commit(metadata.SetNodeSettings{Node: 2})
		c.publish()
		slice, err := follower.records().Read(log.Query{MaxBytes: 1 << 20, Committed: true})
		if err != nil || slice.Stable != 5 || len(slice.Aborted) != 1 {
			c.t.Fatalf("the follower is stable to %d and lists the aborts %v, want 5 and one; error %v",
				slice.Stable, slice.Aborted, err)
		}
	}, "log.cleanup.policy=compact", "log.roll.ms=60000", "log.cleaner.delete.retention.ms=1000")
}
