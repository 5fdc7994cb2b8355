package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
)

func compact(t *admin.Topic) *admin.Topic {
	t.Settings.Compacted, t.Settings.CleanupPolicy = true, "compact"
	return t
}

// grownTable has keys that were placed when orders had 6 partitions.
func grownTable(f *fixture, keys int) {
	produce(compact(f.orders), partitioner.CRC32, 6, "user-", keys)
}

// grownStream is joined with a table, and has keys from when it had 6 partitions.
func grownStream(f *fixture) {
	f.Joins = [][]string{{"orders", "users"}}
	produce(f.orders, partitioner.Murmur2, 6, "user-", 200)
	produce(compact(f.topic("users", 12, 3)), partitioner.Murmur2, 12, "user-", 200)
}

// stateful makes billing a stopped Streams application with a changelog and a repartition topic of these counts.
func stateful(f *fixture, changelog, repartition int) {
	compact(f.topic("billing-sums-changelog", changelog, 3))
	f.consume(0, f.orders, f.topic("billing-by-user-repartition", repartition, 3))
	f.billing.State = "Empty"
}

// declared gives it a topology, in which only the repartition topic feeds the store.
func declared(f *fixture, changelog, repartition, set int) {
	stateful(f, changelog, repartition)
	f.billing.Type, f.billing.Streams = admin.StreamsGroup, true
	f.billing.Subtopologies = []admin.Subtopology{
		{Sources: []string{"orders"}, Sinks: []string{"billing-by-user-repartition"}},
		{
			Repartitions: map[string]int{"billing-by-user-repartition": set},
			Changelogs:   []string{"billing-sums-changelog"},
		},
	}
}

func busy(f *fixture) { f.consume(13, f.orders); f.lag(1000) }

var fixCases = map[RuleID][]ruleCase{
	SplitKeys: {
		{"never written since", func(f *fixture) { grownTable(f, 500) }, "warning split-keys", "once had 6 partitions"},
		{
			"the fix", func(f *fixture) { grownTable(f, 500); f.topic("orders-12", 3, 3) }, "warning split-keys",
			"topic copy orders orders-12-2 --partitions 12 --hash crc32 --group billing",
		},
		{"one stray", func(f *fixture) {
			produce(compact(f.orders), partitioner.Murmur2, 12, "user-", 500)
			stray(f.orders, partitioner.CRC32, 1)
		}, "warning split-keys", "1 of 501 sampled keys has a value outside"},
		{"grown before its first key", func(f *fixture) {
			produce(compact(f.orders), partitioner.CRC32, 12, "user-", 500)
		}, "", ""},
		{"a grown stream", func(f *fixture) { produce(f.orders, partitioner.CRC32, 6, "user-", 500) }, "", ""},
		{"a changelog that was grown too", func(f *fixture) {
			stateful(f, 12, 12)
			produce(f.Topic("billing-sums-changelog"), partitioner.Murmur2, 6, "user-", 500)
		}, "warning split-keys", "copy billing-sums-changelog billing-12-sums-changelog --partitions 12"},
		{"each task's own keys", func(f *fixture) {
			stateful(f, 12, 12)
			for _, p := range f.Topic("billing-sums-changelog").Partitions {
				repeatKeys(p, 30, 1)
			}
		}, "", ""},
	},
	JoinMismatch: {
		{"a grown table", func(f *fixture) {
			f.Joins = [][]string{{"orders", "payments"}}
			grownTable(f, 500)
			produce(f.topic("payments", 12, 3), partitioner.CRC32, 12, "user-", 200)
		}, "error split-keys+join-mismatch", "topic copy orders orders-12"},
		{"a grown stream", grownStream, "error join-mismatch", "topic copy orders orders-12"},
		{"which the join has read", func(f *fixture) {
			grownStream(f)
			f.consume(3, f.orders, f.Topic("users"))
		}, "", ""},
		{"streams that grew together", func(f *fixture) {
			f.Joins = [][]string{{"orders", "payments"}}
			produce(f.orders, partitioner.Murmur2, 6, "user-", 200)
			produce(f.topic("payments", 12, 3), partitioner.Murmur2, 6, "user-", 200)
		}, "", ""},
		{"two tables on Partita", func(f *fixture) {
			f.Software = admin.Partita
			join(f, 8, partitioner.Murmur2)
			compact(f.orders)
			compact(f.Topic("payments"))
		}, "error join-mismatch", "partita topic resize orders payments --to 24 -b kafka:9092"},
		{"a partitioner of its own", func(f *fixture) {
			f.Joins = [][]string{{"orders", "payments"}}
			for i := range 600 {
				sampleOf(f.Topic("orders").Partitions[i%12]).Add(fmt.Append(nil, i), false)
			}
			f.topic("payments", 24, 3)
		}, "error join-mismatch", "no command can place them"},
	},
	StreamsTopics: {
		{
			"the input has grown", func(f *fixture) { stateful(f, 3, 6) }, "error streams-topics",
			"partita group reset billing-12 --to-group=billing --topic=orders --topic=billing-12-by-user-repartition",
		},
		{
			"on Partita", func(f *fixture) { f.Software = admin.Partita; stateful(f, 3, 6) }, "error streams-topics",
			"partita topic resize --app billing --to 12",
		},
		{"a versioned store on Partita", func(f *fixture) {
			f.Software = admin.Partita
			stateful(f, 3, 6)
			f.Topic("billing-sums-changelog").Settings.CompactionLag = admin.Day
		}, "error streams-topics", "topic copy billing-sums-changelog billing-12-sums-changelog"},
		{"past a repartition topic", func(f *fixture) {
			stateful(f, 6, 6)
			delete(f.billing.Commits["orders"], 11)
		}, "warning streams-topics", "billing-by-user-repartition has 6, but orders has 12"},
		{"and it has run since", func(f *fixture) { stateful(f, 6, 6) }, "info streams-topics", "if its code sets"},
		{"by the topology", func(f *fixture) { declared(f, 12, 6, 6) }, "error streams-topics", "changelog has 12"},
		{"a count that nobody set", func(f *fixture) { declared(f, 6, 6, 0) }, "error streams-topics", ""},
		{"fitting", func(f *fixture) { stateful(f, 12, 12) }, "", ""},
		{"a count that the code sets", func(f *fixture) { declared(f, 6, 6, 6) }, "", ""},
		{"running like that", func(f *fixture) {
			stateful(f, 6, 6)
			f.consume(1, f.orders)
			f.billing.State, f.billing.Streams = "Stable", true
		}, "", ""},
		{"another group's", func(f *fixture) {
			stateful(f, 3, 12)
			f.Groups = append(f.Groups, &admin.Group{Name: "billing-sums", State: "Empty"})
		}, "", ""},
	},
	IdleMembers: {
		{
			"without keys on Kafka", func(f *fixture) { busy(f); sampleOf(f.orders.Partitions[0]).Add(nil, false) },
			"warning idle-members", "partita topic grow orders --to 24 --unordered",
		},
		{"beside a topic that it may join", func(f *fixture) {
			f.Software = admin.Partita
			f.consume(13, f.orders, f.topic("payments", 12, 3))
			f.lag(1000)
			f.Ignore = []Ignore{{Rule: RangeAssignor}}
		}, "warning idle-members", "partita topic resize orders payments --to 24"},
	},
	PlanDrift: {
		{"an input of a stateful application", func(f *fixture) {
			stateful(f, 12, 12)
			planned(f, PlannedTopic{Name: "orders", Partitions: 24})
		}, "error plan-drift", "copy billing-sums-changelog billing-24-sums-changelog --partitions 24"},
	},
	BrokerImbalance: {
		{"after a fix that adds replicas", func(f *fixture) {
			for _, p := range f.topic("lone", 60, 1).Partitions {
				place(p, 1)
			}
		}, "warning few-replicas, warning broker-imbalance", "The fix for few-replicas moves some of these partitions"},
	},
	MinISR: {
		{"one of three, with one in sync", func(f *fixture) {
			f.orders.Settings.MinISR, f.orders.Partitions[0].ISR = 1, []int32{1}
			f.Ignore = []Ignore{{Rule: UnderReplicated}}
		}, "info min-isr", "that would stop writes"},
	},
}

// Whatever the hash and the growth, and however many keys have been written since.
func TestEveryStrandedKeyIsCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture()
		h := rapid.SampledFrom(slices.Collect(partitioner.All.Hashes())).Draw(t, "hash")
		from := rapid.Int32Range(1, 24).Draw(t, "from")
		to := rapid.Int32Range(from+1, 48).Draw(t, "to")
		keys, since := rapid.IntRange(40, 600).Draw(t, "keys"), rapid.IntRange(0, 600).Draw(t, "written since")
		table := compact(f.topic("users", int(to), 3))
		produce(table, h, from, "user-", keys)
		produce(table, h, to, "user-", since)
		want := 0
		for i := range keys {
			if key := fmt.Append(nil, "user-", i); h.Partition(key, from) != h.Partition(key, to) {
				want++
			}
		}
		findings := keep(f.diagnose().Findings, func(f Finding) bool { return f.Rule == SplitKeys })
		if len(findings) != 1 {
			t.Fatalf("got %+v", findings)
		}
		// Keys that were placed by one count alone may fit several hashes.
		if got := findings[0]; since >= 40 && (got.Measure.Value != float64(want) ||
			!strings.Contains(got.Fix.Commands[0], "--hash "+h.String()) && to&(to-1) != 0) {
			t.Fatalf("got %+v, want %d keys", got, want)
		}
	})
}

func TestJoinWithoutASampleDoesNotPass(t *testing.T) {
	f := newFixture()
	f.topic("payments", 12, 3)
	f.Joins = [][]string{{"orders", "payments"}}
	if c := f.diagnose().Coverage[23]; c.Rule != JoinMismatch || c.Status != Skipped {
		t.Errorf("got %+v", c)
	}
}

func TestKafkaToolsGetOnlyWhatTheyCanRead(t *testing.T) {
	f := newFixture()
	displace(f, 10)
	f.ConfigFile = "client.conf"
	if fix := f.diagnose().Findings[0].Fix; !strings.Contains(fix.Commands[0], " --admin.config client.conf ") ||
		strings.Contains(fix.Advice, "Java") {
		t.Errorf("got %+v", fix)
	}
	f.Librdkafka = true
	if fix := f.diagnose().Findings[0].Fix; strings.Contains(fix.Commands[0], "client.conf") ||
		!strings.Contains(fix.Advice, "Java") {
		t.Errorf("got %+v", fix)
	}
}
