package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

func (n *testNode) send(b *batch.Builder) AppendInfo {
	data, err := b.Bytes()
	n.cluster.must(err)
	h, err := batch.Frame(data)
	n.cluster.must(err)
	info, err := n.partition().Append(kafka.NoEpoch, &Write{Header: h, Data: data})
	n.cluster.must(err)
	synctest.Wait()
	return info
}

// Until a checkpoint, only the journal says where such a log begins, and it keeps just the later start.
func TestFollowerThatBeganAgainSurvivesADeletionAndACrash(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.isolate(2)
		c.setISR(0, 1)
		c.nodes[0].write("a", "b", "c")
		_, err := c.nodes[0].partition().DeleteBefore(1)
		c.must(err)
		c.mu.Lock()
		clear(c.isolated)
		c.mu.Unlock()
		for c.nodes[2].bounds().End < 3 {
			c.pass(highWatermarkDelay)
		}
		_, err = c.nodes[0].partition().DeleteBefore(2)
		c.must(err)
		synctest.Wait()
		c.nodes[2].crash()
		c.nodes[2].start()
		c.nodes[2].wantLog("c")
	})
}

func TestFollowerThatCatchesUpInOneStepTakesTheLeadersStart(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.isolate(2)
		c.setISR(0, 1)
		c.nodes[0].send(batch.NewBuilder(batch.None).Add(now(), nil, []byte("a")).Add(now(), nil, []byte("b")))
		_, err := c.nodes[0].partition().DeleteBefore(1)
		c.must(err)
		c.isolate()
		if start := c.nodes[2].bounds().Start; start != 1 {
			c.t.Fatalf("the follower starts at %d, want 1", start)
		}
	})
}

// The leader has deleted the epochs by which it could tell that the follower's last batch was never committed.
func TestDivergentTailBelowTheLeadersStartIsDropped(t *testing.T) {
	run(t, 1, func(c *cluster) {
		retried := batch.NewBuilder(batch.None).From(7, 0, 0).Add(now(), nil, []byte("retried"))
		c.isolate(0)
		c.nodes[0].send(retried)
		c.elect(1, 2)
		c.nodes[1].write("a", "b")
		_, err := c.nodes[1].partition().DeleteBefore(1)
		c.must(err)
		c.isolate()
		c.elect(0, 1, 2)
		c.must(c.nodes[0].send(retried).Outcome())
		c.wantEverywhere("b", "retried")
	})
}

// It would otherwise be electable while its log is empty.
func TestCompleteFollowerNeverBeginsAgain(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		_, err := c.nodes[0].partition().DeleteBefore(1)
		c.must(err)
		c.elect(0, 1, 2)
		c.edit(func(p *metadata.Partition) {
			*p = p.WithReplicaSets(metadata.ReplicaSets{ELR: []kafka.NodeID{2}})
			p.MinISR = 3
		})
		c.elect(0, 1)
		for _, n := range c.nodes {
			if truncations := n.records().TruncationEpoch(); truncations != 0 {
				c.t.Fatalf("the log of node %d was truncated %d times", n.id, truncations)
			}
		}
	})
}

// What the log knew of a producer before the lost records would put its next batch out of order for ever.
func TestProducerGoesOnAfterDeletedRecordsWereLost(t *testing.T) {
	run(t, 1, func(c *cluster) {
		n := c.nodes[0]
		send := func(sequence kafka.Sequence) AppendInfo {
			return n.send(batch.NewBuilder(batch.None).From(7, 0, sequence).Add(now(), nil, []byte("a")))
		}
		send(0)
		c.pass(2 * time.Minute) // for a checkpoint
		send(1)
		_, err := n.partition().DeleteBefore(2)
		c.must(err)
		n.crash()
		n.start()
		c.elect(0, 1, 2)
		c.must(send(2).Outcome())
	}, "log.sync=false")
}
