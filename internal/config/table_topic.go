package config

import (
	"math"
	"slices"
	"time"
)

const (
	dayMs  = 86_400_000
	weekMs = 7 * dayMs

	maxJavaArray = math.MaxInt32 - 8
)

const minInsyncName = "min.insync.replicas"

// topicRows returns every topic setting, with the broker settings that give its default.
func topicRows() []*setting {
	return slices.Concat(
		logRows(), flushRows(), replicaRows(), cleanupRows(), growthRows(), resizeRows(), compressionRows(),
		remoteTopicRows(), inertTopicRows())
}

func logRows() []*setting {
	return []*setting{
		{
			name: "segment.bytes", twin: "log.segment.bytes", kind: integer, def: whole(1 << 30),
			rule:     atLeast(mebibyte),
			doc:      "The size at which a new segment starts. Compaction leaves the newest segment alone.",
			setTopic: func(t *Topic, v value) { t.SegmentBytes = v.int() },
		},
		{
			name: "segment.ms", kind: long, def: whole(weekMs), rule: atLeast(1),
			doc:      "The age at which a segment that is not yet full gives way to a new one.",
			setTopic: func(t *Topic, v value) { t.SegmentMs = v.int() },
			synonyms: []*setting{
				{name: "log.roll.ms", kind: long, rule: atLeast(1), unit: time.Millisecond, dynamic: true},
				{name: "log.roll.hours", kind: integer, def: whole(168), rule: atLeast(1), unit: time.Hour},
			},
		},
		{
			name: "errors.deadletterqueue.group.enable", kind: boolean, def: new("false"),
			doc:      "Whether share groups may write their dead letters to this topic.",
			setTopic: func(t *Topic, v value) { t.TakesDeadLetters = v.bool() },
		},
		{
			name: "max.message.bytes", twin: "message.max.bytes", kind: integer, def: whole(1_048_588),
			rule:     atLeast(0),
			doc:      "The largest record batch, as compressed by the producer.",
			setTopic: func(t *Topic, v value) { t.MaxMessageBytes = int(v.int()) },
		},
		{
			name: "max.decompressed.message.bytes", twin: "max.decompressed.message.bytes",
			kind: integer, def: whole(maxJavaArray), rule: between(1, maxJavaArray),
			doc:      "The largest record that a compressed batch may hold when it is produced.",
			setTopic: func(t *Topic, v value) { t.MaxDecompressedBytes = int(v.intIfSet()) },
		},
		{
			name: "message.timestamp.type", twin: "log.message.timestamp.type", kind: text, def: new("CreateTime"),
			rule:     oneOf("CreateTime", "LogAppendTime"),
			doc:      "Whether a record keeps the producer's time or gets the broker's.",
			setTopic: func(t *Topic, v value) { t.LogAppendTime = v.text == "LogAppendTime" },
		},
		{
			name: "message.timestamp.before.max.ms", twin: "log.message.timestamp.before.max.ms", kind: long,
			def: whole(math.MaxInt64), rule: atLeast(0),
			doc:      "How far a producer's timestamp may be behind the broker's clock.",
			setTopic: func(t *Topic, v value) { t.TimestampBeforeMaxMs = v.int() },
		},
		{
			name: "message.timestamp.after.max.ms", twin: "log.message.timestamp.after.max.ms", kind: long,
			def: whole(3_600_000), rule: atLeast(0),
			doc:      "How far a producer's timestamp may be ahead of the broker's clock.",
			setTopic: func(t *Topic, v value) { t.TimestampAfterMaxMs = v.int() },
		},
	}
}

func flushRows() []*setting {
	const doc = "With log.sync=false, any value below the default has the topic fsynced as with log.sync=true, " +
		"which meets every such limit."
	return []*setting{
		{
			name: "flush.messages", twin: "log.flush.interval.messages",
			kind: long, def: whole(math.MaxInt64), rule: atLeast(1),
			doc:      "The most records that may await an fsync. " + doc,
			setTopic: func(t *Topic, v value) { t.FlushByCount = v.int() < math.MaxInt64 },
		},
		{
			name: "flush.ms", kind: long, def: whole(math.MaxInt64), rule: atLeast(0),
			doc:      "How long a record may await an fsync. " + doc,
			setTopic: func(t *Topic, v value) { t.FlushByTime = v.int() < math.MaxInt64 },
			synonyms: []*setting{
				{name: "log.flush.interval.ms", kind: long, unit: time.Millisecond, dynamic: true},
				{
					name: "log.flush.scheduler.interval.ms", kind: long, def: whole(math.MaxInt64),
					unit: time.Millisecond,
				},
			},
		},
	}
}

func replicaRows() []*setting {
	return []*setting{
		{
			name: minInsyncName, twin: minInsyncName, kind: integer, def: whole(1), rule: atLeast(1),
			doc: "The fewest in-sync replicas with which acks=all is accepted. " +
				"If not set, it is a majority of the replicas. It cannot be stored for one node.",
			setTopic: func(t *Topic, v value) { t.MinInsyncReplicas = int(v.intIfSet()) },
		},
		{
			name: "unclean.leader.election.enable", twin: "unclean.leader.election.enable", kind: boolean,
			def: new("false"),
			doc: "Whether a replica that is out of sync may lead when no other can. " +
				"The records that it lacks are lost.",
			setTopic: func(t *Topic, v value) { t.UncleanElection = v.bool() },
		},
		{
			name: "leader.replication.throttled.replicas", kind: list, def: new(""), rule: replicaList,
			doc:      "The replicas that obey leader.replication.throttled.rate while they lead.",
			setTopic: func(t *Topic, v value) { t.LeaderThrottled = newReplicaList(v.text) },
		},
		{
			name: "follower.replication.throttled.replicas", kind: list, def: new(""), rule: replicaList,
			doc:      "The replicas that obey follower.replication.throttled.rate while they catch up.",
			setTopic: func(t *Topic, v value) { t.FollowerThrottled = newReplicaList(v.text) },
		},
	}
}

func cleanupRows() []*setting {
	return []*setting{
		{
			name: "cleanup.policy", twin: "log.cleanup.policy", kind: list, def: new("delete"),
			rule: anyOf("compact", "delete"),
			doc: "With delete, old segments go by age and size. With compact, the last record of each key stays. " +
				"An empty list keeps everything.",
			setTopic: func(t *Topic, v value) {
				policies := items(v.text)
				t.Delete, t.Compact = slices.Contains(policies, "delete"), slices.Contains(policies, "compact")
			},
		},
		{
			name: "retention.ms", kind: long, def: whole(weekMs), rule: atLeast(-1),
			doc:      "The age at which records are deleted, up to 32 MiB at a time; -1 is no limit.",
			setTopic: func(t *Topic, v value) { t.RetentionMs = v.int() },
			synonyms: []*setting{
				{
					name: "log.retention.ms", kind: long, rule: positiveOrUnlimited, unit: time.Millisecond,
					dynamic: true,
				},
				{name: "log.retention.minutes", kind: integer, rule: positiveOrUnlimited, unit: time.Minute},
				{
					name: "log.retention.hours", kind: integer, def: whole(168), rule: positiveOrUnlimited,
					unit: time.Hour,
				},
			},
		},
		{
			name: "retention.bytes", twin: "log.retention.bytes", kind: long, def: whole(-1),
			doc:      "The size that each partition is trimmed to, oldest records first; -1 is no limit.",
			setTopic: func(t *Topic, v value) { t.RetentionBytes = v.int() },
		},
		{
			name: "delete.retention.ms", twin: "log.cleaner.delete.retention.ms", kind: long, def: whole(dayMs),
			rule:     atLeast(0),
			doc:      "How long compaction keeps a tombstone, so that slow consumers see it.",
			setTopic: func(t *Topic, v value) { t.DeleteRetentionMs = v.int() },
		},
		{
			name: "min.compaction.lag.ms", twin: "log.cleaner.min.compaction.lag.ms", kind: long, def: whole(0),
			rule:     atLeast(0),
			doc:      "How long a record is safe from compaction.",
			setTopic: func(t *Topic, v value) { t.MinCompactionLagMs = v.int() },
		},
		{
			name: "max.compaction.lag.ms", twin: "log.cleaner.max.compaction.lag.ms", kind: long,
			def: whole(math.MaxInt64), rule: atLeast(1),
			doc:      "The age at which a record makes its partition due for compaction, whatever the ratio.",
			setTopic: func(t *Topic, v value) { t.MaxCompactionLagMs = v.int() },
		},
		{
			name: "min.cleanable.dirty.ratio", twin: "log.cleaner.min.cleanable.ratio", kind: double, def: new("0.5"),
			rule:     ratio,
			doc:      "The share of a partition's bytes that must be new before it is compacted again.",
			setTopic: func(t *Topic, v value) { t.MinCleanableRatio = fraction(v.text) },
		},
	}
}

// inertTopicRows are checked as Kafka checks them and then dropped, so that tools which
// copy topics work unchanged, and nobody is told that one is in force. See isHollow.
func inertTopicRows() []*setting {
	return []*setting{
		{
			name: "file.delete.delay.ms", twin: "log.segment.delete.delay.ms", kind: long, def: whole(60_000),
			rule: atLeast(0),
		},
		{ // every batch has an entry in its extent's index
			name: "index.interval.bytes", twin: "log.index.interval.bytes", kind: integer, def: whole(4096),
			rule: atLeast(0),
		},
		{name: "internal.segment.bytes", kind: integer, unlisted: true},
		{name: "preallocate", twin: "log.preallocate", kind: boolean, def: new("false"), defaultHolds: true},
		{
			name: "remote.copy.lag.bytes", twin: "log.remote.copy.lag.bytes", kind: long, def: whole(-1),
			rule: atLeast(-1),
		},
		{name: "remote.copy.lag.ms", twin: "log.remote.copy.lag.ms", kind: long, def: whole(0), rule: atLeast(-1)},
		{
			name: "segment.index.bytes", twin: "log.index.size.max.bytes", kind: integer, def: whole(10 * mebibyte),
			rule: atLeast(4),
		},
		{
			name: "segment.jitter.ms", kind: long, def: whole(0), defaultHolds: true, rule: atLeast(0),
			synonyms: []*setting{
				{name: "log.roll.jitter.ms", kind: long, rule: atLeast(0), unit: time.Millisecond, dynamic: true},
				{name: "log.roll.jitter.hours", kind: integer, def: whole(0), rule: atLeast(0), unit: time.Hour},
			},
		},
	}
}
