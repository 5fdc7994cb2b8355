package replica

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

func TestReplication(t *testing.T) {
	for _, sync := range []string{"log.sync=true", "log.sync=false"} {
		t.Run(sync, func(t *testing.T) {
			run(t, 1, func(c *cluster) {
				values := []string{"a", strings.Repeat("b", 900_000), strings.Repeat("c", 900_000), "d"}
				var wait DelayedOperation
				required := c.nodes[0].write(values...)
				wait.Add(required)
				wait.Await(context.Background())
				c.must(required.Outcome())
				c.pass(time.Second)
				c.wantEverywhere(values...)
				c.nodes[2].wantHighWatermark(4)
			}, sync)
		})
	}
}

func TestIdlePartitionsCostNothing(t *testing.T) {
	run(t, 500, func(c *cluster) {
		before := c.sent()
		c.pass(time.Minute)
		if sent := c.sent() - before; sent > testStreams*4*60*3 {
			c.t.Errorf("an idle minute took %d bytes, which is more than its pings", sent)
		}
		c.isolate(2)
		c.pass(time.Hour)
		c.wantProposal()
		for _, n := range c.nodes {
			if logs := len(n.store.Replicas()); logs > 0 || len(n.isr.take(&n.isr.scheduled)) > 0 {
				c.t.Errorf("node %d has %d logs, or has an ISR check scheduled", n.id, logs)
			}
		}
	})
}

func TestSubscriptionWaitsForTheLeadersMetadata(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.edit(func(p *metadata.Partition) { p.Leader, p.LeaderEpoch = 1, 1 })
		c.publish(0, 2)
		c.publish(1)
		c.must(c.nodes[1].write("a").Outcome())
	})
}

func TestDeletionReachesEveryReplica(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a", "b", "c")
		c.isolate(2)
		required, err := c.nodes[0].partition().DeleteBefore(2)
		c.must(err)
		c.pass(time.Second)
		c.wantErr(required.Outcome(), kerr.RequestTimedOut)
		c.isolate()
		c.must(required.Outcome())
		c.wantEverywhere("c")
	})
}

func TestFollowerBehindTheStartBeginsAgain(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.isolate(2)
		c.setISR(0, 1)
		c.nodes[0].write("b", "c", "d")
		_, err := c.nodes[0].partition().DeleteBefore(3)
		c.must(err)
		c.isolate()
		c.wantProposal(0, 1, 2)
		c.nodes[2].crash()
		c.nodes[2].start()
		c.wantEverywhere("d")
		if start := c.nodes[2].bounds().Start; start != 3 {
			c.t.Fatalf("the follower starts at %d, want 3", start)
		}
	})
}

func TestFullFollowerCatchesUpWhenSpaceReturns(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[2].fs.SetFree(0)
		required := c.nodes[0].write("a")
		c.pass(5 * time.Second)
		c.wantErr(required.Outcome(), kerr.RequestTimedOut)
		c.nodes[2].fs.SetFree(-1)
		c.pass(5 * time.Second)
		c.must(required.Outcome())
	})
}

func TestThrottle(t *testing.T) {
	for node, rate := range map[kafka.NodeID]string{
		0: "leader.replication.throttled.rate", 2: "follower.replication.throttled.rate",
	} {
		t.Run(rate, func(t *testing.T) {
			run(t, 1, func(c *cluster) {
				c.isolate(2)
				c.commit(
					metadata.SetNodeSettings{Node: node, Settings: map[string]string{rate: "100000"}},
					metadata.SetTopicSettings{Topic: testTopicID, Settings: map[string]string{
						"leader.replication.throttled.replicas":   "0:0,0:1",
						"follower.replication.throttled.replicas": "0:2",
					}})
				c.setISR(0, 1)
				// An in-sync replica is not held back.
				c.must(c.nodes[0].write(slices.Repeat([]string{strings.Repeat("v", 10_000)}, 300)...).Outcome())
				c.isolate()
				c.pass(10 * time.Second)
				if end := c.nodes[2].bounds().End; end < 90 || end > 160 {
					c.t.Fatalf("%d batches were copied in 10 to 12 s, at 10 a second", end)
				}
				c.commit(metadata.SetNodeSettings{Node: node})
				c.publish()
				c.wantProposal(0, 1, 2)
			})
		})
	}
}

// Under steady load a follower outside the ISR is always a little behind.
func TestFollowerThatKeepsPaceIsWaitedFor(t *testing.T) {
	state := metadata.NewPartition(0, 1)
	state.ISR, state.MinISR = []kafka.NodeID{0}, 1
	l := newLeaderState(0, &state, 0)
	f, anyone := l.follower(1), func(kafka.NodeID, metadata.Index) bool { return true }
	f.subscription, f.catchUpTo = &subscription{}, 100
	for _, step := range []struct{ synced, end, watermark kafka.Offset }{
		{50, 200, 200},  // far behind
		{150, 300, 300}, // it took two ticks
		{390, 400, 390}, // it kept pace
		{390, 500, 500}, // it stopped
	} {
		f.synced = step.synced
		l.tick(isrCheckInterval, step.end, anyone)
		if got := l.highWatermark(step.end); got != step.watermark {
			t.Fatalf("at %+v the watermark is %d", step, got)
		}
	}
}

func encodeMessages(messages ...message) (frame []byte) {
	for _, m := range messages {
		frame = m.appendTo(frame)
		if m.Kind == kindBatches {
			frame = kbin.AppendBytes(frame, m.Data)
		}
	}
	return frame
}

func FuzzMessages(f *testing.F) {
	f.Add(encodeMessages(
		message{Kind: kindHello, BrokerEpoch: 7},
		message{
			Kind: kindSubscribe, Handle: 1, Replica: store.ReplicaID{Topic: testTopicID, Partition: 2, AssignedAt: 3},
			Epoch: 4, LastEpoch: -1, Start: 5, End: 7, Synced: 6,
		},
		message{Kind: kindProgress, Handle: 1, Start: 5, Synced: 7}, message{Kind: kindUnsubscribe, Handle: 1, End: -1},
		message{Kind: kindCredit},
		message{Kind: kindBatches, Handle: 1, Start: 1, HighWatermark: 2, Keyed: true, Data: []byte("data")},
		message{Kind: kindDiverged, Handle: 1, LastEpoch: 3, End: 9},
		message{Kind: kindTruncateFully, Handle: 1, Start: 9},
		message{Kind: kindAdopt, Handle: 1, Data: []byte("head")},
		message{Kind: kindPing},
	))
	f.Add([]byte{byte(kindPing), 1, 0})
	decode := func(frame []byte) (messages []message, err error) {
		err = eachMessage(frame, func(m *message) error {
			m.Data = append([]byte(nil), m.Data...)
			messages = append(messages, *m)
			return nil
		})
		return messages, err
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		first, _ := decode(frame)
		if second, err := decode(encodeMessages(first...)); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v (%v)", first, second, err)
		}
	})
}

func TestWatermarkOfAnIdlePartitionMovesAfterACrash(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.edit(func(p *metadata.Partition) { p.Replicas, p.ISR, p.MinISR = []kafka.NodeID{0}, []kafka.NodeID{0}, 1 })
		c.commit(metadata.SetTopicSettings{Topic: testTopicID, Settings: map[string]string{"retention.ms": "1000"}})
		c.publish()
		n := c.nodes[0]
		n.write("a")
		id := n.replicaID()
		n.crash()
		n.start()
		c.pass(time.Hour)
		if size := n.store.Size(id); size != 0 {
			c.t.Fatalf("retention has left %d bytes", size)
		}
	})
}
