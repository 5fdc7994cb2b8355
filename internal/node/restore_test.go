package node_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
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

func (c *tiered) commitAt(group string, partition int32, offset int64) {
	c.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: c.name, Partition: partition, At: offset, LeaderEpoch: -1})
	testutil.Must(c.t, c.admin.CommitAllOffsets(c.t.Context(), group, offsets))
}

func (c *tiered) committedAt(group string, partition int32) int64 {
	return testutil.Get(c.admin.FetchOffsets(c.t.Context(), group))[c.name][partition].At
}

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
					c.commitAt("g", 1, 120)
				}
				c.name = "uncopied"
				c.create(1, "remote.log.copy.disable=true")
				c.put(c.producer(), 0, all[:10])
				c.commitAt("g", 0, 7)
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
