package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

func TestOffloadedRecordsAreReadAsBefore(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.create(2, tieredTopic...)
		producer, all := c.producer(), numbered("a", 0, 6000)
		c.put(producer, 0, all[:3000])
		time.Sleep(settled)
		second := time.Now().UnixMilli()
		c.put(producer, 0, all[3000:])
		time.Sleep(settled)

		testutil.Equal(t, c.localBytes(0), 0)
		c.wantValues(c.values(0, 0), all)
		c.wantValues(c.values(0, 4567), all[4567:])
		for lookup, want := range map[int64]string{
			-1: "6000", -2: "0", -4: "6000", -5: "5999", -6: "6000", 0: "0", second: "3000", second + 1e6: "-1",
		} {
			testutil.Equal(t, fmt.Sprint(lookup, " ", c.lookUp(0, lookup)), fmt.Sprint(lookup, " ", want))
		}
		testutil.Equal(t, c.lookUp(1, -5), "-1")
		if newest := c.lookUp(0, -3); newest < "3000" {
			t.Errorf("the newest record is said to be %s", newest)
		}

		c.leaderOf(0).kill()
		all = append(all, "last")
		c.put(producer, 0, all[6000:])
		c.wantValues(c.values(0, 0), all)
	})
}

// Readers that begin at different offsets leave loads that overlap. Most clients would hide a repeat.
func TestAReplyHasEachOffloadedBatchOnce(t *testing.T) {
	withBucket(t, 1, []string{"remote.storage.cache.bytes=1048576"}, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		producer := c.producer()
		for chunk := range slices.Chunk(numbered("a", 0, 20_000), 500) {
			c.put(producer, 0, chunk)
		}
		time.Sleep(settled)
		for _, from := range []int64{5000, 0} {
			request := kmsg.NewPtrFetchRequest()
			request.MinBytes, request.MaxWaitMillis = 1, 5000
			wanted := kmsg.NewFetchRequestTopicPartition()
			wanted.FetchOffset, wanted.PartitionMaxBytes = from, 1<<20
			request.Topics = []kmsg.FetchRequestTopic{
				{TopicID: c.id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
			}
			data := testutil.Get(request.RequestWith(t.Context(), producer)).Topics[0].Partitions[0].RecordBatches
			testutil.Equal(t, len(data) > 0, true)
			for next := kafka.Offset(from); len(data) > 0; {
				h := testutil.Get(batch.ParseHeader(data))
				testutil.Equal(t, h.Base, next)
				data, next = data[h.Size:], h.End()
			}
		}
	})
}

func TestTieringIsSwitchedOnAndOffOverRecords(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		producer, all := c.producer(), numbered("a", 0, 200)
		c.put(producer, 0, all[:100])
		time.Sleep(settled)
		testutil.Equal(t, c.inBucket(all[99]), true) // as a backup
		testutil.Equal(t, c.lookUp(0, -4)+" "+c.lookUp(0, -5), "0 -1")

		c.live().configure(c.topic, "remote.storage.enable", "true")
		c.live().configure(c.topic, "local.retention.ms", "1000")
		time.Sleep(settled)
		testutil.Equal(t, c.lookUp(0, -4), "100")
		compact := []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}
		refusal := testutil.Get(c.admin.AlterTopicConfigs(t.Context(), compact, c.name))[0].ErrMessage
		testutil.Equal(t, strings.Contains(refusal, "has been tiered"), true)

		c.live().configure(c.topic, "remote.storage.enable", "false")
		c.put(producer, 0, all[100:])
		time.Sleep(settled)
		testutil.Equal(t, c.lookUp(0, -4), "100")
		c.wantValues(c.values(0, 0), all)

		c.live().configure(c.topic, "remote.log.delete.on.disable", "true")
		time.Sleep(patience)
		testutil.Equal(t, c.lookUp(0, -2), "100")
		testutil.Equal(t, c.inBucket(all[0]), false)
	})
}

// A transaction is aborted in the bucket, one is aborted after its records were offloaded, and one is open as a
// replica is replaced.
func TestANewReplicaTakesProducersAndAbortsFromTheBucket(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		txn := c.producer(kgo.TransactionalID("t"), kgo.TransactionTimeout(10*time.Minute))
		write := func(name string) {
			testutil.Must(t, txn.BeginTransaction())
			c.put(txn, 0, numbered(name, 0, 30))
		}
		end := func(commit kgo.TransactionEndTry) { testutil.Must(t, txn.EndTransaction(t.Context(), commit)) }
		write("aborted")
		end(kgo.TryAbort)
		write("kept")
		end(kgo.TryCommit)
		write("late")
		time.Sleep(settled)

		leader := c.leaderOf(0)
		fresh := c.nodes[(slices.Index(c.nodes, leader)+1)%3]
		fresh.kill()
		fresh.files = disktest.New()
		startAll(t, fresh)
		time.Sleep(patience)
		testutil.Equal(t, len(c.meta().Partitions.At(0).ISR), 3)
		testutil.Equal(t, c.localBytes(0), 0)
		fresh.kill() // its adoption must last
		startAll(t, fresh)
		time.Sleep(settled)
		leader.kill()
		time.Sleep(settled)
		testutil.Equal(t, c.leaderOf(0), fresh)

		committed := kgo.FetchIsolationLevel(kgo.ReadCommitted())
		c.wantValues(c.values(0, 0, committed), numbered("kept", 0, 30))
		c.setFaults(objecttest.Faults{Latency: time.Second})
		end(kgo.TryAbort)
		write("after")
		end(kgo.TryCommit)
		c.wantValues(c.values(0, 0, committed), slices.Concat(numbered("kept", 0, 30), numbered("after", 0, 30)))
		testutil.Equal(t, len(c.values(0, 0)), 120)
	})
}

func TestWhatIsDeletedLeavesTheBucket(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.create(2, tieredTopic...)
		producer, a, b := c.producer(), numbered("a", 0, 100), numbered("b", 0, 100)
		c.put(producer, 0, a)
		c.put(producer, 1, b)
		time.Sleep(settled)

		var below kadm.Offsets
		below.Add(kadm.Offset{Topic: c.name, At: 45}) // within a batch
		testutil.Must(t, testutil.Get(c.admin.DeleteRecords(t.Context(), below)).Error())
		time.Sleep(patience)
		testutil.Equal(t, fmt.Sprint(c.inBucket(a[0]), c.inBucket(a[44]), c.inBucket(a[45])), "false false true")
		c.wantValues(c.values(0, 45), a[45:])
		c.wantValues(c.values(1, 0), b)

		c.put(producer, 1, []string{"young"})
		c.live().configure(c.topic, "retention.ms", "80000")
		time.Sleep(40 * time.Second)
		testutil.Equal(t, c.lookUp(1, -2), "100")
		testutil.Equal(t, fmt.Sprint(c.inBucket(b[99]), c.inBucket("young")), "false true")

		c.live().delete(c.topic)
		time.Sleep(5 * time.Second)
		testutil.Equal(t, c.inBucket("young"), true)
		time.Sleep(30 * time.Second)
		testutil.Equal(t, len(testutil.Get(objecttest.List(t.Context(), c.bucket, archive.Packs))), 0)
	})
}

func TestRetentionBytesCountTheBucket(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, "remote.storage.enable=true", "local.retention.bytes=1", "retention.bytes=20000")
		producer, all := c.producer(), numbered("a", 0, 2000)
		for chunk := range slices.Chunk(all, 100) {
			c.put(producer, 0, chunk)
			time.Sleep(2 * time.Second)
		}
		time.Sleep(settled)
		start := int(testutil.Get(c.admin.ListStartOffsets(t.Context(), c.name))[c.name][0].Offset)
		if start < 1200 || start > 1400 { // a record takes about 31 bytes
			t.Errorf("the log starts at %d", start)
		}
		c.wantValues(c.values(0, int64(start)), all[start:])
	})
}

func TestAnOutageStopsNoProducerAndSkipsNoRecord(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		producer, all := c.producer(), numbered("a", 0, 300)
		c.put(producer, 0, all[:100])
		time.Sleep(settled)

		c.setFaults(objecttest.Faults{Outage: true})
		leader := c.leaderOf(0)
		leader.kill()
		startAll(t, leader)
		c.put(producer, 0, all[100:200])
		time.Sleep(patience)
		testutil.Equal(t, c.lookUp(0, -2)+" "+c.lookUp(0, -4)+" "+c.lookUp(0, 0), "0 100 KAFKA_STORAGE_ERROR")
		c.wantValues(c.values(0, 0), nil)
		c.wantValues(c.values(0, 100), all[100:200])

		c.setFaults(objecttest.Faults{
			Throttled: 0.1, LatePut: 0.1, LateBy: 10 * time.Second, CutListing: 0.3, CutGet: 0.1, FlippedGet: 0.1,
			PartialDelete: 0.3,
		})
		for chunk := range slices.Chunk(all[200:], 2) {
			c.put(producer, 0, chunk)
			time.Sleep(time.Second)
		}
		c.setFaults(objecttest.Faults{})
		time.Sleep(patience)
		testutil.Equal(t, c.localBytes(0), 0)
		c.wantValues(c.values(0, 0), all)
		if packs := testutil.Get(objecttest.List(t.Context(), c.bucket, archive.Packs)); len(packs) > 20 {
			t.Errorf("%d small packs have not been merged", len(packs))
		}
	})
}

// Of two replicas, the one that has only the first ten records is elected.
func TestTheBucketWinsOverALeaderThatHasLostRecords(t *testing.T) {
	for name, setting := range map[string][2]string{
		"tiered": {"remote.storage.enable", "true"}, "plain": {"cleanup.policy", "delete"},
		"compacted": {"cleanup.policy", "compact"},
	} {
		t.Run(name, func(t *testing.T) {
			lossy := []string{"min.insync.replicas=1", "unclean.leader.election.enable=true"}
			withBucket(t, 3, lossy, func(t *testing.T, c *tiered) {
				first, stale := c.nodes[0], c.nodes[1]
				c.topic = first.createOn(c.name, 0, 1)
				first.configure(c.topic, setting[0], setting[1])
				all := numbered("a", 0, 101)
				c.put(c.producer(), 0, all[:10])
				stale.kill()
				c.put(c.producer(), 0, all[10:100])
				time.Sleep(settled)

				first.kill()
				stale.bucket.SetFaults(objecttest.Faults{Outage: true})
				startAll(t, stale)
				time.Sleep(patience)
				testutil.Equal(t, c.leaderOf(0), stale)
				testutil.Equal(t, c.lookUp(0, -1), "NOT_LEADER_FOR_PARTITION")

				stale.bucket.SetFaults(objecttest.Faults{})
				c.put(c.producer(), 0, all[100:])
				c.wantValues(c.values(0, 0), all)
				testutil.Equal(t, c.lookUp(0, -4) == "100", name == "tiered")

				startAll(t, first)
				time.Sleep(patience)
				stale.kill()
				c.wantValues(c.values(0, 0), all)
			})
		})
	}
}

func TestCompactedValuesLeaveTheBucket(t *testing.T) {
	withBucket(t, 1, []string{"log.cleaner.backoff.ms=1000"}, func(t *testing.T, c *tiered) {
		c.create(1, append([]string{"cleanup.policy=compact", "max.compaction.lag.ms=3000"}, tieredTopic...)...)
		producer := c.producer()
		for _, value := range []string{"<old>", "<new>"} {
			record := &kgo.Record{Key: []byte("k"), Value: []byte(value)}
			testutil.Must(t, producer.ProduceSync(t.Context(), record).FirstErr())
			time.Sleep(2 * time.Second)
			testutil.Equal(t, c.inBucket(value), true)
		}
		time.Sleep(patience)
		testutil.Equal(t, fmt.Sprint(c.inBucket("<old>"), c.inBucket("<new>")), "false true")
		testutil.Equal(t, c.localBytes(0) > 0, true)
	})
}

func TestTheTimeThatARestoreNamesStandsStillWhileAnythingIsMissing(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.create(3, tieredTopic...)
		behind := func() time.Duration { return time.Since(c.live().Parts().Tier.Status().RestoresTo) }
		time.Sleep(settled)
		testutil.Equal(t, behind() < 3*time.Second, true)

		c.leaderOf(1).bucket.SetFaults(objecttest.Faults{Outage: true})
		c.put(c.producer(), 1, []string{"<missing>"})
		time.Sleep(patience)
		testutil.Equal(t, behind() >= patience, true)

		c.leaderOf(1).kill()
		time.Sleep(patience)
		testutil.Equal(t, c.inBucket("<missing>") && behind() < 3*time.Second, true)
	})
}

func TestAWrongBucketStopsTheStart(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		c.put(c.producer(), 0, []string{"a"})
		time.Sleep(settled)
		s := c.live()
		s.kill()
		wantRefusal := func(want string) {
			t.Helper()
			s.launch(t.Context())
			if err := <-s.started; !strings.Contains(fmt.Sprint(err), want) {
				t.Fatalf("got %v, want %q", err, want)
			}
		}
		own, options := s.bucket, s.options
		s.options = simulate(t, s.network, 0).options
		wantRefusal("this node has no remote.storage.url")

		s.options, s.bucket = options, objecttest.New(2)
		wantRefusal("has none of this cluster's objects")

		s.bucket, s.files = own, disktest.New()
		wantRefusal("belongs to cluster")
	})
}
