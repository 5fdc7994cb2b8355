package cli_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/doctor"
)

var keyFixes = []fixCase{
	{doctor.JoinMismatch, "a narrower table", 0, func(c *clinic) {
		orders, users := c.topic("orders", 6), c.topic("users", 3, compacted)
		c.write(orders, murmur2, 6, 0, 500, "order")
		c.write(users, murmur2, 3, 0, 500, "old")
		c.write(users, murmur2, 3, 100, 200, "new")
		c.write(users, murmur2, 3, 0, 50, tombstone)
		f := c.find("--join", orders+","+users)
		c.apply(f)
		now := successor(f.Fix.Commands, users, 6)
		testutil.Equal(c, now != users, c.onKafka)
		c.table(users, now, murmur2, 6)
		c.intact(orders, orders, murmur2, 6)
		c.cured("--join", orders+","+now)
	}},
	{doctor.JoinMismatch, "a narrower stream with another hash", 0, func(c *clinic) {
		orders, users := c.create("-"+c.prefix+"orders", 2, -1), c.topic("users", 6, compacted)
		group := "-" + c.prefix + "it's $HOME"
		c.write(users, murmur2, 6, 0, 200, "user")
		c.write(orders, partitioner.CRC32, 2, 0, 200, "read")
		c.commit(group, orders)
		c.write(orders, partitioner.CRC32, 2, 0, 200, "unread")
		c.apply(c.find("--join=" + orders + "," + users))
		c.intact(orders, orders+"-6", murmur2, 6)
		c.awaits(group, orders+"-6", 200)
		c.cured("--join=" + orders + "-6," + users)
	}},
	{doctor.JoinMismatch, "a table that was grown to fit", 0, func(c *clinic) {
		orders, users := c.topic("orders", 6), c.topic("users", 1, c.plain(compacted)...)
		c.write(orders, partitioner.FNV1a, 6, 0, 200, "order")
		c.write(users, partitioner.FNV1a, 1, 0, 200, "user")
		c.grow(users, 6)
		c.apply(c.find("--join", orders+","+users))
		c.intact(users, users+"-6", partitioner.FNV1a, 6)
	}},
	{doctor.SplitKeys, "written, deleted and left alone since a growth", 0, func(c *clinic) {
		users, cache := c.topic("users", 4, c.plain(compacted)...), c.prefix+"cache"
		c.write(users, partitioner.CRC32, 4, 0, 500, "old")
		c.commit(cache, users)
		c.grow(users, 6)
		c.write(users, partitioner.CRC32, 6, 0, 100, "new")
		c.write(users, partitioner.CRC32, 6, 100, 150, tombstone)
		c.apply(c.find("--sample"))
		c.intact(users, users+"-6", partitioner.CRC32, 6)
		testutil.Equal(c, len(c.unread(cache, users+"-6")), 150)
		c.cured("--sample --exclude-topic", users)
	}},
	{doctor.SplitKeys, "a few late writes of another client", 0, func(c *clinic) {
		users := c.topic("users", 4, compacted)
		c.write(users, murmur2, 4, 0, 3000, "old")
		c.write(users, partitioner.CRC32, 4, 0, 6, "second")
		c.write(users, murmur2, 4, 0, 3, "third")
		c.write(users, partitioner.CRC32, 4, 2998, 3000, "second")
		c.apply(c.find("--sample"))
		c.intact(users, users+"-4", murmur2, 4)
	}},
	{doctor.MixedHashes, "a table", 0, func(c *clinic) {
		users := c.topic("users", 6, compacted)
		c.write(users, murmur2, 6, 0, 600, "first")
		c.write(users, partitioner.CRC32, 6, 300, 700, "second")
		c.write(users, murmur2, 6, 500, 650, "third")
		c.write(users, partitioner.CRC32, 6, 640, 660, tombstone)
		c.apply(c.find("--sample"))
		c.intact(users, users+"-6", murmur2, 6)
	}},
	{doctor.StreamsTopics, "a classic group that has read everything", 0, func(c *clinic) {
		app, in, state := c.streamsApp("sums", compacted)
		c.commit(app, in)
		c.grow(in, 4)
		if !c.onKafka {
			c.partita("topic config", in, "--delete growth.order")
		}
		c.client.Close() // a resize waits for the producers to go
		c.connect(c.addr)
		f := c.find("--sample")
		c.apply(f)
		if c.onKafka {
			c.movedApp(app, in, state, 0)
		} else {
			c.table(state, state, murmur2, 4)
			c.cured()
		}
	}},
	{doctor.StreamsTopics, "a streams group with unread records", 0, func(c *clinic) {
		app, in, state := c.streamsApp("sums", compacted)
		c.declare(app, in, state)
		c.commit(app, in)
		c.write(in, murmur2, 2, 0, 100, "unread")
		c.cured()
		c.grow(in, 4)
		c.apply(c.find())
		c.intact(in, in+"-4", murmur2, 4)
		c.movedApp(app, in+"-4", state, 100)
	}},
	{doctor.StreamsTopics, "a versioned store", onPartita, func(c *clinic) {
		app, in, state := c.streamsApp("prices", compacted)
		c.partita("topic config", state, "--set min.compaction.lag.ms=86400000")
		c.commit(app, in)
		c.grow(in, 4)
		c.partita("topic config", in, "--delete growth.order")
		c.apply(c.find("--sample"))
		c.movedApp(app, in, state, 0)
	}},
	{doctor.StreamsTopics, "a window store", 0, func(c *clinic) {
		app, in, state := c.streamsApp("windows", compacted+",delete")
		c.commit(app, in)
		c.grow(in, 4)
		c.write(in, murmur2, 4, 0, 100, "unread")
		c.apply(c.find())
		c.intact(in, in+"-2", murmur2, 2)
		c.intact(state, state, murmur2, 2)
		c.awaits(app, in+"-2", 100)
	}},
	{doctor.PlanDrift, "joined topics, and one that is missing", 0, func(c *clinic) {
		orders, users, prices := c.topic("orders", 2), c.topic("users", 2, compacted), c.prefix+"prices"
		c.write(orders, murmur2, 2, 0, 200, "order")
		c.write(users, murmur2, 2, 0, 200, "user")
		c.plan(fmt.Sprintf("defaults: {throughput: 100/s, pinned_partitions: 4, replicas: 1}\ntopics:\n"+
			"  - {name: %s, join: j}\n  - {name: %s, join: j, cleanup: compact}\n", orders, users))
		c.apply(c.find("--plan plan.yaml"))
		c.intact(orders, orders+"-4", murmur2, 4)
		c.intact(users, users+"-4", murmur2, 4)
		c.plan("topics: [{name: " + prices + ", throughput: 100/s, replicas: 1, cleanup: compact}]")
		c.apply(c.find("--plan plan.yaml"))
		if !strings.Contains(c.partita("topic describe", prices), "compact") {
			c.Error("the table was created without compaction")
		}
	}},
	{doctor.UnusedPartitions, "too wide", 0, func(c *clinic) {
		wide, group := c.topic("wide", 24), c.prefix+"audit"
		c.write(wide, murmur2, 24, 0, 100, "read")
		c.commit(group, wide)
		c.write(wide, murmur2, 24, 0, 100, "unread")
		f := c.find()
		c.apply(f)
		c.awaits(group, successor(f.Fix.Commands, wide, 6), 100)
		c.inOrder(wide, successor(f.Fix.Commands, wide, 6))
	}},
	{doctor.CountMisfit, "a busy table", onPartita, func(c *clinic) {
		users := c.topic("users", 2, compacted)
		c.write(users, murmur2, 2, 0, 200, "user")
		c.apply(c.findAsIf(func(s *admin.Snapshot) {
			s.Gaps, s.Topic(users).Load = nil, &ext.TopicLoad{
				Partitions: 2, Target: new(1.0),
				Advice: &ext.Advice{To: 4, Obstacles: []ext.Obstacle{{Kind: ext.NotOptedIn}}},
			}
		}))
		c.table(users, users, murmur2, 4)
	}},
	{doctor.HotPartition, "one key", 0, hotKey},
	{doctor.SkewCause, "one key", 0, hotKey},
	{doctor.KeylessRecords, "some", 0, func(c *clinic) {
		events := c.topic("events", 2)
		c.send(&kgo.Record{Topic: events, Value: []byte("keyless")})
		c.advises(c.find("--sample"), "Give records a key")
		c.trim(events, 0, 1)
		c.write(events, murmur2, 2, 0, 50, "keyed")
		c.cured("--sample")
		c.intact(events, events, murmur2, 2)
	}},
}

// hotKey follows the advice to use a finer key.
func hotKey(c *clinic) {
	clicks := c.topic("clicks", 4)
	var records []*kgo.Record
	for range 41_000 {
		records = append(records, c.record(clicks, murmur2.Partition([]byte("bot"), 4), []byte("bot"), "click"))
	}
	c.send(records...)
	c.advises(c.find("--sample"), "finer key")
	c.intact(clicks, clicks, murmur2, 4)
	finer := c.topic("finer", 4)
	c.write(finer, murmur2, 4, 0, 2000, "click")
	c.cured("--sample --exclude-topic", clicks)
}

// inOrder checks each key's values as the command's own reader gets them, which also orders a resize.
func (c *clinic) inOrder(written, topic string) {
	c.Helper()
	got := map[string][]string{}
	for line := range strings.Lines(c.partita("consume", topic, "--until-end --show key")) {
		fields := strings.Fields(line)
		got[fields[0]] = append(got[fields[0]], fields[1])
	}
	testutil.DeepEqual(c, got, c.history[written])
}

func (c *clinic) plan(text string) {
	testutil.Must(c, os.WriteFile(filepath.Join(c.dir, "plan.yaml"), []byte(text), 0o600))
}

func (c *clinic) trim(topic string, partition int32, below int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, below, -1)
	replies, err := c.admin.DeleteRecords(c.Context(), offsets)
	testutil.Must(c, cmp.Or(err, replies.Error()))
}

// streamsApp makes the topics of an application with two tasks and one store.
func (c *clinic) streamsApp(store, policy string) (app, input, changelog string) {
	input, changelog = c.topic("in", 2, c.plain()...), c.topic("app-"+store+"-changelog", 2, policy)
	c.write(input, murmur2, 2, 0, 200, "read")
	c.write(changelog, murmur2, 2, 0, 200, "state")
	return c.prefix + "app", input, changelog
}

// movedApp checks that the application's new id has its state on four partitions, and its position.
func (c *clinic) movedApp(app, input, changelog string, unread int) {
	c.Helper()
	c.intact(changelog, strings.Replace(changelog, app, app+"-4", 1), murmur2, 4)
	c.awaits(app+"-4", input, unread)
}

// declare gives a streams group its topology, by a member that joins and leaves.
func (c *clinic) declare(app, input, changelog string) {
	none := []kmsg.TaskIDs{}
	join := &kmsg.StreamsGroupHeartbeatRequest{
		Group: app, MemberID: "thread", ProcessID: new("process"), RebalanceTimeoutMillis: 60_000,
		ActiveTasks: none, StandbyTasks: none, WarmupTasks: none,
		Topology: &kmsg.StreamsGroupHeartbeatRequestTopology{
			Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
				{
					SubtopologyID: "0", SourceTopics: []string{input},
					StateChangelogTopics: []kmsg.TopicInfo{{Topic: changelog}},
				},
			},
		},
	}
	leave := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	leave.Group, leave.MemberID, leave.MemberEpoch = app, "thread", -1
	for _, request := range []*kmsg.StreamsGroupHeartbeatRequest{join, leave} {
		testutil.Eventually(c, func() error {
			coordinator := c.admin.FindGroupCoordinators(c.Context(), app)[app]
			reply, err := request.RequestWith(c.Context(), c.client.Broker(int(coordinator.NodeID)))
			if err != nil {
				return errors.Join(coordinator.Err, err)
			}
			return kerr.ErrorForCode(reply.ErrorCode)
		})
	}
}
