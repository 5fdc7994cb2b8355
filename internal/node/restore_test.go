package node_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

// lose ends all nodes, and puts in their place others with empty directories and --restore, which it does not start.
func (c *tiered) lose(ids ...int) {
	c.setFaults(objecttest.Faults{Outage: true})
	network := c.nodes[0].network
	for _, s := range c.nodes {
		s.kill()
	}
	var peers []string
	for _, id := range ids {
		peers = append(peers, fmt.Sprintf("%d@n%[1]d:9093", id))
	}
	settings := slices.Clone(tierSettings)
	if len(ids) > 1 {
		settings = append(settings, "cluster.peers="+strings.Join(peers, ","))
	}
	c.nodes = nil
	for _, id := range ids {
		s := simulate(c.t, network, id, settings...)
		s.bucket, s.options.Restore = c.bucket.Client(), true
		c.nodes = append(c.nodes, s)
	}
}

func (c *tiered) startRestored() {
	c.t.Helper()
	startAll(c.t, c.nodes...)
	time.Sleep(settled)
	c.admin = kadm.NewClient(c.client("admin"))
}

func (c *tiered) restore(ids ...int) {
	c.t.Helper()
	c.lose(ids...)
	c.startRestored()
}

func (c *tiered) commitAt(partition int32, offset int64) {
	c.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: c.name, Partition: partition, At: offset, LeaderEpoch: -1})
	testutil.Must(c.t, c.admin.CommitAllOffsets(c.t.Context(), "g", offsets))
}

func (c *tiered) committedAt(group string, partition int32) int64 {
	return testutil.Get(c.admin.FetchOffsets(c.t.Context(), group))[c.name][partition].At
}

func (c *tiered) queue() *queue { return &queue{&gating{forwarding: forwarding{&c.grower}}} }

func (s *simulated) wantRefusedStart(want string) {
	s.t.Helper()
	s.launch(s.t.Context())
	if err := <-s.started; !strings.Contains(fmt.Sprint(err), want) {
		s.t.Fatalf("got %v, want %q", err, want)
	}
}

func TestRestoreOnOtherNodes(t *testing.T) {
	for name, c := range map[string]struct {
		before   int
		after    []int
		replicas int
	}{
		"alone": {1, []int{0}, 1}, "alike": {3, []int{0, 1, 2}, 3}, "fewer": {3, []int{2}, 1},
		"others": {3, []int{1, 5}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			after, replicas := c.after, c.replicas
			withBucket(t, c.before, nil, func(t *testing.T, c *tiered) {
				all := numbered("a", 0, 301)
				topics := map[string][]string{
					"tiered": tieredTopic, "plain": nil, "compacted": {"cleanup.policy=compact"},
				}
				for name, settings := range topics {
					c.name = name
					c.create(2, settings...)
					c.put(c.producer(), 1, all[:300])
					c.commitAt(1, 120)
				}
				c.name = "uncopied"
				c.create(1, "remote.log.copy.disable=true")
				c.put(c.producer(), 0, all[:10])
				c.commitAt(0, 7)
				written := time.Now()
				time.Sleep(settled)

				c.restore(after...)
				for _, s := range c.nodes {
					testutil.Equal(t, s.Restored().To.After(written), true)
					wantList(t, s.Restored().Uncopied, "uncopied")
				}
				testutil.Equal(t, c.committedAt("g", 0), 0)
				for c.name = range topics {
					c.put(c.producer(), 1, all[300:])
					c.wantValues(c.values(1, 0), all)
					testutil.Equal(t, c.committedAt("g", 1), 120)
					testutil.Equal(t, len(c.live().Parts().Quorum.Image().Topic(c.name).Partitions.At(1).ISR), replicas)
				}

				c.restore(0) // from the restored cluster's own roots, once it has collected the old one's
				for c.name = range topics {
					c.wantValues(c.values(1, 0), all)
				}
			})
		})
	}
}

func TestRestoreAbortsWhatWasOpen(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		transact := func(txn *kgo.Client, name string, commit bool) {
			testutil.Must(t, txn.BeginTransaction())
			c.put(txn, 0, numbered(name, 0, 20))
			if commit {
				testutil.Must(t, txn.EndTransaction(t.Context(), kgo.TryCommit))
			}
		}
		old := c.producer(kgo.TransactionalID("t"), kgo.TransactionTimeout(10*time.Minute))
		transact(old, "kept", true)
		transact(old, "open", false)
		time.Sleep(settled)

		c.restore(0)
		testutil.Equal(t, old.EndTransaction(t.Context(), kgo.TryCommit) != nil, true)
		transact(c.producer(kgo.TransactionalID("t")), "after", true)
		c.wantValues(c.values(0, 0, kgo.FetchIsolationLevel(kgo.ReadCommitted())),
			slices.Concat(numbered("kept", 0, 20), numbered("after", 0, 20)))
	})
}

func TestRestoreRefusals(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		c.put(c.producer(), 0, []string{"a"})
		time.Sleep(settled)
		old := c.nodes[0]
		c.lose(0)
		old.bucket.SetFaults(objecttest.Faults{})
		old.options.Restore = true
		old.wantRefusedStart("needs an empty data directory")

		s := c.nodes[0]
		s.bucket = objecttest.New(2)
		s.wantRefusedStart("has no backup of a cluster")
		testutil.Equal(t, len(s.bucket.Keys()), 0)
		s.bucket = c.bucket.Client()
		s.bucket.SetFaults(objecttest.Faults{Outage: true})
		s.wantRefusedStart("cannot restore from")
		s.bucket.SetFaults(objecttest.Faults{})
		s.options.Restore = false
		s.wantRefusedStart("belongs to cluster")

		roots := testutil.Get(archive.Roots(t.Context(), c.bucket))
		newest := roots[len(roots)-1].Key()
		c.bucket.Damage(newest, -1)
		s.options.Restore = true
		c.startRestored()
		wantList(t, s.Restored().Damaged, newest)
		c.put(c.producer(), 0, []string{"b"})

		s.kill()
		s.bucket.SetFaults(objecttest.Faults{Outage: true})
		c.startRestored() // with the flag left on
		s.bucket.SetFaults(objecttest.Faults{})
		wantList(t, c.values(0, 0), "a", "b")
		s.kill()
		old.options.Restore = false
		old.wantRefusedStart("has been restored into another cluster")
	})
}

func TestANodeIsReplacedWithRestoreLeftOn(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		c.put(c.producer(), 0, []string{"a"})
		time.Sleep(settled)
		c.lose(0, 1, 2)
		firstTry, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		for _, s := range c.nodes { // a first try without the flag
			s.options.Restore = false
			s.launch(firstTry)
		}
		for _, s := range c.nodes {
			testutil.Equal(t, <-s.started != nil, true)
			s.options.Restore = true
		}
		c.startRestored()
		c.put(c.producer(), 0, []string{"b"})

		first := c.nodes[0]
		first.kill()
		first.files = disktest.New()
		startAll(t, first)
		time.Sleep(patience)
		testutil.Equal(t, len(c.meta().Partitions.At(0).ISR), 3)
		testutil.Equal(t, testutil.Get(archive.FindOwner(t.Context(), c.bucket)).Incarnation, 2)
		wantList(t, c.values(0, 0), "a", "b")
	})
}

func TestRestoreBringsBackTheMetadata(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, "retention.ms=123456789")
		ctx := t.Context()
		user := kadm.UpsertSCRAM{User: "ann", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "a long secret"}
		testutil.Must(t, testutil.Get(c.admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{user})).Error())
		testutil.Get(c.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("ann")}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e6}},
		}}))
		c.queue().set("g", "consumer.session.timeout.ms=50000")
		time.Sleep(settled)
		before := c.live().Parts().Quorum.Image()

		c.restore(0)
		after := c.live().Parts().Quorum.Image()
		testutil.Equal(t, after.Topic(c.name).Settings["retention.ms"], "123456789")
		testutil.Equal(t, after.GroupSettings("g")["consumer.session.timeout.ms"], "50000")
		testutil.Equal(t, after.Users().Len()+after.Quotas().Len(), 2)
		testutil.Equal(t, after.Index() > before.Index()+1<<32, true)
		testutil.Equal(t, after.NextProducerID() >= before.NextProducerID()+1<<30, true)
		testutil.Equal(t, c.meta().Partitions.At(0).LeaderEpoch > 1<<20, true)
	})
}

// The marker cannot be written while a replica is down, and the bucket goes on without it.
func TestRestoreCommitsWhatWasAcknowledged(t *testing.T) {
	old := kversion.V3_7_0()
	for name, options := range map[string][]kgo.Opt{"version 1": {kgo.MaxVersions(old)}, "version 2": nil} {
		for end, want := range map[kgo.TransactionEndTry]int{kgo.TryCommit: 20, kgo.TryAbort: 10} {
			t.Run(fmt.Sprint(name, " ", end), func(t *testing.T) {
				withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
					c.topic = c.nodes[0].createOn(c.name, 0, 1)
					txn, all := c.producer(append(options, kgo.TransactionalID("t"))...), numbered("a", 0, 20)
					testutil.Must(t, txn.BeginTransaction())
					c.put(txn, 0, all[:10])
					testutil.Must(t, txn.EndTransaction(t.Context(), kgo.TryCommit))
					testutil.Must(t, txn.BeginTransaction())
					c.put(txn, 0, all[10:])
					c.nodes[1].kill()
					time.Sleep(2 * settled)
					testutil.Must(t, txn.EndTransaction(t.Context(), end))
					ended := time.Now()
					time.Sleep(settled)
					testutil.Equal(t, c.lookUp(0, -1), "21")

					c.restore(0)
					testutil.Equal(t, c.live().Restored().To.After(ended), true)
					c.wantValues(c.values(0, 0, kgo.FetchIsolationLevel(kgo.ReadCommitted())), all[:want])
				})
			})
		}
	}
}

// One node stops uploading. The others go on to upload commits, and a split whose barrier is in records that it has.
func TestRestoreTakesPositionsBackToTheLogsEnd(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		c.commitAt(0, 0)
		groups := c.live().Parts().Quorum.Image().Topic(kafka.OffsetsTopic).Partitions.At(0).Leader
		behind := c.nodes[int(groups+1)%3]
		if behind == c.controller() {
			behind = c.nodes[int(groups+2)%3]
		}
		c.topic = behind.createOn("cut", int32(slices.Index(c.nodes, behind)))
		producer, all := c.producer(), numbered("a", 0, 30)
		c.put(producer, 0, all[:10])
		time.Sleep(settled)
		behind.bucket.SetFaults(objecttest.Faults{Outage: true})
		c.put(producer, 0, numbered("lost", 0, 50))
		producer.Close()
		c.commitAt(0, 40)
		shares := c.queue()
		shares.resetTo(40)
		c.grow(2)
		time.Sleep(patience)
		testutil.Equal(t, c.meta().LastStep().Barrier(0).Pass, 60)

		c.restore(0)
		testutil.Equal(t, c.meta().LastStep().Barrier(0).Pass, 10)
		testutil.Equal(t, c.committedAt("g", 0), 10)
		c.put(c.producer(), 0, all[10:])
		c.wantValues(c.values(0, 0), all)
		testutil.Equal(t, shares.lag(), 20)
	})
}

// The source has been cleaned, and the node that leads its target has not uploaded the moved keys.
func TestRestoreLosesNoKeyThatAResizeHasMoved(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		target := c.nodes[1]
		if target == c.controller() { // which writes the roots
			target.kill()
			time.Sleep(settled)
			startAll(t, target)
		}
		c.create(1, "cleanup.policy=compact", "growth.watch.ms=5000")
		keys := table{&c.grower}
		state := keys.fill(keys.writer("writer"), 50)
		time.Sleep(settled)
		keys.carryTo(2)
		keys.until("split", func(t *metadata.Topic) bool { return t.Count() == 2 })
		testutil.Equal(t, c.leaderOf(1) == target && c.leaderOf(0) != target, true)
		target.bucket.SetFaults(objecttest.Faults{Outage: true})
		keys.untilOver(2)
		time.Sleep(patience)

		c.restore(0)
		keys.untilOver(2)
		keys.wantTable(state)
	})
}

func TestRestoreSurvivesACrashAnywhere(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		txn, all := c.producer(kgo.TransactionalID("t")), numbered("a", 0, 20)
		testutil.Must(t, txn.BeginTransaction())
		c.put(txn, 0, all[:10])
		c.put(c.producer(), 0, all[10:])
		time.Sleep(settled)
		c.lose(0)
		s, saved := c.nodes[0], c.bucket
		s.options.Logger = slog.New(slog.DiscardHandler)
		steps, stride := 1, 1
		if testing.Short() {
			stride = 7
		}
		for stopped := true; stopped; steps += stride {
			s.bucket, s.files = objecttest.New(2), disktest.New()
			for _, key := range saved.Keys() {
				data, _ := saved.Bytes(key)
				testutil.Must(t, objecttest.Put(t.Context(), s.bucket, key, data))
			}
			s.files.StopAfter(steps)
			s.launch(t.Context())
			if <-s.started == nil {
				time.Sleep(100 * time.Millisecond)
			}
			stopped = s.files.Stopped()
			s.files = s.files.Crash(rand.New(rand.NewPCG(1, uint64(steps))))
			if s.Node != nil {
				_ = s.Kill() // it reports the disk that has just gone
			}
			startAll(t, s)
			testutil.Equal(t, c.lookUp(0, -1), "21")
			testutil.Equal(t, c.read(0) > 0, true)
			if !stopped {
				c.wantValues(c.values(0, 0, kgo.FetchIsolationLevel(kgo.ReadCommitted())), all[10:])
			}
			s.kill()
		}
		if steps < 20 {
			t.Errorf("a restore took only %d steps", steps)
		}
	})
}

func TestADamagedPackKeepsOnlyItsTopicFromBeingRestored(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		for _, c.name = range []string{"sound", "damaged"} {
			c.create(1)
			c.put(c.producer(), 0, []string{"<" + c.name + ">"})
			time.Sleep(settled)
		}
		c.lose(0)
		pack := c.bucket.Search([]byte("<damaged>"))[0]
		saved, _ := c.bucket.Bytes(pack)
		c.bucket.Lose(pack)
		c.startRestored()
		testutil.Equal(t, c.lookUp(0, -1), "NOT_LEADER_FOR_PARTITION")
		c.name = "sound"
		wantList(t, c.values(0, 0), "<sound>")

		testutil.Must(t, objecttest.Put(t.Context(), c.bucket, pack, saved))
		c.name = "damaged"
		wantList(t, c.values(0, 0), "<damaged>")
	})
}

// unconditional is a server that ignores If-None-Match.
type unconditional struct{ *objecttest.Store }

func (u unconditional) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	return objecttest.Put(ctx, u.Store, key, data)
}

func TestRestoreNeedsConditionalWrites(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		time.Sleep(settled)
		c.lose(0)
		s := c.nodes[0]
		s.options.Machine = node.Machine{FS: s.files, Listen: s.network.Listen, Bucket: unconditional{s.bucket}}
		_, err := node.Start(t.Context(), s.options)
		testutil.Equal(t, strings.Contains(fmt.Sprint(err), "ignores If-None-Match"), true)
		testutil.Equal(t, testutil.Get(archive.FindOwner(t.Context(), c.bucket)).Incarnation, 1)
	})
}

func TestOfTwoRestoresAtOnceOneWins(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		time.Sleep(settled)
		c.lose(0)
		rival := simulate(t, c.nodes[0].network, 1, tierSettings...)
		rival.bucket, rival.options.Restore = c.bucket.Client(), true
		c.nodes = append(c.nodes, rival)
		c.setFaults(objecttest.Faults{Latency: 100 * time.Millisecond})
		for _, s := range c.nodes {
			s.launch(t.Context())
		}
		first, second := <-c.nodes[0].started, <-rival.started
		if first == nil == (second == nil) || !strings.Contains(fmt.Sprint(first, second), "another") {
			t.Errorf("got %v and %v", first, second)
		}
	})
}

func (c *tiered) restoreTopic(name, as string) string {
	c.t.Helper()
	listed := c.live().ask(ext.Request(ext.DeletedQuery{Topic: name})).(*ext.Message[ext.DeletedReply]).Body.Topics
	if len(listed) == 0 {
		return "not listed"
	}
	query := ext.RestoreQuery{Topic: name, ID: listed[0].ID, As: as}
	return verdict(c.live().ask(ext.Request(query)).(*ext.Message[ext.RestoreReply]).Body.ErrorCode)
}

func TestAConsumerGoesOnInATopicThatIsRestoredUnderItsName(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		c.put(c.producer(), 0, []string{"a"})
		consumer := c.client("consumer", kgo.ConsumeTopics(c.name))
		wantNext := func(want string) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			var records []*kgo.Record
			for len(records) == 0 && ctx.Err() == nil {
				records = consumer.PollFetches(ctx).Records()
			}
			testutil.Equal(t, len(records) == 1 && string(records[0].Value) == want, true)
		}
		wantNext("a")
		time.Sleep(settled)
		c.live().delete(c.topic)
		testutil.Equal(t, c.restoreTopic(c.name, ""), "ok")
		c.put(c.producer(), 0, []string{"b"})
		wantNext("b")
	})
}

func TestADeletedTopicIsRestored(t *testing.T) {
	for name, settings := range map[string][]string{"tiered": tieredTopic, "plain": nil} {
		t.Run(name, func(t *testing.T) {
			withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
				c.create(2, settings...)
				all, txn := numbered("a", 0, 101), c.producer(kgo.TransactionalID("t"))
				testutil.Must(t, txn.BeginTransaction())
				c.put(txn, 1, []string{"open"})
				c.put(c.producer(), 1, all[:100])
				c.commitAt(1, 500)
				time.Sleep(settled)
				c.live().delete(c.topic)
				rival := c.live().create(c.name, 1)
				testutil.Equal(t, c.restoreTopic(c.name, ""), "TOPIC_ALREADY_EXISTS")
				testutil.Equal(t, c.restoreTopic(c.name, kafka.OffsetsTopic), "INVALID_REQUEST")
				testutil.Equal(t, c.restoreTopic(c.name, "back"), "ok")
				testutil.Equal(t, c.restoreTopic(c.name, "again"), "not listed")
				testutil.Equal(t, len(testutil.Get(c.admin.FetchOffsets(t.Context(), "g"))), 0)

				c.name = "back"
				c.put(c.producer(), 1, all[100:])
				time.Sleep(patience) // in which its rows would have been dropped
				committed := kgo.FetchIsolationLevel(kgo.ReadCommitted())
				c.leaderOf(1).kill()
				c.wantValues(c.values(1, 0, committed), all)
				c.live().delete(rival)
				time.Sleep(patience)
				testutil.Equal(t, c.restoreTopic(rival.name, ""), "not listed")

				c.restore(0)
				c.wantValues(c.values(1, 0, committed), all)
			})
		})
	}
}
