package doctor

import (
	"time"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

func racks(f *fixture, names ...string) {
	for i, name := range names {
		f.Brokers[i].Rack = name
	}
}

// displace has broker 2 lead that many of the 40 partitions that broker 1 should.
func displace(f *fixture, partitions int) {
	t := f.topic("wide", 108, 3)
	for i := range partitions {
		t.Partitions[3*i].Leader = 2
	}
}

// prefer makes broker 1 the preferred leader of that many more partitions than the mean.
func prefer(f *fixture, partitions, extra int) {
	t := f.topic("wide", partitions, 3)
	for i := range extra {
		place(t.Partitions[3*i+1], 1, 2, 3)
	}
}

// weigh leaves one topic with nine single replicas, of which broker 1 holds so many bytes, and each other one so many.
func weigh(f *fixture, first, others int64) {
	f.Profile, f.Groups = Dev, nil
	for i, p := range f.topic("orders", 9, 1).Partitions {
		p.Bytes = []int64{first, others, others}[i%3] / 3
	}
	f.Topic("orders").Settings.Compacted = true
}

// crowd gives each broker that many replicas, and keeps the group reading them.
func crowd(f *fixture, software admin.Software, replicas int) {
	f.Software = software
	f.consume(1, f.topic("orders", replicas, 3))
}

var clusterCases = map[RuleID][]ruleCase{
	DamagedRecords: {
		{"a damaged batch", func(f *fixture) {
			f.Software = admin.Partita
			offsets := []ext.Offsets{{First: 7, Last: 9}}
			f.Damage = []ext.Damage{{Topic: "orders", Partition: 1, Node: 2, Unreadable: offsets}}
		}, "error damaged-records", "7-9 of partition 1 on broker 2"},
		{"in a topic that is not looked at", func(f *fixture) { f.Damage = []ext.Damage{{Topic: "other"}} }, "", ""},
	},
	BucketUploads: {
		{"an hour behind", func(f *fixture) {
			f.Software = admin.Partita
			f.Bucket = &admin.Bucket{RestoresTo: &f.Taken, BehindMs: new(int64(3_600_000)), Late: true}
		}, "error bucket-uploads", "The bucket is 60 minutes behind"},
		{"no bucket", func(f *fixture) { f.Software = admin.Partita }, "", ""},
	},
	Offline: {
		{"one dead broker is one finding", func(f *fixture) { f.Profile = Dev; f.topic("lone", 900, 1); f.kill(3) },
			"error offline+under-replicated", "broker 3\nBroker 3 is down, so 300 partitions of lone have no leader"},
		{
			"no leader with all brokers up", func(f *fixture) { f.orders.Partitions[0].Leader = -1 }, "error offline",
			"1 partition of orders has no leader",
		},
		{"a failed directory", func(f *fixture) {
			f.Brokers[1].Dirs[0].Offline = true
			p := f.orders.Partitions[0]
			p.ISR, p.OfflineReplicas = []int32{1, 3}, []int32{2}
		}, "error offline+under-replicated", "has failed in /data"},
		{
			"a dead broker whose partitions have other leaders", func(f *fixture) { f.kill(3) },
			"warning under-replicated", "12 partitions of orders lack a replica",
		},
	},
	UnderReplicated: {
		{
			"a follower lags", func(f *fixture) { f.orders.Partitions[0].ISR = []int32{1, 2} },
			"warning under-replicated", "broker 3\nBroker 3 is out of sync",
		},
		{"below the minimum", func(f *fixture) { f.kill(2); f.kill(3) }, "error under-replicated", "brokers 2 and 3"},
		{
			"a reassignment explains it",
			func(f *fixture) { p := f.orders.Partitions[0]; p.ISR, p.Adding = []int32{1, 2}, []int32{3} }, "", "",
		},
	},
	FewReplicas: {
		{
			"one replica", func(f *fixture) { f.topic("a", 3, 1); f.topic("b", 3, 1) }, "warning few-replicas",
			"copies 12 replicas",
		},
		{
			"of the offsets", func(f *fixture) { f.topic("__consumer_offsets", 3, 1) }, "error few-replicas",
			"--execute --throttle 50000000",
		},
		{
			"two replicas", func(f *fixture) { f.Software = admin.Partita; f.topic("a", 3, 2) }, "info few-replicas",
			"partita cluster rebalance --replicas 3 --throttle 50MB -b kafka:9092",
		},
		{"the dev profile", func(f *fixture) { f.Profile = Dev; f.topic("a", 3, 1) }, "", ""},
		{
			"two brokers",
			func(f *fixture) {
				f.Brokers = f.Brokers[:2]
				f.each(func(p *admin.Partition) { place(p, p.Number%2+1) })
			},
			"", "",
		},
	},
	MinISR: {
		{
			"equal to the replicas", func(f *fixture) { f.orders.Settings.MinISR = 3 }, "warning min-isr",
			"partita topic config orders --set min.insync.replicas=2",
		},
		{"one of three", func(f *fixture) { f.orders.Settings.MinISR = 1 }, "info min-isr", "single copy"},
		{
			"above the replicas before 3.7",
			func(f *fixture) { f.Profile, f.CapsMinISR = Dev, false; f.topic("a", 1, 1).Settings.MinISR = 2 },
			"error min-isr", "is refused",
		},
		{
			"above one replica from 3.7", func(f *fixture) { f.Profile = Dev; f.topic("a", 1, 1).Settings.MinISR = 2 },
			"", "",
		},
	},
	UncleanElection: {
		{"on", func(f *fixture) { f.orders.Settings.Unclean = true }, "warning unclean-election", "brokers' default"},
		{"on a topic of a managed cluster", func(f *fixture) {
			f.Profile = Managed
			f.orders.Settings.Unclean = true
			f.orders.Settings.UncleanOnTopic = true
		}, "warning unclean-election", ""},
		{"set by the provider", func(f *fixture) { f.Profile, f.orders.Settings.Unclean = Managed, true }, "", ""},
		{"one replica", func(f *fixture) { f.Profile = Dev; f.topic("a", 1, 1).Settings.Unclean = true }, "", ""},
	},
	RackSpread: {
		{
			"two replicas in one rack", func(f *fixture) { racks(f, "a", "a", "b"); f.topic("pairs", 3, 2) },
			"warning rack-spread", "1 partition has several replicas in one rack",
		},
		{"more replicas than racks", func(f *fixture) { racks(f, "a", "a", "b") }, "", ""},
		{"no racks", func(f *fixture) { f.topic("pairs", 3, 2) }, "", ""},
	},
	BrokerImbalance: {
		{
			"a new broker",
			func(f *fixture) { f.topic("wide", 48, 3); f.Brokers = append(f.Brokers, &admin.Broker{ID: 4}) },
			"warning broker-imbalance", "Up to 60 replicas, where the mean is 45",
		},
		{
			"ten leaders too many", func(f *fixture) { prefer(f, 48, 10) }, "warning broker-imbalance",
			"Has 30 preferred leaders",
		},
		{"nine too many", func(f *fixture) { prefer(f, 48, 9) }, "", ""},
		{"1.2 times the mean", func(f *fixture) { prefer(f, 288, 20) }, "", ""},
		{
			"few, but all on one",
			func(f *fixture) { f.each(func(p *admin.Partition) { place(p, 1, 2, 3) }) },
			"warning broker-imbalance", "Has 12 preferred leaders",
		},
		{
			"equal counts and unequal bytes", func(f *fixture) { weigh(f, 167e6, 23e6) }, "warning broker-imbalance",
			"Holds 167 MB, where the mean is 71 MB",
		},
		{"one large partition", func(f *fixture) { weigh(f, 0, 0); f.Topics[0].Partitions[0].Bytes = 1e9 },
			"info broker-imbalance", "No move helps"},
		{"a quarter more bytes", func(f *fixture) { weigh(f, 125e9, 87e9) }, "", ""},
		{"during a reassignment", func(f *fixture) { prefer(f, 48, 10); f.Reassigning = true }, "", ""},
	},
	PreferredLeaders: {
		{
			"ten led elsewhere", func(f *fixture) { displace(f, 10); f.watch(299*time.Second, 0, 0) },
			"info preferred-leaders", "lead 10 partitions",
		},
		{
			"for five minutes", func(f *fixture) { displace(f, 10); f.watch(300*time.Second, 0, 0) },
			"warning preferred-leaders", "",
		},
		{"nine", func(f *fixture) { displace(f, 9) }, "", ""},
		{
			"with a replica out of sync",
			func(f *fixture) { displace(f, 10); f.orders.Partitions[0].ISR = []int32{1, 2} },
			"warning under-replicated", "",
		},
	},
	ReplicaLimit: {
		{
			"on ZooKeeper", func(f *fixture) { crowd(f, admin.KafkaZooKeeper, 4001) }, "warning replica-limit",
			"4,001 replicas",
		},
		{"on KRaft", func(f *fixture) { crowd(f, admin.Kafka, 4001) }, "info replica-limit", ""},
		{"the provider's limit", func(f *fixture) { f.MaxReplicas = 11 }, "warning replica-limit", ""},
		{
			"near max.partitions", func(f *fixture) { crowd(f, admin.Partita, 91); f.Brokers[0].MaxPartitions = 100 },
			"warning replica-limit", "max.partitions",
		},
		{"at the limit", func(f *fixture) { crowd(f, admin.KafkaZooKeeper, 4000) }, "", ""},
		{"on Partita", func(f *fixture) { crowd(f, admin.Partita, 4001) }, "", ""},
	},
	DiskUsage: {
		{
			"85 percent", func(f *fixture) { f.Brokers[0].Dirs[0].UsableBytes = 15e10 }, "warning disk-usage",
			"/data is 85% full",
		},
		{"95 percent", func(f *fixture) { f.Brokers[0].Dirs[0].UsableBytes = 5e10 }, "error disk-usage", ""},
		{"84 percent", func(f *fixture) { f.Brokers[0].Dirs[0].UsableBytes = 16e10 }, "", ""},
		{"unknown size", func(f *fixture) { f.Brokers[0].Dirs[0].UsableBytes = -1 }, "", ""},
	},
	LeftoverThrottle: {
		{
			"left over", func(f *fixture) { f.orders.Settings.Throttled, f.Brokers[0].Throttled = true, true },
			"warning leftover-throttle", "--broker 1 --delete-config",
		},
		{"during a reassignment", func(f *fixture) { f.orders.Settings.Throttled, f.Reassigning = true, true }, "", ""},
		{"the provider's", func(f *fixture) { f.orders.Settings.Throttled, f.Profile = true, Managed }, "", ""},
	},
	SegmentCount: {
		{
			"rolled by age",
			func(f *fixture) { f.Software, f.orders.Settings.SegmentAge = admin.Partita, 59*time.Second },
			"warning segment-count", "every 59 seconds",
		},
		{
			"rolled by size", func(f *fixture) { f.Software, f.orders.Settings.SegmentBytes = admin.Partita, 1000 },
			"warning segment-count", "every 30 seconds",
		},
		{
			"too many", func(f *fixture) { f.orders.Settings.SegmentAge = time.Minute }, "warning segment-count",
			"About 34,560 segments",
		},
		{"few enough", func(f *fixture) { f.orders.Settings.SegmentAge = 90 * time.Second }, "", ""},
		{
			"within the supplied limit",
			func(f *fixture) { f.orders.Settings.SegmentAge, f.MaxSegments = time.Minute, 40_000 }, "", "",
		},
		{
			"on Partita", func(f *fixture) { f.orders.Settings.SegmentAge, f.Software = time.Minute, admin.Partita },
			"", "",
		},
		{
			"tiered", func(f *fixture) { f.orders.Settings.SegmentAge, f.orders.Settings.Tiered = time.Second, true },
			"", "",
		},
	},
}
