package replica

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
)

// lull puts to sleep all of the node's replicas that are at rest. No time passes.
func (n *testNode) lull() {
	for range 2 { // the first only finds that they have been used
		n.sleeper.thin(0, n.sleeper.awake.Load())
	}
}

func (n *testNode) wantAwake(want int) {
	n.cluster.t.Helper()
	if got := n.Awake(); got != want {
		n.cluster.t.Fatalf("node %d has %d replicas awake, want %d", n.id, got, want)
	}
}

func (c *cluster) wantAllAsleep() {
	c.t.Helper()
	for _, n := range c.nodes {
		if n.Manager != nil {
			n.wantAwake(0)
		}
	}
}

// sleep lets the high watermarks spread, and then requires every replica to fall asleep.
func (c *cluster) sleep() {
	c.t.Helper()
	c.pass(time.Second)
	for _, n := range c.nodes {
		if n.Manager != nil {
			n.lull()
		}
	}
	synctest.Wait()
	c.wantAllAsleep()
}

func (n *testNode) wantLatest(want kafka.Offset) {
	n.cluster.t.Helper()
	if found, err := n.partition().Find(kafka.NoEpoch, Latest); err != nil || found.Offset != want {
		n.cluster.t.Fatalf("the latest offset is %d (%v), want %d", found.Offset, err, want)
	}
}

// writeTo does not wait. Any goroutine may call it.
func (n *testNode) writeTo(index kafka.Partition, b *batch.Builder, within *Gathering) (AppendInfo, error) {
	data, err := b.Bytes()
	if err != nil {
		return AppendInfo{}, err
	}
	h, err := batch.Frame(data)
	if err != nil {
		return AppendInfo{}, err
	}
	p, err := n.Partition(testTopic, index)
	if err != nil {
		return AppendInfo{}, err
	}
	return p.Append(kafka.NoEpoch, &Write{Header: h, Data: data, Within: within})
}

func oneRecord() *batch.Builder { return batch.NewBuilder(batch.None).Add(now(), nil, []byte("v")) }

func (c *cluster) editAll(change func(*metadata.Partition)) {
	var changes []metadata.PartitionChange
	for index, state := range c.image.Topic(testTopic).Partitions.All() {
		state.PartitionEpoch++
		change(&state)
		changes = append(changes, metadata.PartitionChange{Number: index, State: state})
	}
	c.commit(metadata.SetPartitions{Topic: testTopicID, Changes: changes})
}

// counter counts the calls for each partition.
type counter [2 * watchBlockSize]atomic.Int32

func (w *counter) Changed(index kafka.Partition) { w[index].Add(1) }

func TestIdleReplicasFallAsleepAndWakeForAnAppend(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.nodes[1].wantAwake(1)
		c.pass(2*idleTime + time.Second)
		c.wantAllAsleep()
		c.must(c.nodes[0].write("b").Outcome())
		c.wantEverywhere("a", "b")
		c.pass(2*idleTime + time.Second)
		c.wantAllAsleep()
		c.nodes[2].wantHighWatermark(2)
		c.wantProposal()
	})
}

func TestARetryIsADuplicateAfterSleep(t *testing.T) {
	run(t, 1, func(c *cluster) {
		retried := batch.NewBuilder(batch.None).From(7, 0, 0).Add(now(), nil, []byte("once"))
		c.nodes[0].send(retried)
		c.sleep()
		c.must(c.nodes[0].send(retried).Outcome())
		c.sleep()
		c.elect(1, 0, 2)
		c.must(c.nodes[1].send(retried).Outcome())
		c.wantEverywhere("once")
	})
}

func TestAWatcherHearsOfASleepingPartition(t *testing.T) {
	run(t, 2*watchBlockSize, func(c *cluster) {
		leader, heard := c.nodes[0], &counter{}
		watched := []kafka.Partition{0, 2, watchBlockSize + 1}
		for _, index := range append(watched, 3) {
			p, err := leader.Partition(testTopic, index)
			c.must(err)
			p.Watch(heard)
			if index == 3 {
				p.Unwatch(heard)
			}
		}
		c.wantAllAsleep()
		wantHeard := func(of string) {
			for index := range kafka.Partition(len(heard)) {
				if calls := heard[index].Swap(0); (calls > 0) != slices.Contains(watched, index) {
					t.Fatalf("the watcher had %d calls for the %s of partition %d", calls, of, index)
				}
			}
		}
		for range 2 {
			for index := range kafka.Partition(len(heard)) {
				_, err := leader.writeTo(index, oneRecord(), nil)
				c.must(err)
			}
			c.sleep()
			wantHeard("append")
		}
		c.editAll(func(p *metadata.Partition) { p.Leader, p.LeaderEpoch = 1, 1 })
		c.publish()
		wantHeard("new leader")
	})
}

// answers asks all that a sleeping leader answers by itself.
func (n *testNode) answers(end kafka.Offset, epochs ...kafka.Epoch) (all []string) {
	note := func(answer ...any) { all = append(all, fmt.Sprintf("%+v", answer)) }
	p := n.partition()
	note(p.Read(kafka.NoEpoch, log.Query{Offset: end, MaxBytes: 1 << 20, AtLeastOne: true, Committed: true}))
	note(p.Read(kafka.NoEpoch, log.Query{Offset: n.bounds().Start}))
	note(p.Read(99, log.Query{}))
	for _, lookup := range []Lookup{Earliest, Latest} {
		note(p.Find(kafka.NoEpoch, lookup))
		note(p.FindCommitted(kafka.NoEpoch, lookup))
	}
	for _, epoch := range epochs {
		note(p.EpochEnd(kafka.NoEpoch, epoch))
	}
	note(n.LogEnd(testTopicID, 0))
	note(n.LogRanges(testTopicID))
	note(n.Size(n.cluster.image.Topic(testTopic), 0))
	return all
}

func TestASleepingLeaderAnswersAsIfAwake(t *testing.T) {
	run(t, 1, func(c *cluster) {
		n := c.nodes[0]
		compare := func(end kafka.Offset, epochs ...kafka.Epoch) {
			t.Helper()
			c.sleep()
			asleep := n.answers(end, epochs...)
			c.wantAllAsleep()
			n.partition().wakeAndOpen()
			if awake := n.answers(end, epochs...); !reflect.DeepEqual(asleep, awake) {
				t.Fatalf("asleep it answers\n%q\nand awake\n%q", asleep, awake)
			}
		}
		c.elect(0, 1, 2)
		compare(0, 0, 1)
		n.write("a", "b")
		compare(2, 1)
		c.elect(0, 1, 2)
		n.write("c", "d")
		c.elect(0, 1, 2)
		c.elect(0, 1, 2)
		compare(4, 2, 3, 4)
		for _, start := range []kafka.Offset{1, 2, 4} {
			_, err := n.partition().DeleteBefore(start)
			c.must(err)
			compare(4, 2, 3, 4)
		}
	})
}

func TestAnOpenTransactionHoldsBackReadersOfASleepingLeader(t *testing.T) {
	run(t, 1, func(c *cluster) {
		n := c.nodes[0]
		c.must(n.transact(n.verified(), 0, "open"))
		c.sleep()
		n.wantStable(0)
		c.sleep()
		if slice, err := n.partition().Read(kafka.NoEpoch, log.Query{Offset: 1}); err != nil || slice.Stable != 0 {
			t.Fatalf("the last stable offset is %d (%v), want 0", slice.Stable, err)
		}
	})
}

// KIP-207
func TestASleepingNewLeaderShowsNoLowerLatestOffset(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.must(c.nodes[0].write("a").Outcome())
		c.nodes[0].crash()
		c.nodes[1].lull()
		c.isolate(2)
		c.elect(1) // below the minimum, so its high watermark stands still
		c.nodes[1].lull()
		c.nodes[1].wantAwake(0)
		_, err := c.nodes[1].partition().Find(kafka.NoEpoch, Latest)
		c.wantErr(err, kerr.OffsetNotAvailable)
	})
}

// What it has written itself was never shown, so it is no reason to withhold the latest offset.
func TestALeaderBelowTheMinimumSleepsAndKeepsItsEpochsStart(t *testing.T) {
	run(t, 1, func(c *cluster) {
		n := c.nodes[0]
		n.write("a")
		c.isolate(0)
		c.setISR(0)
		n.write("b")
		c.sleep()
		n.wantLatest(1)

		c.sleep()
		heard := &counter{}
		n.partition().Watch(heard)
		c.edit(func(p *metadata.Partition) { p.MinISR = 1 })
		c.publish()
		n.wantHighWatermark(2)
		if heard[0].Load() == 0 {
			t.Fatal("the watcher was not told")
		}
	})
}

func TestARequiredOffsetOutlivesSleep(t *testing.T) {
	run(t, 1, func(c *cluster) {
		n := c.nodes[0]
		reached := n.write("a")
		c.sleep()
		c.must(RequiredOffset{Partition: reached.Partition, Epoch: reached.Epoch, End: reached.End}.Outcome())
		c.isolate(0)
		c.setISR(0)
		stuck := n.write("b")
		c.sleep()
		c.wantErr(stuck.Outcome(), kerr.NotEnoughReplicasAfterAppend)
		c.sleep()
		c.isolate()
		c.setISR(0, 1, 2)
		c.must(stuck.Outcome())
		c.sleep()
		c.elect(1, 0, 2)
		c.must(reached.Outcome())
	})
}

func TestAWaitingRequestKeepsALeaderAwake(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.isolate(2)
		required, err := c.nodes[0].partition().DeleteBefore(1)
		c.must(err)
		var wait DelayedOperation
		wait.Add(required)
		c.pass(3 * idleTime)
		c.isolate()
		if !wait.Completed() {
			t.Fatal("the request still waits")
		}
		c.sleep()
	})
}

func TestAnUnsyncedLogStaysAwake(t *testing.T) {
	run(t, 1, func(c *cluster) {
		follower := c.nodes[2]
		c.nodes[0].write("a")
		follower.fs.StopAfter(2) // it writes the next batch, but cannot sync it
		c.nodes[0].write("b")
		if end := follower.bounds().End; end != 2 {
			t.Fatalf("the follower ends at %d, want 2", end)
		}
		follower.lull()
		follower.wantAwake(1)
	})
}

func TestAFollowerThatIsBehindKeepsItsLeaderAwake(t *testing.T) {
	for name, fault := range map[string]func(c *cluster){
		"absent":     func(c *cluster) { c.isolate(2) },
		"subscribed": func(c *cluster) { c.nodes[2].fs.StopAfter(2) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 1, func(c *cluster) {
				c.nodes[0].write("a")
				fault(c)
				required := c.nodes[0].write("b")
				c.nodes[0].lull()
				c.pass(35 * time.Second)
				c.wantProposal(0, 1)
				c.wantErr(required.Outcome(), kerr.RequestTimedOut)
			})
		})
	}
}

func TestAnIdleFollowerStaysInTheISROfALeaderThatWakes(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.sleep()
		c.isolate(2)
		for range 60 {
			c.nodes[0].partition().wakeAndOpen()
			c.pass(time.Second)
		}
		c.wantProposal()
	})
}

// KIP-497: the controller may yet commit the change, and then elect the follower.
func TestAPendingISRKeepsALeaderAwake(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.setISR(0, 1)
		c.wantProposal(0, 1, 2)
		c.isolate(2)
		c.nodes[0].lull()
		c.wantErr(c.nodes[0].write("a").Outcome(), kerr.RequestTimedOut)
	})
}

func TestASleepingLeaderTakesBackALevelFollower(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.sleep()
		node := *c.image.Node(2)
		c.commit(metadata.RegisterBroker{Node: metadata.Node{ID: 2, Epoch: node.Epoch, InControlledShutdown: true}})
		c.setISR(0, 1)
		c.wantProposal()
		c.wantAllAsleep()
		c.commit(metadata.RegisterBroker{Node: node})
		c.publish()
		c.wantProposal(0, 1, 2)
		c.nodes[2].wantAwake(0)
	})
}

// KIP-101: a follower is not level just because its log is as long, or ends in the same epoch.
func TestASleepingLeaderFindsAFollowerThatIsNotLevel(t *testing.T) {
	for name, theirs := range map[string][]string{"epoch": {"b"}, "end": nil} {
		t.Run(name, func(t *testing.T) {
			run(t, 1, func(c *cluster) {
				c.nodes[0].write("a")
				c.isolate(0)
				c.nodes[0].write("lost")
				c.elect(1, 2)
				c.nodes[1].write(theirs...)
				c.sleep()
				c.isolate()
				c.wantEverywhere(append([]string{"a"}, theirs...)...)
			})
		})
	}
}

// KIP-320: what a follower had in one epoch says nothing of the next.
func TestASuspendedSubscriptionEndsWithItsEpoch(t *testing.T) {
	run(t, 1, func(c *cluster) {
		c.nodes[0].write("a")
		c.sleep()
		c.edit(func(p *metadata.Partition) { p.LeaderEpoch++ })
		c.publish(0)
		required := c.nodes[0].write("b")
		c.wantErr(required.Outcome(), kerr.RequestTimedOut)
		c.publish()
		c.must(required.Outcome())
	})
}

// sweep writes a record to each partition, in requests of 50 that it waits for. It returns the most that were awake.
func (n *testNode) sweep(partitions kafka.Partition) (peak int) {
	for first := kafka.Partition(0); first < partitions; first += 50 {
		var wait DelayedOperation
		g := n.Gather(context.Background())
		for index := first; index < first+50; index++ {
			info, err := n.writeTo(index, oneRecord(), g)
			n.cluster.must(err)
			wait.Add(info.RequiredOffset)
		}
		g.Done()
		wait.Await(context.Background())
		for _, node := range n.cluster.nodes {
			peak = max(peak, node.Awake())
		}
	}
	return peak
}

func TestFewStayAwakeThroughASweepAFailoverAndARestart(t *testing.T) {
	const partitions, limit = 1500, 100
	run(t, partitions, func(c *cluster) {
		c.wantAllAsleep()
		if peak := c.nodes[0].sweep(partitions); peak > 2*limit {
			t.Fatalf("%d replicas were awake", peak)
		}
		c.sleep()

		c.nodes[0].crash()
		c.editAll(func(p *metadata.Partition) { p.Leader, p.LeaderEpoch, p.ISR = 1, 1, []kafka.NodeID{1, 2} })
		c.publish()
		c.wantAllAsleep()
		c.must(c.nodes[1].write("a").Outcome())

		c.nodes[0].start()
		for joined := 0; joined < partitions; {
			c.publish()
			if awake := c.nodes[1].Awake(); awake > 3*limit { // two streams add one each 50 ms, however crowded
				t.Fatalf("%d leaders are awake for the follower to join", awake)
			}
			joining := c.admit()
			if joining == 0 {
				t.Fatalf("the follower has joined only %d ISRs", joined)
			}
			joined += joining
		}
		c.publish()
		c.sleep()
		c.nodes[1].sweep(partitions)
	}, fmt.Sprint("max.awake.partitions=", limit))
}

// admit commits the proposals that are current, and counts them.
func (c *cluster) admit() int {
	c.mu.Lock()
	proposals := c.proposals
	c.proposals = nil
	c.mu.Unlock()
	var changes []metadata.PartitionChange
	seen := map[kafka.Partition]bool{}
	for _, proposal := range proposals {
		state := c.image.Topic(testTopic).Partitions.At(proposal.Partition)
		if state.PartitionEpoch == proposal.PartitionEpoch && !seen[proposal.Partition] {
			seen[proposal.Partition] = true
			state.PartitionEpoch++
			state.ISR = proposal.ISR
			changes = append(changes, metadata.PartitionChange{Number: proposal.Partition, State: state})
		}
	}
	if len(changes) > 0 {
		c.commit(metadata.SetPartitions{Topic: testTopicID, Changes: changes})
	}
	return len(changes)
}

func TestProducersWaitWhileFarTooManyAreAwake(t *testing.T) {
	const partitions = spareAwake + 3
	run(t, partitions, func(c *cluster) {
		n := c.nodes[0]
		gather := func() time.Duration {
			began := time.Now()
			n.Gather(context.Background()).Done()
			return time.Since(began)
		}
		c.isolate(2)
		for index := range kafka.Partition(partitions) {
			_, err := n.writeTo(index, oneRecord(), nil)
			c.must(err)
		}
		if waited := gather(); waited != maxRoomWait {
			t.Fatalf("a request waited for %v", waited)
		}
		c.isolate()
		if waited := gather(); waited != 0 {
			t.Fatalf("a request waited for %v after the follower came back", waited)
		}
	}, "max.awake.partitions=1")
}

// Each producer sends every batch twice, and waits for its watcher, while all fall asleep as soon as they can.
func TestNoAppendIsLostDoubledOrUnheardWhileReplicasSleepAndWake(t *testing.T) {
	const partitions, batches = 4, 300
	run(t, partitions, func(c *cluster) {
		leader := c.nodes[0]
		var producers sync.WaitGroup
		for index := range kafka.Partition(partitions) {
			p, err := leader.Partition(testTopic, index)
			c.must(err)
			changed := make(signal, 1)
			p.Watch(changed)
			producers.Go(func() {
				for sequence := range kafka.Sequence(batches) {
					if err := leader.writeTwiceAndWatch(p, sequence, changed); err != nil {
						t.Errorf("batch %d of partition %d: %v", sequence, index, err)
						return
					}
				}
			})
		}
		producers.Wait()
		c.sleep()
		for _, n := range c.nodes {
			for index := range kafka.Partition(partitions) {
				if _, end, err := n.LogEnd(testTopicID, index); err != nil || end != batches {
					t.Errorf("partition %d ends at %d on node %d (%v)", index, end, n.id, err)
				}
			}
		}
	}, "max.awake.partitions=1")
}

type signal chan struct{}

func (s signal) Changed(kafka.Partition) { raise(s) }

func (n *testNode) writeTwiceAndWatch(p *Partition, sequence kafka.Sequence, changed signal) error {
	for range 2 {
		if _, err := n.writeTo(p.index, oneRecord().From(7, 0, sequence), nil); err != nil {
			return err
		}
		for _, node := range n.cluster.nodes {
			node.lull()
		}
	}
	for {
		found, err := p.Find(kafka.NoEpoch, Latest)
		if err != nil || found.Offset > kafka.Offset(sequence) {
			return err
		}
		select {
		case <-changed:
		case <-time.After(time.Second):
			return kerr.RequestTimedOut
		}
	}
}

// On three replicas a partition has 48 bytes on each node, 32 on each follower and 64 for each on the leader, and 9 for
// each of the four handles. The rest is the image, which the nodes share here, and the streams' buffers.
func TestASleepingPartitionCostsLittleMemory(t *testing.T) {
	const partitions, wantBytes = 100_000, 480
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	runAlone(t, 1, func(c *cluster) {
		before, state := heap(), c.image.Topic(testTopic).Partitions.At(0)
		c.commit(metadata.CreateTopic{Topic: metadata.Topic{
			ID: kafka.TopicID{2}, Name: "wide",
			Partitions: metadata.MakePartitions(partitions, func(kafka.Partition) metadata.Partition {
				return metadata.NewPartition(state.Replicas...)
			}),
		}})
		c.publish()
		c.wantAllAsleep()
		got := (heap() - before) / partitions
		t.Logf("%d bytes for each partition, on three nodes", got)
		if got > wantBytes {
			t.Errorf("want at most %d", wantBytes)
		}
	})
}
