package txn_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

const nearCommit, farCommit = "t-0 commit=true epoch=0 coordinator=0", "t-1 commit=true epoch=0 coordinator=0"

func TestNothingFollowsFromADecisionThatIsNotDurable(t *testing.T) {
	withCluster(t, func(c *cluster) {
		producer := c.begin()
		c.set(faults{holdSyncs: true})
		c.want(c.commit(0, producer), kerr.CoordinatorNotAvailable)
		c.want(c.commit(0, producer), kerr.CoordinatorNotAvailable)
		c.wantMarkers()
		c.failOver()
		c.want(c.commit(0, producer), kerr.NotCoordinator)
		time.Sleep(timeout)
		c.wantMarkers("t-0 commit=false epoch=1 coordinator=1", "t-1 commit=false epoch=1 coordinator=1")
	})
}

func TestTheNextCoordinatorCompletesADecision(t *testing.T) {
	withCluster(t, func(c *cluster) {
		producer := c.begin()
		c.elect(far, kafka.NoNode)
		c.want(c.commit(0, producer), nil)
		c.wantMarkers(nearCommit)
		c.want(c.add(producer, near), kerr.ConcurrentTransactions)
		c.failOver()
		c.elect(far, 0)
		c.wantMarkers("t-0 commit=true epoch=0 coordinator=1", "t-1 commit=true epoch=0 coordinator=1")
		c.want(c.commit(1, producer), nil)
	})
}

func TestMarkersFollowALeaderThatCannotBeReached(t *testing.T) {
	withCluster(t, func(c *cluster) {
		producer := c.begin()
		c.network.Cut("n0", "n1")
		c.want(c.commit(0, producer), nil)
		c.wantMarkers(nearCommit)
		c.elect(far, 0)
		time.Sleep(peer.PipelineTimeout)
		c.wantMarkers(farCommit)
		c.want(c.add(producer, near), nil)
	})
}

func TestADeletedTopicNeedsNoMarker(t *testing.T) {
	withCluster(t, func(c *cluster) {
		producer := c.begin()
		c.change(metadata.DeleteTopic{Topic: c.currentImage().Topic("t").ID})
		c.want(c.commit(0, producer), nil)
		c.wantMarkers()
		c.want(c.add(producer, near), nil)
	})
}

// In transaction version 1 the next transaction has the same epoch, so a late marker would end it.
func TestNoMarkerArrivesAfterCompletion(t *testing.T) {
	withCluster(t, func(c *cluster) {
		producer := c.begin()
		c.set(faults{markDelay: 4 * peer.PipelineTimeout})
		c.want(c.commit(0, producer), nil)
		c.wantMarkers(nearCommit)
		c.set(faults{})
		time.Sleep(2 * peer.PipelineTimeout) // the first attempt is given up, but is still at work
		c.want(c.add(producer, far), kerr.ConcurrentTransactions)
		time.Sleep(2 * peer.PipelineTimeout)
		c.wantMarkers(farCommit, farCommit)
		c.want(c.add(producer, far), nil)
	})
}

func TestARequestWaitsForMarkersAndNoLonger(t *testing.T) {
	withCluster(t, func(c *cluster) {
		const delay = 30 * time.Millisecond
		producer, start := c.begin(), time.Now()
		c.set(faults{markDelay: delay})
		c.want(c.commit(0, producer), nil)
		c.want(c.add(producer, far), nil)
		rival, err := c.nodes[0].InitProducerID(c.t.Context(), id, timeout, record.Nobody)
		c.want(err, nil)
		if took := time.Since(start); took != 2*delay || rival.Epoch != 2 {
			t.Errorf("got epoch %d after %v, want 2 after %v", rival.Epoch, took, 2*delay)
		}
		c.wantMarkers(nearCommit, "t-1 commit=false epoch=1 coordinator=0", farCommit)
	})
}

func TestAddOrVerifyPartitionsReachesTheCoordinator(t *testing.T) {
	for from := range kafka.NodeID(2) {
		withCluster(t, func(c *cluster) {
			producer, err := c.nodes[0].InitProducerID(c.t.Context(), id, timeout, record.Nobody)
			c.want(err, nil)
			addOrVerify := func(
				epoch kafka.ProducerEpoch, verifyOnly bool, partitions ...kafka.TopicPartition,
			) []error {
				return c.nodes[from].AddOrVerifyPartitions(c.t.Context(), id, producer.ID, epoch, partitions,
					verifyOnly)
			}
			c.want(addOrVerify(0, true, far)[0], kerr.TransactionAbortable)
			c.want(addOrVerify(1, false, near)[0], kerr.ProducerFenced)
			c.set(faults{holdSyncs: true})
			c.want(addOrVerify(0, false, far)[0], kerr.CoordinatorNotAvailable)
			c.want(addOrVerify(0, true, far)[0], kerr.CoordinatorNotAvailable)
			c.set(faults{})
			errs := addOrVerify(0, true, near, far)
			c.want(errs[0], kerr.TransactionAbortable)
			c.want(errs[1], nil)
			c.set(faults{unleased: true})
			c.want(addOrVerify(0, true, far)[0], kerr.CoordinatorNotAvailable)
		})
	}
}

func TestDeadlinesOutlastALogThatRefuses(t *testing.T) {
	withCluster(t, func(c *cluster) {
		producer := c.begin()
		c.set(faults{append: kerr.NotEnoughReplicas})
		c.want(c.commit(0, producer), kerr.CoordinatorNotAvailable)
		time.Sleep(2 * timeout)
		c.wantMarkers()
		c.set(faults{})
		c.wantMarkers("t-0 commit=false epoch=1 coordinator=0", "t-1 commit=false epoch=1 coordinator=0")

		// The id keeps its place under the limit until it expires.
		_, err := c.nodes[0].InitProducerID(c.t.Context(), "another", timeout, record.Nobody)
		c.want(err, kerr.PolicyViolation)
		time.Sleep(time.Hour)
		_, err = c.nodes[0].InitProducerID(c.t.Context(), "another", timeout, record.Nobody)
		c.want(err, nil)
	})
}

// Its successor may have ended the transaction, or have moved the producer on to the epoch that looks wrong here.
func TestADeposedCoordinatorAnswersNoLeader(t *testing.T) {
	for epoch, verifyOnly := range []bool{true, false} {
		withCluster(t, func(c *cluster) {
			producer := c.begin()
			c.set(faults{readDelay: time.Second})
			time.AfterFunc(time.Second/2, c.failOver) // the news is on its way
			errs := c.nodes[1].AddOrVerifyPartitions(c.t.Context(), id, producer.ID, kafka.ProducerEpoch(epoch),
				[]kafka.TopicPartition{far}, verifyOnly)
			time.Sleep(time.Second)
			c.want(errs[0], kerr.CoordinatorNotAvailable)
		})
	}
}
