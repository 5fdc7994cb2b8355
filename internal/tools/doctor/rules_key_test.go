package doctor

import (
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
)

func repeatKeys(p *admin.Partition, keys, times int) {
	for i := range keys * times {
		sampleOf(p).Add(fmt.Append(nil, "key", i%keys), false)
	}
}

func alternate(f *fixture, even int) {
	for _, p := range f.orders.Partitions {
		write(p, []int{even, daily}[p.Number%2], 2*admin.Day, 0)
	}
	f.lag(0)
}

// narrow gives one of two partitions so many times the other's traffic.
func narrow(f *fixture, times int) {
	write(f.topic("pair", 2, 3).Partitions[1], times*daily, 2*admin.Day, 0)
}

func mix(f *fixture, strays int) {
	produce(f.orders, partitioner.Murmur2, 12, "user-", 1000)
	stray(f.orders, partitioner.CRC32, strays)
}

func split(f *fixture) *admin.Sample {
	f.orders.Settings.Compacted = true
	sampleOf(f.orders.Partitions[1]).Add([]byte("alice"), false)
	sampleOf(f.orders.Partitions[5]).Add([]byte("alice"), false)
	return f.orders.Partitions[5].Sample
}

func join(f *fixture, partitions int32, h partitioner.Hash) {
	f.Joins = [][]string{{"orders", "payments"}}
	produce(f.orders, partitioner.Murmur2, 12, "user-", 200)
	produce(f.topic("payments", int(partitions), 3), h, partitions, "user-", 200)
}

func quiet(f *fixture, name string, partitions, aDay int, until time.Duration) *admin.Topic {
	t := f.topic(name, partitions, 3)
	for _, p := range t.Partitions {
		write(p, aDay, 9*admin.Day, until)
	}
	return t
}

func planned(f *fixture, t PlannedTopic) { f.Plan = []PlannedTopic{t} }

var keyCases = map[RuleID][]ruleCase{
	HotPartition: {
		{
			"twice the mean", func(f *fixture) { f.heat(2.21) }, "info hot-partition",
			"Partition 4 took 17% of the records of the last day, 2.0 times the mean",
		},
		{
			"and it lags", func(f *fixture) { f.heat(5); f.lag(5000, 4); f.watch(admin.Behind, 250, 200) },
			"warning hot-partition+group-lag", "group billing is behind there",
		},
		{
			"and it is heavy", func(f *fixture) { f.heat(5).Bytes *= 6001 }, "warning hot-partition",
			"MB/s of partition 4 alone",
		},
		{"80 percent of two", func(f *fixture) { narrow(f, 4) }, "warning hot-partition", ""},
		{"75 percent of two", func(f *fixture) { narrow(f, 3) }, "", ""},
		{"just under twice", func(f *fixture) { f.heat(2.19) }, "", ""},
		{"partitions added an hour ago", func(f *fixture) {
			for _, p := range f.orders.Partitions[3:] {
				write(p, daily, time.Hour, 0)
			}
			for _, p := range f.orders.Partitions[:3] {
				write(p, 10*daily, 2*admin.Day, 0)
			}
			f.lag(0)
		}, "", ""},
	},
	SkewCause: {
		{
			"a hot key", func(f *fixture) { repeatKeys(f.heat(11), 1, 100) }, "warning hot-partition+skew-cause",
			"One key, sha256:a819408ce5010ca2, has 50%",
		},
		{
			"shown if asked",
			func(f *fixture) { p := f.heat(11); p.Sample = &admin.Sample{KeepKeys: true}; repeatKeys(p, 1, 100) },
			"warning hot-partition+skew-cause", `One key, "key0",`,
		},
		{
			"too few keys", func(f *fixture) { repeatKeys(f.heat(3), 239, 5) }, "info hot-partition+skew-cause",
			"only 239 keys for 12 partitions",
		},
		{"odd and even", func(f *fixture) { alternate(f, daily/2) }, "info skew-cause", "The odd partitions take 67%"},
		{
			"half of two partitions' records",
			func(f *fixture) {
				narrow(f, 3)
				repeatKeys(f.Topic("pair").Partitions[1], 1, 199)
				repeatKeys(f.Topic("pair").Partitions[1], 101, 1)
			},
			"info skew-cause", "has 50% of the records",
		},
		{"enough keys", func(f *fixture) { repeatKeys(f.heat(3), 240, 5) }, "", "No single key explains it"},
		{"odd and even, closer", func(f *fixture) { alternate(f, daily/2+1) }, "", ""},
		{"few keys without skew", func(f *fixture) { repeatKeys(f.orders.Partitions[4], 3, 100) }, "", ""},
	},
	MixedHashes: {
		{"20 keys of another hash", func(f *fixture) { mix(f, 20) }, "warning mixed-hashes", "2% by crc32 (librdkafka"},
		{
			"three hashes", func(f *fixture) { mix(f, 200); produce(f.orders, partitioner.FNV1a, 12, "go-", 200) },
			"warning mixed-hashes", "by fnv1a",
		},
		{
			"joined", func(f *fixture) { join(f, 12, partitioner.Murmur2); mix(f, 100) }, "error mixed-hashes",
			"join with payments",
		},
		{"compacted", func(f *fixture) {
			f.orders.Settings.Compacted = true
			mix(f, 0)
			produce(f.orders, partitioner.CRC32, 12, "user-", 100)
		}, "error mixed-hashes+split-keys", "partitioner=murmur2_random"},
		{
			"with an earlier count too",
			func(f *fixture) { mix(f, 100); produce(f.orders, partitioner.Murmur2, 8, "old-", 500) },
			"warning mixed-hashes", "",
		},
		{"19 keys", func(f *fixture) { mix(f, 19) }, "", ""},
		{
			"an earlier count", func(f *fixture) { mix(f, 0); produce(f.orders, partitioner.Murmur2, 8, "old-", 500) },
			"", "",
		},
		{
			"strays that fit no one hash", func(f *fixture) { mix(f, 30); repeatKeys(f.orders.Partitions[7], 30, 1) },
			"", "",
		},
	},
	SplitKeys: {
		{
			"live in two partitions", func(f *fixture) { split(f) }, "warning split-keys",
			"sha256:2bd806c97f0e00af in 1 and 5",
		},
		{"deleted in one", func(f *fixture) { split(f).Add([]byte("alice"), true) }, "", ""},
		{"not compacted", func(f *fixture) { split(f); f.orders.Settings.Compacted = false }, "", ""},
		{
			"a custom partitioner",
			func(f *fixture) { split(f); planned(f, PlannedTopic{Name: "orders", CustomPartitioner: true}) }, "", "",
		},
	},
	JoinMismatch: {
		{
			"counts", func(f *fixture) { join(f, 8, partitioner.Murmur2) }, "error join-mismatch",
			"copy payments payments-12 --partitions 12 --hash murmur2",
		},
		{
			"counts on Partita", func(f *fixture) { f.Software = admin.Partita; join(f, 8, partitioner.Murmur2) },
			"error join-mismatch", "partita topic copy payments payments-12",
		},
		{"hashes", func(f *fixture) { join(f, 12, partitioner.CRC32) }, "error join-mismatch", "payments by crc32"},
		{
			"undeclared, in Streams",
			func(f *fixture) { f.consume(1, f.orders, f.topic("payments", 6, 3)); f.billing.Streams = true },
			"info join-mismatch", "",
		},
		{"alike", func(f *fixture) { join(f, 12, partitioner.Murmur2) }, "", ""},
		{"undeclared", func(f *fixture) { f.consume(1, f.orders, f.topic("payments", 6, 3)) }, "", ""},
	},
	KeylessRecords: {
		{"some", func(f *fixture) {
			repeatKeys(f.orders.Partitions[0], 3, 1)
			f.orders.Partitions[0].Sample.Add(nil, false)
		}, "info keyless-records", "25% of 4 sampled records"},
		{"where order is required", func(f *fixture) {
			sampleOf(f.orders.Partitions[0]).Add([]byte{}, false)
			planned(f, PlannedTopic{Name: "orders", Ordered: true})
		}, "warning keyless-records", ""},
		{"none", func(f *fixture) { mix(f, 0); planned(f, PlannedTopic{Name: "orders", Ordered: true}) }, "", ""},
	},
	UnusedPartitions: {
		{
			"wide and quiet", func(f *fixture) { quiet(f, "audit", 24, 4166, 0) }, "info unused-partitions",
			"24 partitions, for under 100,000",
		},
		{
			"near the replica limit", func(f *fixture) { quiet(f, "audit", 24, 4166, 0); f.MaxReplicas = 40 },
			"warning unused-partitions", "",
		},
		{
			"unwritten", func(f *fixture) { quiet(f, "old", 3, 100, admin.Week+time.Hour) }, "info unused-partitions",
			"no write for 7 days",
		},
		{"wide and busy", func(f *fixture) { quiet(f, "audit", 24, 4167, 0) }, "", ""},
		{"23 partitions", func(f *fixture) { quiet(f, "audit", 23, 10, 0) }, "", ""},
		{"a quarter as many members", func(f *fixture) { f.consume(6, quiet(f, "audit", 24, 10, 0)) }, "", ""},
		{
			"internal",
			func(f *fixture) { quiet(f, "__consumer_offsets", 50, 10, 0); quiet(f, "app-x-repartition", 24, 10, 0) },
			"", "",
		},
		{"written six days ago", func(f *fixture) { quiet(f, "old", 3, 100, 6*admin.Day) }, "", ""},
		{"new and empty", func(f *fixture) { quiet(f, "new", 3, 0, 0) }, "", ""},
	},
	PlanDrift: {
		{
			"fewer partitions", func(f *fixture) { planned(f, PlannedTopic{Name: "orders", Partitions: 18}) },
			"error plan-drift", "67% of its keys",
		},
		{
			"fewer replicas", func(f *fixture) { f.topic("a", 3, 2); planned(f, PlannedTopic{Name: "a", Replicas: 3}) },
			"error plan-drift", "copies 3 replicas",
		},
		{
			"missing", func(f *fixture) { planned(f, PlannedTopic{Name: "new", Partitions: 6}) }, "error plan-drift",
			"partita topic create new --partitions 6",
		},
		{
			"more records", func(f *fixture) { planned(f, PlannedTopic{Name: "orders", PeakRecords: 3.9}) },
			"warning plan-drift", "Took 4.0 records a second",
		},
		{
			"more bytes", func(f *fixture) { planned(f, PlannedTopic{Name: "orders", PeakBytes: 390}) },
			"warning plan-drift", "",
		},
		{"as planned", func(f *fixture) {
			planned(f, PlannedTopic{Name: "orders", Partitions: 12, Replicas: 3, PeakRecords: 4.1})
		}, "", ""},
		{"more partitions", func(f *fixture) { planned(f, PlannedTopic{Name: "orders", Partitions: 6}) }, "", ""},
	},
	AwkwardCount: {
		{"a prime", func(f *fixture) { f.topic("a", 7, 3) }, "info awkward-count", "prime: a has 7"},
		{
			"no multiple of the brokers", func(f *fixture) { f.topic("a", 4, 3) }, "info awkward-count",
			"no multiple of the brokers",
		},
		{
			"nor of the members", func(f *fixture) { f.consume(5, f.orders); f.lag(1000) }, "info awkward-count",
			"Run 6 members",
		},
		{
			"and the busiest lags", func(f *fixture) { f.consume(8, f.orders); f.lag(1000, 0) },
			"warning awkward-count", "1.3 times the mean",
		},
		{"and another lags", func(f *fixture) { f.consume(8, f.orders); f.lag(1000, 7) }, "info awkward-count", ""},
		{
			"six counts", func(f *fixture) { counts(f, 3, 6, 9, 15, 18) }, "info awkward-count",
			"6 different partition counts",
		},
		{"165 among two members", func(f *fixture) { f.consume(2, f.topic("orders", 165, 3)) }, "", ""},
		{"a large prime, on three brokers", func(f *fixture) { f.topic("a", 167, 3) }, "", ""},
		{"five counts", func(f *fixture) { counts(f, 3, 6, 9, 15) }, "", ""},
		{
			"a framework's topics",
			func(f *fixture) { f.topic("connect-status", 5, 3); f.topic("__consumer_offsets", 50, 3) }, "", "",
		},
	},
}

func counts(f *fixture, all ...int) {
	for _, n := range all {
		f.topic(fmt.Sprint("t", n), n, 3)
	}
}
