package config

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	opSet      = kmsg.IncrementalAlterConfigOpSet
	opDelete   = kmsg.IncrementalAlterConfigOpDelete
	opAppend   = kmsg.IncrementalAlterConfigOpAppend
	opSubtract = kmsg.IncrementalAlterConfigOpSubtract
)

func TestDynamicLayers(t *testing.T) {
	static := mustLoad(t, Sources{Flags: flags("log.retention.minutes=1", "max.connections=5")})
	b := static.Resolve(
		Overrides{
			"log.retention.ms": "2", "max.connections": "6", "producer.id.expiration.ms": "7", "log.sync": "false",
		},
		Overrides{"max.connections": "8", "log.retention.ms": "no longer valid"},
	)
	testutil.DeepEqual(t, b.MaxConnections, 8)
	testutil.DeepEqual(t, b.ProducerExpiry, 7*time.Millisecond)
	testutil.DeepEqual(t, b.Sync, true)
	testutil.DeepEqual(t, b.Topic(nil).RetentionMs, 2)
	testutil.DeepEqual(t, static.Resolve(nil, nil).Topic(nil).RetentionMs, 60_000)
}

func TestEveryTopicSettingReachesItsField(t *testing.T) {
	got := brokerWith(t).Topic(Overrides{
		"cleanup.policy": "compact", "retention.ms": "1", "retention.bytes": "2", "segment.bytes": "3000000",
		"segment.ms":        "4",
		"max.message.bytes": "6", "message.timestamp.type": "LogAppendTime",
		"message.timestamp.before.max.ms": "7", "message.timestamp.after.max.ms": "8", "delete.retention.ms": "9",
		"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "11", "min.cleanable.dirty.ratio": "0.25",
		"resize.auto": "both", "resize.auto.min.partitions": "2", "resize.auto.max.partitions": "3",
		"resize.auto.target.records.per.second": "4", "resize.auto.grow.after.ms": "5", "resize.auto.grow.rest.ms": "6",
		"resize.auto.shrink.after.ms": "7", "resize.auto.shrink.rest.ms": "8", "resize.delete.guard": "false",
		"min.insync.replicas": "12", "compression.type": "lz4", "compression.gzip.level": "1",
		"compression.lz4.level": "2", "compression.zstd.level": "-5",
		"growth.order": "off", "growth.nudge": "off", "growth.quiet.ms": "13",
		"growth.watch.ms": "16", "growth.hold.max.ms": "14",
		"growth.hold.grace.ms": "15", "growth.hold.new.groups": "true",
		"remote.storage.enable": "true", "local.retention.ms": "17", "local.retention.bytes": "18",
		"remote.log.copy.disable": "true", "remote.log.delete.on.disable": "true",
	})
	testutil.DeepEqual(t, got, Topic{
		RemoteEnable: true, LocalRetentionMs: 17, LocalRetentionBytes: 18,
		RemoteCopyDisable: true, RemoteDeleteOnDisable: true,
		Resize: Resize{
			Auto: AutoBoth, Min: 2, Max: 3, Target: 4, GrowAfter: 5e6, GrowRest: 6e6, ShrinkAfter: 7e6, ShrinkRest: 8e6,
		},
		Compression: Compression{Type: "lz4", GzipLevel: 1, LZ4Level: 2, ZstdLevel: -5},
		Compact:     true, RetentionMs: 1, RetentionBytes: 2, SegmentBytes: 3_000_000, SegmentMs: 4,
		MaxMessageBytes: 6, LogAppendTime: true, TimestampBeforeMaxMs: 7, TimestampAfterMaxMs: 8, DeleteRetentionMs: 9,
		MinCompactionLagMs: 10, MaxCompactionLagMs: 11, MinCleanableRatio: 0.25, MinInsyncReplicas: 12,
		Growth: Growth{Quiet: 13e6, Watch: 16e6, HoldMax: 14e6, HoldGrace: 15e6},
	})
}

func TestAlterTopic(t *testing.T) {
	b := brokerWith(t)
	var current Overrides
	for _, step := range []struct {
		change Change
		want   Overrides
	}{
		{Change{"cleanup.policy", opAppend, "compact"}, Overrides{"cleanup.policy": "delete,compact"}},
		{Change{"cleanup.policy", opAppend, "compact, delete"}, Overrides{"cleanup.policy": "delete,compact"}},
		{Change{"cleanup.policy", opSubtract, "other,delete"}, Overrides{"cleanup.policy": "compact"}},
		{Change{"cleanup.policy", opSubtract, "compact"}, Overrides{"cleanup.policy": ""}},
		{Change{"cleanup.policy", opAppend, "compact"}, Overrides{"cleanup.policy": "compact"}},
		{Change{"flush.ms", opSet, "5"}, Overrides{"cleanup.policy": "compact", "flush.ms": "5"}},
		{Change{"cleanup.policy", opDelete, ""}, Overrides{"flush.ms": "5"}},
		{Change{"no.such.name", opDelete, ""}, Overrides{"flush.ms": "5"}},
	} {
		next, err := b.AlterTopic(current, []Change{step.change})
		testutil.DeepEqual(t, err, nil)
		testutil.DeepEqual(t, next, step.want)
		current = next
	}
}

// Starting from Kafka's default instead would switch deletion on for a topic that never had it.
func TestAppendStartsFromTheInheritedList(t *testing.T) {
	next, err := brokerWith(t, "log.cleanup.policy=compact").AlterTopic(nil, []Change{
		{"cleanup.policy", opAppend, "compact"},
	})
	testutil.DeepEqual(t, err, nil)
	testutil.DeepEqual(t, next, Overrides{"cleanup.policy": "compact"})
}

func TestRefusedTopicChanges(t *testing.T) {
	b := brokerWith(t)
	padding := strings.Repeat(" ", maxValueBytes-1)
	for want, changes := range map[string][]Change{
		"did you mean retention.ms?":   {{"retension.ms", opSet, "1"}},
		"it is named retention.ms":     {{"log.retention.hours", opSet, "1"}},
		"at least 1048576":             {{"segment.bytes", opSet, "100"}},
		"any of compact":               {{"cleanup.policy", opSet, "delete,"}},
		"a number such as":             {{"min.cleanable.dirty.ratio", opSet, "NaN"}},
		"from 1 to 9, or -1":           {{"compression.gzip.level", opSet, "0"}},
		"PARTITION:NODE":               {{"leader.replication.throttled.replicas", opAppend, "0:1,x"}},
		"first start every node":       {{"remote.storage.enable", opSet, "true"}},
		"is not a list":                {{"retention.ms", opSubtract, "1"}},
		"(10) must not be above":       {{"min.compaction.lag.ms", opSet, "10"}, {"max.compaction.lag.ms", opSet, "5"}},
		"32768 bytes; the limit":       {{"flush.ms", opSet, padding + "10"}},
		"the settings would take 6555": {{"flush.ms", opSet, padding + "1"}, {"segment.ms", opSet, padding + "1"}},
	} {
		_, err := b.AlterTopic(nil, changes)
		wantError(t, err, want)
		testutil.DeepEqual(t, kafka.Code(err), kerr.InvalidConfig.Code)
	}
}

func TestAlterBroker(t *testing.T) {
	b := brokerWith(t, "log.cleaner.min.compaction.lag.ms=10")
	for _, alter := range []func(Overrides, []Change) (Overrides, error){b.AlterNode, b.AlterCluster} {
		current := Overrides{"num.io.threads": "9"}
		next, err := alter(current, []Change{
			{"log.cleanup.policy", opAppend, "compact"}, {"num.io.threads", opDelete, ""},
		})
		testutil.DeepEqual(t, err, nil)
		testutil.DeepEqual(t, next, Overrides{"log.cleanup.policy": "delete,compact"})
		testutil.DeepEqual(t, current, Overrides{"num.io.threads": "9"})

		for want, change := range map[string]Change{
			"log.sync cannot change":   {"log.sync", opSet, "false"},
			"but log.retention.ms can": {"log.retention.hours", opSet, "1"},
			"password cannot change":   {"listener.name.a.ssl.key.password", opSet, "secret"},
			"is a topic setting":       {"retention.ms", opSet, "1"},
			"at least 1, or -1":        {"log.retention.ms", opSet, "0"},
			"(10) must not be above":   {"log.cleaner.max.compaction.lag.ms", opSet, "5"},
			"operation 7":              {"max.connections", 7, "1"},
		} {
			_, err := alter(nil, []Change{change})
			wantError(t, err, want)
			testutil.DeepEqual(t, kafka.Code(err), kerr.InvalidRequest.Code)
		}
	}
}

func TestMinInsyncReplicasCannotDifferByNode(t *testing.T) {
	b, changes := brokerWith(t), []Change{{"min.insync.replicas", opSet, "2"}}
	_, err := b.AlterNode(nil, changes)
	testutil.DeepEqual(t, kafka.Code(err), kerr.InvalidConfig.Code)
	_, err = b.AlterCluster(nil, changes)
	testutil.DeepEqual(t, err, nil)
}

// Whatever is described as set takes effect, and what is described may be stored again and means the same.
func TestAcceptedTopicSettingsSurviveARoundTrip(t *testing.T) {
	b := brokerWith(t)
	rapid.Check(t, func(t *rapid.T) {
		row := rapid.SampledFrom(topicTable.sorted).Draw(t, "row")
		raw := rapid.OneOf(rapid.String(),
			rapid.StringMatching(` ?([-+]?\d{1,20}|0?\.\d{1,9}|TRUE|(compact ?,)?delete) ?`)).Draw(t, "raw")
		own := Overrides{row.name: raw}
		if b.CheckTopic(own) != nil {
			return
		}
		again := Overrides{}
		for _, entry := range b.DescribeTopic(own) {
			if entry.Source == kmsg.ConfigSourceDynamicTopicConfig {
				again[entry.Name] = *entry.Value
			}
		}
		if err := b.CheckTopic(again); err != nil || (len(again) == 0) != WithoutEffect(row.name, raw) ||
			b.Topic(again) != b.Topic(own) {
			t.Fatalf("%v is described as %v: %v", own, again, err)
		}
	})
}
