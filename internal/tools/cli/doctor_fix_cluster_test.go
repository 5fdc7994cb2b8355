package cli_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/doctor"
)

var clusterFixes = []fixCase{
	{doctor.Offline, "a node is down", ownNodes, func(c *clinic) { nodeDown(c, 3) }},
	{doctor.UnderReplicated, "a node is down", ownNodes, func(c *clinic) { nodeDown(c, 1, 2, 3) }},
	{doctor.FewReplicas, "one", alone, func(c *clinic) {
		orders := c.placed("orders", 3, 1)
		c.move(c.find("--save-fixes fixes"))
		c.kept(orders, 3)
	}},
	{doctor.MinISR, "both of two", alone, func(c *clinic) {
		orders := c.placed("orders", 3, 1, 2)
		c.partita("topic config", orders, "--set min.insync.replicas=2")
		c.move(c.find("--save-fixes fixes"))
		c.kept(orders, 3)
		c.shows(orders, "min.insync.replicas", "2")
	}},
	{doctor.MinISR, "all of three", 0, func(c *clinic) { setting(c, "min.insync.replicas", "3", "2") }},
	{doctor.UncleanElection, "on", 0, func(c *clinic) {
		setting(c, "unclean.leader.election.enable", "true", "false")
	}},
	{doctor.SegmentCount, "rolled each second", 0, func(c *clinic) { setting(c, "segment.ms", "1000", "3600000") }},
	{doctor.RackSpread, "two replicas in one", alone | kafkaTools, func(c *clinic) {
		orders := c.placed("orders", 2, 1, 2)
		c.partita("topic config", orders, "--set min.insync.replicas=1") // or min-isr moves the partitions first
		c.move(c.findAsIf(func(s *admin.Snapshot) {
			s.Software = admin.Kafka // whose fix names each replica, and so needs no racks in the brokers
			s.Brokers[0].Rack, s.Brokers[1].Rack, s.Brokers[2].Rack = "a", "a", "b"
		}))
		testutil.Until(c, "the third broker has both partitions", func() bool {
			listed, _ := c.admin.ListTopics(c.Context(), orders)
			replicas := fmt.Sprint(listed[orders].Partitions[0].ISR, listed[orders].Partitions[1].ISR)
			return strings.Count(replicas, "3") == 2
		})
		c.kept(orders, 2)
	}},
	{doctor.BrokerImbalance, "all on one", alone, func(c *clinic) {
		orders := c.placed("orders", 54, 1)
		c.move(c.find("--profile dev --save-fixes fixes"), "--profile dev")
		c.kept(orders, 54)
	}},
	{doctor.BrokerImbalance, "equal counts and unequal bytes", alone, func(c *clinic) {
		topics := []string{c.placed("large", 3, 1), c.placed("small", 3, 2), c.placed("slight", 3, 3)}
		noise := make([]byte, 90_000) // which does not compress
		for key := range 200 {
			rand.Read(noise)
			c.write(topics[0], murmur2, 3, key, key+1, string(noise))
		}
		c.move(c.find("--profile dev --save-fixes fixes"), "--profile dev")
		for _, topic := range topics {
			c.kept(topic, 3)
		}
	}},
	{doctor.PreferredLeaders, "after a restart", ownNodes, func(c *clinic) {
		cluster := c.start(3, "auto.leader.rebalance.enable=false")
		orders := c.topic("orders", 36)
		c.write(orders, murmur2, 36, 0, 200, "before")
		cluster.Restart(2)
		cluster.AwaitSync()
		c.move(c.find())
		c.kept(orders, 36)
	}},
	{doctor.PreferredLeaders, "in an uneven cluster", alone | kafkaTools, func(c *clinic) {
		orders := c.placed("orders", 12, 1, 2)
		var moves kadm.AlterPartitionAssignmentsReq
		for partition := range int32(12) {
			moves.Assign(orders, partition, []int32{2, 1})
		}
		replies, err := c.admin.AlterPartitionAssignments(c.Context(), moves)
		testutil.Must(c, cmp.Or(err, replies.Error()))
		c.move(c.find())
		c.kept(orders, 12)
	}},
	{doctor.LeftoverThrottle, "on a topic and a broker", alone | kafkaTools, func(c *clinic) {
		orders := c.placed("orders", 2, 1, 2, 3)
		c.partita("topic config", orders, "--set 'leader.replication.throttled.replicas=*'")
		_, err := c.admin.AlterBrokerConfigs(c.Context(),
			[]kadm.AlterConfig{{Name: "leader.replication.throttled.rate", Value: new("1000")}}, 2)
		testutil.Must(c, err)
		var f doctor.Finding
		testutil.Until(c, "both are seen", func() bool {
			f = c.find()
			return len(f.Subject.Brokers) > 0 && len(f.Subject.Topics) > 0
		})
		c.apply(f)
		c.cured()
		c.kept(orders, 2)
	}},
	{doctor.ReplicaLimit, "the provider's", ownNodes, func(c *clinic) {
		addNode(c, func() doctor.Finding { return c.find("--max-replicas 3") })
		c.cured("--max-replicas 3")
	}},
	{doctor.DiskUsage, "nearly full", ownNodes, func(c *clinic) {
		addNode(c, func() doctor.Finding {
			return c.findAsIf(func(s *admin.Snapshot) { s.Brokers[0].Dirs[0].UsableBytes = 1 })
		})
	}},
	{doctor.DamagedRecords, "nothing is dropped unasked", onPartita, func(c *clinic) {
		orders := c.placed("orders", 1, 1, 2, 3)
		c.apply(c.findAsIf(func(s *admin.Snapshot) {
			s.Gaps = nil
			s.Damage = []ext.Damage{{Topic: orders, Node: 1, Unreadable: []ext.Offsets{{First: 1, Last: 9}}}}
		}))
		c.kept(orders, 1)
	}},
}

func nodeDown(c *clinic, replicas ...int32) {
	cluster := c.start(3)
	orders := c.placed("orders", 2, replicas...)
	cluster.Stop(3)
	c.advises(c.find(), "Start")
	cluster.Restart(3)
	cluster.AwaitSync()
	c.cured()
	c.kept(orders, 2)
}

func addNode(c *clinic, find func() doctor.Finding) {
	cluster := c.start(1)
	orders := c.placed("orders", 4, 1)
	c.advises(find(), "brokers and rebalance")
	cluster.AddNode()
	c.partita("cluster rebalance")
	c.kept(orders, 4)
}

func setting(c *clinic, name, bad, good string) {
	orders := c.create("-"+c.prefix+"orders", 2, 3, name+"="+bad)
	c.write(orders, murmur2, 2, 0, 200, "before")
	c.apply(c.find())
	c.cured()
	c.shows(orders, name, good)
	c.kept(orders, 2)
}

func (c *clinic) shows(topic, name, value string) {
	c.Helper()
	testutil.Until(c, name+" is "+value, func() bool {
		described, _ := c.admin.DescribeTopicConfigs(c.Context(), topic)
		for _, resource := range described {
			for _, setting := range resource.Configs {
				if setting.Key == name {
					return setting.MaybeValue() == value
				}
			}
		}
		return false
	})
}

// placed makes a topic with records, all of whose partitions are on the same brokers.
func (c *clinic) placed(name string, partitions int, replicas ...int32) string {
	c.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: c.prefix + name, NumPartitions: -1, ReplicationFactor: -1}
	for partition := range int32(partitions) {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: replicas})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	reply, err := request.RequestWith(c.Context(), c.client)
	testutil.Must(c, err)
	testutil.Must(c, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	c.awaitCount(topic.Topic, partitions)
	c.write(topic.Topic, murmur2, partitions, 0, 200, "before")
	return topic.Topic
}

// move applies a fix that moves replicas or leaders. Kafka's --verify is repeated, as the advice says.
func (c *clinic) move(f doctor.Finding, flags ...any) {
	c.Helper()
	output := c.apply(f)
	if last := f.Fix.Commands[len(f.Fix.Commands)-1]; strings.HasSuffix(last, "--verify") {
		for !strings.Contains(output, "Clearing") {
			output = c.shell(last)
		}
	}
	c.cured(flags...)
}

// kept checks that a topic takes writes, and still has those from before.
func (c *clinic) kept(topic string, partitions int) {
	c.Helper()
	c.write(topic, murmur2, partitions, 0, 200, "after")
	c.intact(topic, topic, murmur2, partitions)
}
