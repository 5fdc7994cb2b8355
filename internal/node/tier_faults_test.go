package node_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

var tierPartitions = flag.Int("tier-partitions", 500, "the larger count of partitions whose cost is compared")

// padded is numbered with values of about a size.
func padded(prefix string, count, size int) []string {
	values := numbered(prefix, 0, count)
	for i := range values {
		values[i] += strings.Repeat(".", size/2) // each is its key too
	}
	return values
}

// fetch is one read of a partition's leader, once its batches have been loaded. It returns where to read on.
func (c *tiered) fetch(partition kafka.Partition, offset kafka.Offset, maxBytes int) (kafka.Offset, error) {
	leader := testutil.Get(c.leaderOf(int32(partition)).Parts().Replicas.Partition(c.name, partition))
	for ; ; time.Sleep(10 * time.Millisecond) {
		slice, err := leader.Read(kafka.NoEpoch, log.Query{Offset: offset, MaxBytes: maxBytes, AtLeastOne: true})
		if !slice.Loading {
			return slice.Next, err
		}
	}
}

// wantStop requires that reading on from an offset ends in an error at another, or without one at the log's end.
func (c *tiered) wantStop(from, at kafka.Offset, want error) {
	c.t.Helper()
	for {
		next, err := c.fetch(0, from, 1<<20)
		if err == nil && next > from {
			from = next
			continue
		}
		if from != at || !errors.Is(err, want) {
			c.t.Fatalf("reading stops at %d with %v, want %d with %v", from, err, at, want)
		}
		return
	}
}

// holdAfterPut keeps a node's next PUT under a prefix from returning until release is called.
func holdAfterPut(s *simulated, prefix string) (release func()) {
	released := make(chan struct{})
	s.bucket.AfterPut(func(key string) {
		if strings.HasPrefix(key, prefix) {
			s.bucket.AfterPut(nil)
			<-released
		}
	})
	release = sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	return release
}

// onFollowersOfTheQuorum makes the topic on the two nodes that do not look after the bucket. The first leads it.
func (c *tiered) onFollowersOfTheQuorum() (first, second int32) {
	controller := int32(slices.Index(c.nodes, c.controller()))
	first, second = (controller+1)%3, (controller+2)%3
	c.topic = c.live().createOn(c.name, first, second)
	c.live().configure(c.topic, "remote.storage.enable", "true")
	c.live().configure(c.topic, "local.retention.ms", "1000")
	time.Sleep(settled)
	return first, second
}

func TestTheRoundOfADeposedLeaderIsNotCommitted(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		first, second := c.onFollowersOfTheQuorum()
		producer, all := c.producer(), numbered("a", 0, 20)
		release := holdAfterPut(c.nodes[first], archive.Tables)
		c.put(producer, 0, all[:10])
		time.Sleep(settled)

		var move kadm.AlterPartitionAssignmentsReq
		move.Assign(c.name, 0, []int32{second})
		testutil.Must(t, testutil.Get(c.admin.AlterPartitionAssignments(t.Context(), move)).Error())
		time.Sleep(settled)
		c.put(producer, 0, all[10:])
		time.Sleep(settled)
		release()
		time.Sleep(settled)
		testutil.Equal(t, c.lookUp(0, -4)+" "+c.lookUp(0, -5), "20 19")
		c.wantValues(c.values(0, 0), all)
	})
}

func TestThePacksOfASlowRoundAreNotCollected(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		first, _ := c.onFollowersOfTheQuorum()
		release := holdAfterPut(c.nodes[first], archive.Tables)
		c.put(c.producer(), 0, []string{"<slow>"})
		time.Sleep(20 * time.Second)
		testutil.Equal(t, c.inBucket("<slow>"), true)
		release()
		time.Sleep(settled)
		testutil.Equal(t, c.localBytes(0), 0)
		c.wantStop(0, 1, nil)
	})
}

func TestAnOutageDelaysNoErasureThatComesAfterIt(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.onFollowersOfTheQuorum()
		c.controller().bucket.SetFaults(objecttest.Faults{Outage: true})
		c.put(c.producer(), 0, []string{"<deleted>"})
		time.Sleep(15 * time.Second)
		c.setFaults(objecttest.Faults{})
		time.Sleep(settled)
		c.live().configure(c.topic, "retention.ms", "1000")
		time.Sleep(25 * time.Second)
		testutil.Equal(t, c.inBucket("<deleted>"), false)
	})
}

func TestAClusterDeletesNothingFromABucketThatItHasLost(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		c.put(c.producer(), 0, []string{"<kept>"})
		time.Sleep(settled)
		testutil.Must(t, archive.Owner{Incarnation: 2}.Claim(t.Context(), c.bucket))
		c.live().delete(c.topic)
		time.Sleep(patience)
		testutil.Equal(t, c.inBucket("<kept>"), true)
		testutil.Equal(t, c.live().Parts().Tier.Status().Disowned, true)
	})
}

func TestAKeyWhoseTombstoneWasNeverUploadedLeavesTheBucket(t *testing.T) {
	settings := []string{"log.cleaner.backoff.ms=1000", "log.erase.max.ms=86400000"}
	withBucket(t, 1, settings, func(t *testing.T, c *tiered) {
		c.create(1, "cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=2000")
		producer := c.producer()
		write := func(key string, value []byte) {
			testutil.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Key: []byte(key), Value: value}).FirstErr())
			time.Sleep(settled)
		}
		write("k", []byte("<old>"))
		c.setFaults(objecttest.Faults{Outage: true})
		write("k", nil)
		for range 3 {
			write("other", []byte("<new>"))
		}
		c.setFaults(objecttest.Faults{})
		time.Sleep(patience / 2)
		testutil.Equal(t, fmt.Sprint(c.inBucket("<old>"), c.inBucket("<new>")), "false true")
	})
}

func TestAnObjectThatIsStoredWrongIsPutAgain(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		var puts sync.Map
		c.live().bucket.AfterPut(func(key string) {
			switch _, again := puts.LoadOrStore(key, true); {
			case again:
			case strings.HasPrefix(key, archive.Packs):
				c.bucket.Damage(key, 70)
			case strings.HasPrefix(key, archive.Tables):
				c.bucket.Lose(key)
			}
		})
		c.put(c.producer(), 0, numbered("a", 0, 10))
		time.Sleep(settled)
		testutil.Equal(t, c.localBytes(0), 0)
		c.wantStop(0, 10, nil)
		for _, table := range c.live().Parts().Quorum.Image().Bucket().Tables {
			_, exists := c.bucket.Bytes(archive.Key(archive.Tables, table.ID))
			testutil.Equal(t, exists, true)
		}
	})
}

// Each of five packs has three batches of ten records.
func TestADamagedOrMissingPackCostsOnlyItsOwnRecords(t *testing.T) {
	withBucket(t, 1, nil, func(_ *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		all := numbered("a", 0, 150)
		for chunk := range slices.Chunk(all, 30) {
			c.setFaults(objecttest.Faults{Outage: true})
			for batch := range slices.Chunk(chunk, 10) {
				c.send(0, batch)
			}
			c.setFaults(objecttest.Faults{})
			time.Sleep(settled)
		}
		damaged := c.bucket.Search([]byte(all[45]))[0]
		data, _ := c.bucket.Bytes(damaged)
		c.bucket.Damage(damaged, bytes.Index(data, []byte(all[45])))
		c.bucket.Lose(c.bucket.Search([]byte(all[95]))[0])

		c.wantStop(0, 40, kerr.KafkaStorageError)
		c.wantStop(50, 90, kerr.KafkaStorageError)
		c.wantStop(120, 150, nil)
	})
}

func TestABitThatFlipsOnItsWayFailsOneLookup(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		c.put(c.producer(), 0, padded("a", 1, 10_000))
		time.Sleep(settled)
		c.setFaults(objecttest.Faults{FlippedGet: 1})
		testutil.Equal(t, c.lookUp(0, 0), "KAFKA_STORAGE_ERROR")
		c.setFaults(objecttest.Faults{})
		testutil.Equal(t, c.lookUp(0, 0), "0")
	})
}

func TestADamagedCopyOfATableIsFetchedAgain(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		all, s := numbered("a", 0, 100), c.live()
		c.put(c.producer(), 0, all)
		time.Sleep(settled)
		damage := func() {
			for _, name := range testutil.Get(s.files.List(archive.Folder)) {
				file := testutil.Get(s.files.Open(archive.Folder + "/" + name))
				testutil.Get(file.WriteAt([]byte("damage"), 10))
				testutil.Must(t, errors.Join(file.Sync(), file.Close()))
			}
		}
		damage()
		c.wantValues(c.values(0, 0), all)
		s.kill()
		damage()
		startAll(t, s)
		c.wantValues(c.values(0, 0), all)
	})
}

func TestADiskThatFillsInAnOutageEmptiesAfterIt(t *testing.T) {
	settings := []string{"log.journal.bytes=1048576", "log.reserve.bytes=2097152"}
	withBucket(t, 1, settings, func(t *testing.T, c *tiered) {
		c.create(1, "remote.storage.enable=true") // whose local retention is a week
		s, record := c.live(), strings.Repeat("b", 100<<10)
		testutil.Equal(t, s.write(c.topic, "first"), "ok 0")
		time.Sleep(settled)
		c.setFaults(objecttest.Faults{Outage: true})
		s.files.SetFree(5 << 20)
		end := kafka.Offset(1)
		for strings.HasPrefix(s.write(c.topic, record), "ok") {
			end++
		}
		time.Sleep(patience / 2)
		s.wantMetrics("disk_full 1")

		c.setFaults(objecttest.Faults{})
		time.Sleep(patience / 2)
		s.wantMetrics("disk_full 0")
		testutil.Equal(t, s.write(c.topic, record), fmt.Sprint("ok ", end))
		c.wantStop(0, end+1, nil)
	})
}

// A fetch that takes several loads at once must free all of them.
func TestASmallCacheHoldsUpNoConsumer(t *testing.T) {
	withBucket(t, 1, []string{"remote.storage.cache.bytes=1048576"}, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		c.put(c.producer(), 0, padded("a", 2000, 2000))
		time.Sleep(settled)
		testutil.Equal(t, c.localBytes(0), 0)
		began := time.Now()
		for next := kafka.Offset(0); next < 2000; time.Sleep(50 * time.Millisecond) {
			_ = testutil.Get(c.fetch(0, next, 1)) // which has the next load begun
			time.Sleep(50 * time.Millisecond)
			next = testutil.Get(c.fetch(0, next, 50<<20))
		}
		if took := time.Since(began); took > 3*time.Second {
			t.Errorf("4 MB took %v", took)
		}
	})
}

type bucketCost struct{ puts, objects, entries int64 }

// costOf writes the same bytes in each of three rounds: half of them to partition 0, and half evenly to all.
func costOf(t *testing.T, partitions int) (cost bucketCost) {
	settings := []string{
		"remote.storage.upload.interval.ms=10000", "remote.storage.garbage.delay.ms=3600000", "max.partitions=200000",
		fmt.Sprint("remote.storage.pack.bytes=", 256**tierPartitions),
	}
	t.Run(fmt.Sprint(partitions), func(t *testing.T) {
		inBucketCluster(t, 1, settings, func(t *testing.T, c *tiered) {
			c.create(int32(partitions), tieredTopic...)
			s, producer := c.live(), c.producer(kgo.ProducerBatchMaxBytes(16<<10))
			value := bytes.Repeat([]byte("v"), 1000)
			measure := func() bucketCost {
				time.Sleep(15 * time.Second)
				puts := s.bucket.Usage()[object.KindPut].Requests
				return bucketCost{puts, int64(len(c.bucket.Keys())), int64(s.Parts().Quorum.Image().Index())}
			}
			before := measure()
			for range 3 {
				c.setFaults(objecttest.Faults{Outage: true})
				var records []*kgo.Record
				for i := range *tierPartitions {
					records = append(records, &kgo.Record{Value: value},
						&kgo.Record{Partition: int32(i % partitions), Value: value})
				}
				testutil.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
				c.setFaults(objecttest.Faults{})
				time.Sleep(10 * time.Second)
			}
			after := measure()
			testutil.Equal(t, c.localBytes(0)+c.localBytes(kafka.Partition(partitions-1)), 0)
			cost = bucketCost{after.puts - before.puts, after.objects - before.objects, after.entries - before.entries}
			t.Logf("%+v", cost)
		})
	})
	return cost
}

func TestEqualBytesCostAboutTheSameOverAnyCountOfPartitions(t *testing.T) {
	t.Parallel()
	few, many := costOf(t, 10), costOf(t, *tierPartitions)
	if few.puts == 0 || 2*many.puts > 3*few.puts || 2*many.objects > 3*few.objects || 2*many.entries > 3*few.entries {
		t.Errorf("10 partitions cost %+v, and %d cost %+v", few, *tierPartitions, many)
	}
}
