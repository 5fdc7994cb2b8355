package cli_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/doctor"
)

var groupFixes = []fixCase{
	{doctor.IdleMembers, "beside a backlog", 0, func(c *clinic) {
		orders, group := c.backlog("orders", 2)
		members := c.join(group, 4, kgo.RangeBalancer(), orders)
		f := c.find("--sample")
		leave(members)
		c.apply(f)
		c.awaits(group, successor(f.Fix.Commands, orders, 4), 100)
		c.inOrder(orders, successor(f.Fix.Commands, orders, 4))
	}},
	{doctor.TooFewPartitions, "losing ground", 0, func(c *clinic) {
		orders, group := c.backlog("orders", 1)
		members := c.join(group, 2, kgo.RangeBalancer(), orders)
		stop := c.loseGround(orders, members, 1)
		f := c.find("--watch 1s")
		stop()
		leave(members)
		unread := c.unread(group, orders)
		c.apply(f)
		testutil.DeepEqual(c, c.unread(group, successor(f.Fix.Commands, orders, 2)), unread)
		c.inOrder(orders, successor(f.Fix.Commands, orders, 2))
	}},
	{doctor.GroupLag, "a commit that stands", 0, func(c *clinic) {
		orders, group := c.backlog("orders", 1)
		c.join(group, 1, kgo.RangeBalancer(), orders)
		f := c.findAsIf(func(s *admin.Snapshot) {
			earlier := *s
			earlier.Taken = s.Taken.Add(-admin.Behind)
			s.Earlier = []*admin.Snapshot{&earlier}
		})
		unread := c.unread(group, orders)
		if output := c.apply(f); !strings.Contains(output, orders) {
			c.Errorf("the command does not show the topic:\n%s", output)
		}
		testutil.DeepEqual(c, c.unread(group, orders), unread)
	}},
	{doctor.RangeAssignor, "two topics", 0, func(c *clinic) {
		orders, group := c.backlog("orders", 1)
		refunds, _ := c.backlog("refunds", 1)
		members := c.join(group, 2, kgo.RangeBalancer(), orders, refunds)
		c.advises(c.find(), "sticky")
		leave(members)
		c.join(group, 2, kgo.CooperativeStickyBalancer(), orders, refunds)
		c.cured()
		c.awaits(group, orders, 100)
		c.awaits(group, refunds, 100)
	}},
	{doctor.AwkwardCount, "three partitions for two members", 0, func(c *clinic) {
		orders, group := c.backlog("orders", 3)
		c.join(group, 2, kgo.RangeBalancer(), orders)
		c.advises(c.find(), "Run 3 members")
		c.join(group, 3, kgo.RangeBalancer(), orders)
		c.cured()
		c.awaits(group, orders, 100)
	}},
	{doctor.UnownedPartitions, "without a commit", 0, func(c *clinic) {
		orders, group := c.topic("orders", 3), c.prefix+"billing"
		c.partita("group reset", group, "--to-latest --topic", orders+":0-1")
		c.write(orders, murmur2, 3, 0, 100, "unread")
		members := c.join(group, 1, shortSighted{kgo.RangeBalancer()}, orders)
		f := c.find()
		leave(members)
		c.apply(f)
		c.awaits(group, orders, 100)
	}},
	{doctor.RetentionLoss, "about to expire", 0, func(c *clinic) {
		orders, group := c.backlog("orders", 2, "retention.ms=4200000")
		c.apply(c.find())
		c.cured()
		c.awaits(group, orders, 100)
	}},
	{doctor.RetentionLoss, "expired in part", 0, func(c *clinic) {
		orders, group := c.backlog("orders", 1)
		c.trim(orders, 0, 130)
		c.apply(c.find())
		c.awaits(group, orders, 70)
	}},
	{doctor.HangingTransaction, "one that is alive, with old timestamps", kafkaTools, func(c *clinic) {
		ledger := c.topic("ledger", 1)
		writer := c.newClient(kgo.TransactionalID(c.prefix+"books"), kgo.TransactionTimeout(10*time.Minute))
		testutil.Must(c, writer.BeginTransaction())
		testutil.Must(c, writer.ProduceSync(c.Context(), c.record(ledger, 0, []byte("k"), "paid")).FirstErr())
		c.apply(c.find("--sample"))
		testutil.Must(c, writer.EndTransaction(c.Context(), kgo.TryCommit))
		c.cured("--sample")
		c.intact(ledger, ledger, murmur2, 1)
	}},
	{doctor.StuckResize, "for a group", onPartita, func(c *clinic) {
		orders, group := c.backlog("orders", 2)
		c.partita("topic resize", orders, "--to 1 --discard --no-wait")
		c.apply(c.find())
		c.awaits(group, orders, 100)
	}},
	{doctor.OrderBreach, "read again", onPartita, func(c *clinic) {
		orders, _ := c.backlog("orders", 2)
		c.partita("topic resize", orders, "--to 4 --no-wait")
		c.apply(c.findAsIf(func(s *admin.Snapshot) {
			s.Topic(orders).Resizing.Growths[0].Breaches = 1
		}))
		c.inOrder(orders, orders)
	}},
}

// backlog makes a topic of which a group has read the first record of each of 100 keys, and not the second.
func (c *clinic) backlog(name string, partitions int, settings ...string) (topic, group string) {
	c.Helper()
	topic, group = c.topic(name, partitions, settings...), c.prefix+"billing"
	c.write(topic, murmur2, partitions, 0, 100, "read")
	c.commit(group, topic)
	c.write(topic, murmur2, partitions, 0, 100, "unread")
	return topic, group
}

// join brings a group up to so many members, which commit nothing.
func (c *clinic) join(group string, size int, balancer kgo.GroupBalancer, topics ...string) (added []*kgo.Client) {
	c.Helper()
	described, _ := c.admin.DescribeGroups(c.Context(), group) // without an answer it waits for too few, and fails
	for range size - len(described[group].Members) {
		added = append(added, c.newClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...),
			kgo.Balancers(balancer), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(100*time.Millisecond)))
	}
	testutil.Eventually(c, func() error {
		described, err := c.admin.DescribeGroups(c.Context(), group)
		if g := described[group]; g.State != "Stable" || len(g.Members) != size {
			return cmp.Or(err, fmt.Errorf("the group is %+v", g))
		}
		return nil
	})
	return added
}

func leave(members []*kgo.Client) {
	for _, member := range members {
		member.Close()
	}
}

// loseGround writes to a backlog of one partition faster than the members commit, until it is stopped.
func (c *clinic) loseGround(topic string, members []*kgo.Client, step int64) (stop func()) {
	ctx, cancel := context.WithCancel(c.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for commit := int64(100); ctx.Err() == nil; commit += step {
			var records []*kgo.Record
			for i := range 20 {
				records = append(records, c.record(topic, 0, fmt.Append(nil, "user-", i), fmt.Sprint(commit)))
			}
			if err := c.client.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr(); err != nil {
				c.Error(err)
			}
			members[0].CommitOffsetsSync(context.WithoutCancel(ctx),
				map[string]map[int32]kgo.EpochOffset{topic: {0: {Epoch: -1, Offset: commit}}}, nil)
			time.Sleep(50 * time.Millisecond) // the traffic's pace
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	c.Cleanup(stop)
	return stop
}

// shortSighted is an assignor that has not noticed each topic's last partition.
type shortSighted struct{ kgo.GroupBalancer }

func (s shortSighted) MemberBalancer(
	members []kmsg.JoinGroupResponseMember,
) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	balancer, err := kgo.NewConsumerBalancer(s, members)
	return balancer, balancer.MemberTopics(), err
}

func (shortSighted) Balance(balancer *kgo.ConsumerBalancer, counts map[string]int32) kgo.IntoSyncAssignment {
	plan := balancer.NewPlan()
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		for partition := range counts[topic] - 1 {
			plan.AddPartition(&balancer.Members()[0], topic, partition)
		}
	}
	return plan
}
