package doctor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
)

// fill makes orders a topic without readers, whose partitions took so many records of 100 bytes in the last hour.
func fill(f *fixture, records ...int) {
	f.orders, f.Groups = f.topic("orders", len(records), 3), nil
	for i, p := range f.orders.Partitions {
		write(p, 24*records[i], time.Hour, 0)
	}
}

// among returns the records of count partitions: some as given, and rest in each of the others.
func among(count, rest int, some map[int]int) []int {
	records := slices.Repeat([]int{rest}, count)
	for i, n := range some {
		records[i] = n
	}
	return records
}

// stamp gives every record of orders one timestamp, or none if that is zero.
func stamp(f *fixture, at time.Time) {
	for _, p := range f.Topic("orders").Partitions {
		if p.Log.End > 0 {
			p.Log.First = at
		}
		for age := range p.Log.At {
			p.Log.At[age] = p.Log.Start
			if at.Before(now.Add(-age)) {
				p.Log.At[age] = p.Log.End
			}
		}
	}
}

// grow makes orders a topic whose first partitions took 50,000 records each, and all so many after it had grown.
func grow(f *fixture, from, to, since int) {
	fill(f, slices.Repeat([]int{since}, to)...)
	for _, p := range f.orders.Partitions[:from] {
		write(p, 12*(50_000+since), 2*time.Hour, 0)
	}
	if since > 0 {
		f.orders.HeadStart = new(kafka.Offset(50_000))
	}
}

// tinyPair gives orders two partitions of tiny records. The second has few, and began so much later.
func tinyPair(f *fixture, later time.Duration) {
	fill(f, 16_150, 850)
	f.Software = admin.Partita
	f.each(func(p *admin.Partition) { p.Bytes /= 20 })
	f.orders.Partitions[1].Log.First = f.orders.Partitions[0].Log.First.Add(later)
}

// recorded has Partita know of a step a minute ago.
func recorded(f *fixture, from, to int) {
	f.Software = admin.Partita
	f.orders.Resizing = &ext.Topic{}
	f.orders.Resizing.Growths = []ext.Growth{{At: now.Add(-time.Minute), From: from, To: to}}
}

// verdictOf is a rule's severity and summary, or else its status and reason.
func verdictOf(r *Report, rule RuleID) string {
	for _, f := range r.Findings {
		if f.Rule == rule {
			return fmt.Sprint(f.Severity, ": ", f.Summary)
		}
	}
	c := r.Coverage[slices.IndexFunc(r.Coverage, func(c Coverage) bool { return c.Rule == rule })]
	return fmt.Sprint(c.Status, ": ", orZero(c.Reason))
}

func TestSkew(t *testing.T) {
	one := func(f *fixture) { fill(f, among(12, 0, map[int]int{7: 50_000})...) }
	const found, passed, unsure = "warning: Partition 7 took 100%", "passed", "skipped: topic orders not judged: "
	for _, c := range []struct {
		name   string
		change func(*fixture)
		want   string
	}{
		{"1 of 12", one, found},
		{"the first of 12", func(f *fixture) { fill(f, among(12, 0, map[int]int{0: 50_000})...) }, "warning"},
		{"the last of 12", func(f *fixture) { fill(f, among(12, 0, map[int]int{11: 50_000})...) }, "warning"},
		{
			"2 of 12", func(f *fixture) { fill(f, among(12, 0, map[int]int{3: 25_000, 8: 25_000})...) },
			"warning: Partitions 3,8 took 100%",
		},
		{"the first 2 of 12", func(f *fixture) { grow(f, 2, 12, 0) }, "warning: Partitions 0-1"},
		{"1 of 3", func(f *fixture) { fill(f, 0, 50_000, 0) }, "warning"},
		{"1 of 2", func(f *fixture) { fill(f, 50_000, 0) }, "warning"},
		{"2 of 3", func(f *fixture) { fill(f, 25_000, 0, 25_000) }, "info: Next to none"},
		{"five keys", func(f *fixture) { fill(f, 0, 1e4, 0, 0, 1e4, 1e4, 0, 0, 1e4, 0, 1e4, 0) }, "info: Partitions"},
		{"half of a few", func(f *fixture) { fill(f, among(12, 90, map[int]int{7: 1000})...) }, "warning"},
		{"most of a few tiny ones", func(f *fixture) {
			fill(f, 1020, 18_000, 980)
			f.each(func(p *admin.Partition) { p.Bytes /= 20 })
		}, "warning"},
		{"95% of a few tiny ones, in two", func(f *fixture) { tinyPair(f, 0) }, "warning: Partition 0 took 95%"},
		{"more than a run without keys", func(f *fixture) {
			fill(f, among(12, 25, map[int]int{10: 30_000})...)
			sampleOf(f.orders.Partitions[10]).Add(nil, false)
		}, "warning"},
		{"tiny records", func(f *fixture) { one(f); f.orders.Partitions[7].Bytes = 50_000 }, found},
		{"compacted", func(f *fixture) {
			one(f)
			f.orders.Settings.Compacted, f.orders.Partitions[7].Bytes = true, 100
		}, found},
		{"old", func(f *fixture) { one(f); stamp(f, now.Add(-30*admin.Day)) }, found},
		{"in the future", func(f *fixture) { one(f); stamp(f, now.Add(admin.Day)) }, found},
		{"undated", func(f *fixture) { one(f); stamp(f, time.Time{}) }, found},
		{"expired", func(f *fixture) { one(f); f.orders.Partitions[7].Log.Start = 50_000 }, found},
		{"in bytes only", func(f *fixture) {
			fill(f, among(12, 1000, nil)...)
			f.orders.Partitions[7].Bytes *= 100
		}, "warning: Partition 7 took 90% of the bytes"},
		{"loaded one partition after another", func(f *fixture) {
			grow(f, 1, 12, 500)
			*f.orders.HeadStart = f.orders.Partitions[0].Log.End
		}, "warning: Partition 0"},
		{"hot from the start", func(f *fixture) { grow(f, 3, 12, 500); *f.orders.HeadStart = 3 }, "warning"},
		{"hot among the new", func(f *fixture) {
			grow(f, 6, 12, 100)
			recorded(f, 6, 12)
			write(f.orders.Partitions[9], 24*20_000, time.Hour, 0)
		}, "warning: Partition 9 took 98% of the records of the last day in partitions 6-11"},
		{"the first 3 of 12 on Partita", func(f *fixture) { grow(f, 3, 12, 0); f.Software = admin.Partita }, "warning"},

		{"even", func(f *fixture) { fill(f, among(12, 4000, nil)...) }, passed},
		{"a little more of very many", func(f *fixture) { fill(f, among(12, 1e8, map[int]int{7: 1.2e8})...) }, passed},
		{"grown on Partita", func(f *fixture) { grow(f, 2, 12, 0); recorded(f, 2, 12) }, passed},
		{"grown on Kafka, and written since", func(f *fixture) { grow(f, 3, 12, 500) }, passed},
		{"narrowed", func(f *fixture) {
			fill(f, slices.Concat(among(3, 50_000, nil), among(9, 100, nil))...)
			recorded(f, 12, 3)
			f.orders.Retired = 9
		}, passed},
		{"one partition trimmed", func(f *fixture) {
			log := f.orders.Partitions[7].Log
			log.Start, log.First = log.End-1000, now.Add(-time.Second)
			for age := range log.At {
				log.At[age] = log.Start
			}
		}, passed},
		{"one partition not compacted yet", func(f *fixture) {
			f.orders.Settings.Compacted = true
			f.orders.Partitions[7].Bytes *= 100
		}, passed},
		{"the offsets topic", func(f *fixture) { one(f); f.orders.Name = "__consumer_offsets" }, "not applicable"},
		{"empty", func(f *fixture) { fill(f, 0, 0, 0) }, "not applicable"},

		{"grown on Kafka", func(f *fixture) { grow(f, 4, 12, 0) }, unsure + "the first partitions"},
		{"grown from one", func(f *fixture) { grow(f, 1, 6, 500); recorded(f, 1, 6) }, unsure + "grown from one"},
		{"one batch", func(f *fixture) { fill(f, among(12, 0, map[int]int{7: 600})...) }, unsure + "uneven"},
		{"one batch, or one key", func(f *fixture) {
			fill(f, among(12, 0, map[int]int{7: 600})...)
			f.Gaps = map[admin.Source]admin.Gap{admin.Samples: {Reason: "needs --sample"}}
		}, unsure + mayBeOneRun},
		{"a long run, and the start of the next", func(f *fixture) { tinyPair(f, turn) }, unsure + "uneven"},
		{"one large record", func(f *fixture) {
			fill(f, among(12, 100, nil)...)
			f.orders.Partitions[7].Bytes += 1 << 20
		}, unsure + "uneven"},
		{"librdkafka's turns", func(f *fixture) {
			fill(f, 0, 1e4, 0, 0, 2e4, 1e4, 0, 0, 0, 0, 1e4, 0)
			for i, n := range []int{4, 10, 1, 5} {
				f.orders.Partitions[n].Log.First = now.Add(time.Duration(i)*turn - time.Minute)
			}
		}, unsure + "uneven"},
		{"a bulk load by kcat", func(f *fixture) {
			fill(f, 3596, 699, 4922, 5533, 19_344, 669, 694, 9253, 695, 733, 3154, 708)
		}, unsure + "uneven"},
		{"librdkafka's queue and first run, sampled", func(f *fixture) {
			fill(f, among(12, 25, map[int]int{10: 2728})...)
			f.each(func(p *admin.Partition) { p.Bytes /= 10 })
			sampleOf(f.orders.Partitions[10]).Add(nil, false)
		}, unsure + "uneven"},
		{"a run and two strays", func(f *fixture) { fill(f, 3, 600, 3) }, unsure + "uneven"},
		{"offline", func(f *fixture) { one(f); f.orders.Partitions[7].Log = nil }, unsure + "a partition's offsets"},
		{"sizes denied", func(f *fixture) {
			f.Gaps = map[admin.Source]admin.Gap{admin.LogDirs: {Reason: "denied"}}
			f.each(func(p *admin.Partition) { p.Bytes = 0 })
		}, unsure + "only records were counted, and not bytes, as denied"},
	} {
		f := newFixture()
		c.change(f)
		if got := verdictOf(f.diagnose(), HotPartition); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestSampleTellsGrowthFromSkew(t *testing.T) {
	for count, want := range map[int32]string{4: "passed", 12: "warning"} {
		f := newFixture()
		grow(f, 4, 12, 0)
		produce(f.orders, partitioner.Murmur2, count, "user-", 2000)
		for _, p := range f.orders.Partitions[4:] {
			p.Sample = nil
		}
		if got := verdictOf(f.diagnose(), HotPartition); !strings.HasPrefix(got, want) {
			t.Errorf("with keys placed among %d: got %q, want %q", count, got, want)
		}
	}
}

func TestFairProducersAreHardlyEverBlamed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, lump := range map[string]int{"single records": 1, "Java's batches": 160, "franz-go's batches": 650} {
		blamed := 0
		for range 300 {
			records := make([]int, []int{2, 3, 6, 12, 48}[random.IntN(5)])
			for range 1 + random.IntN(10*len(records)) {
				records[random.IntN(len(records))] += lump
			}
			f := newFixture()
			f.Software = admin.Partita
			fill(f, records...)
			if f.diagnose().Coverage[19].Status == Failed {
				blamed++
			}
		}
		if blamed > 1 {
			t.Errorf("%s: %d of 300 fair topics were called skewed", name, blamed)
		}
	}
}
