package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
)

var now = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

const daily = 28_800 // records in a partition each day: one every 3 s, or 100 in five minutes

// fixture is a healthy cluster for a test to make ill: three brokers, and a topic that a group keeps up with.
type fixture struct {
	*admin.Snapshot
	Config
	orders  *admin.Topic
	billing *admin.Group
}

func newFixture() *fixture {
	f := &fixture{
		Snapshot: &admin.Snapshot{Taken: now, Software: admin.Kafka, CapsMinISR: true},
		Config:   Config{Address: "kafka:9092", Plan: []PlannedTopic{}},
	}
	for id := range int32(3) {
		f.Brokers = append(f.Brokers, &admin.Broker{
			ID: id + 1, Dirs: []admin.LogDir{{Path: "/data", TotalBytes: 1e12, UsableBytes: 5e11}},
		})
	}
	f.orders = f.topic("orders", 12, 3)
	f.billing = &admin.Group{Name: "billing", State: "Stable", Consumer: true, Assignor: "range"}
	f.Groups = []*admin.Group{f.billing}
	f.consume(3, f.orders)
	return f
}

// topic adds or replaces one that has had steady traffic for two days.
func (f *fixture) topic(name string, partitions, replicas int) *admin.Topic {
	t := &admin.Topic{
		Name: name,
		Settings: &admin.Settings{
			MinISR: (replicas + 1) / 2, Retention: admin.Week, SegmentBytes: 1 << 30, SegmentAge: admin.Week,
		},
	}
	for number := range int32(partitions) {
		p := &admin.Partition{Number: number, Leader: number%3 + 1}
		for i := range int32(replicas) {
			p.Replicas = append(p.Replicas, (number+i)%3+1)
		}
		p.ISR = slices.Clone(p.Replicas)
		write(p, daily, 2*admin.Day, 0)
		t.Partitions = append(t.Partitions, p)
	}
	f.Topics = append(slices.DeleteFunc(f.Topics, func(t *admin.Topic) bool { return t.Name == name }), t)
	slices.SortFunc(f.Topics, func(x, y *admin.Topic) int { return strings.Compare(x.Name, y.Name) })
	return t
}

// write gives a partition records of 100 bytes at a steady rate, between two ages.
func write(p *admin.Partition, aDay int, from, until time.Duration) {
	at := func(age time.Duration) kafka.Offset {
		return kafka.Offset(float64(aDay) * (from - min(max(age, until), from)).Seconds() / admin.Day.Seconds())
	}
	p.Log = &admin.Log{Stable: at(0), End: at(0), At: map[time.Duration]kafka.Offset{}}
	p.Bytes = 100 * int64(at(0))
	if aDay > 0 {
		p.Log.First = now.Add(-from)
	}
	for _, age := range []time.Duration{admin.Behind, admin.Week / 5 * 4, admin.Week} {
		p.Log.At[age] = at(age)
	}
	for age := time.Hour; age <= admin.Day; age += time.Hour {
		p.Log.At[age] = at(age)
	}
}

// consume deals each topic out from the first member on, and commits its ends.
func (f *fixture) consume(members int, topics ...*admin.Topic) {
	g := f.billing
	g.Members, g.Commits = nil, map[string]map[int32]kafka.Offset{}
	for i := range members {
		g.Members = append(g.Members, admin.Member{
			ID: fmt.Sprint(i), Subscribed: names(topics), Assigned: map[string][]int32{},
		})
	}
	for _, t := range topics {
		g.Commits[t.Name] = map[int32]kafka.Offset{}
		for i, p := range t.Partitions {
			g.Commits[t.Name][p.Number] = p.Log.End
			if members > 0 {
				assigned := g.Members[i%members].Assigned
				assigned[t.Name] = append(assigned[t.Name], p.Number)
			}
		}
	}
}

// lag sets the group that many records back on some partitions of orders, or else on all.
func (f *fixture) lag(records kafka.Offset, partitions ...int32) {
	for _, p := range f.Topic("orders").Partitions {
		if len(partitions) == 0 || slices.Contains(partitions, p.Number) {
			f.billing.Commits["orders"][p.Number] = p.Log.End - records
		}
	}
}

// watch adds earlier looks. In each half of the time, each partition on which the group lags was written and read by
// so much.
func (f *fixture) watch(over time.Duration, written, read kafka.Offset) {
	const looks = 30
	for steps := kafka.Offset(looks); steps > 0; steps-- {
		look, group := *f.Snapshot, *f.billing
		look.Taken = now.Add(-over / looks * time.Duration(steps))
		look.Earlier = nil
		look.Topics = nil
		look.Groups = []*admin.Group{&group}
		group.Commits = map[string]map[int32]kafka.Offset{}
		for _, t := range f.Topics {
			then, commits := &admin.Topic{Name: t.Name}, maps.Clone(f.billing.Commits[t.Name])
			for _, p := range t.Partitions {
				partition, log := *p, *p.Log
				if commit, ok := commits[p.Number]; ok && commit < log.End {
					log.End -= steps * written * 2 / looks
					log.Stable -= steps * written * 2 / looks
					commits[p.Number] = commit - steps*read*2/looks
				}
				partition.Log = &log
				then.Partitions = append(then.Partitions, &partition)
			}
			look.Topics, group.Commits[t.Name] = append(look.Topics, then), commits
		}
		f.Earlier = append(f.Earlier, &look)
	}
}

// kill stops a broker. Other replicas in sync take over its partitions.
func (f *fixture) kill(id int32) {
	f.Brokers = slices.DeleteFunc(f.Brokers, func(b *admin.Broker) bool { return b.ID == id })
	f.each(func(p *admin.Partition) {
		p.ISR = without(p.ISR, []int32{id})
		if len(p.ISR) == 0 {
			p.Leader = -1
		} else {
			p.Leader = p.ISR[0]
		}
	})
}

func (f *fixture) each(change func(*admin.Partition)) {
	for _, t := range f.Topics {
		for _, p := range t.Partitions {
			change(p)
		}
	}
}

// place puts a partition on those brokers, all in sync.
func place(p *admin.Partition, replicas ...int32) {
	p.Replicas = replicas
	p.ISR = slices.Clone(replicas)
	p.Leader = replicas[0]
}

func sampleOf(p *admin.Partition) *admin.Sample {
	if p.Sample == nil {
		p.Sample = &admin.Sample{}
	}
	return p.Sample
}

// produce samples the keys prefix0, prefix1 and so on, placed by a hash among that many partitions.
func produce(t *admin.Topic, h partitioner.Hash, partitions int32, prefix string, keys int) {
	for i := range keys {
		key := fmt.Append(nil, prefix, i)
		sampleOf(t.Partitions[h.Partition(key, partitions)]).Add(key, false)
	}
}

// stray samples keys that another hash places, and murmur2 would have placed elsewhere.
func stray(t *admin.Topic, h partitioner.Hash, keys int) {
	count := int32(len(t.Partitions))
	for i := 0; keys > 0; i++ {
		if key := fmt.Append(nil, "stray", i); h.Partition(key, count) != partitioner.Murmur2.Partition(key, count) {
			sampleOf(t.Partitions[h.Partition(key, count)]).Add(key, false)
			keys--
		}
	}
}

// heat gives partition 4 of orders so many times the others' traffic, and the group keeps up.
func (f *fixture) heat(times float64) *admin.Partition {
	hot := f.orders.Partitions[4]
	write(hot, int(times*daily), 2*admin.Day, 0)
	f.lag(0)
	return hot
}

func (f *fixture) diagnose() *Report { return Diagnose(f.Snapshot, f.Config) }

// outline writes "error offline+under-replicated, warning min-isr", leaving out the notes of other rules than one.
func outline(r *Report, rule RuleID) string {
	var all []string
	for _, f := range r.Findings {
		text, concerned := string(f.Severity)+" "+string(f.Rule), f.Rule == rule
		for _, related := range f.Related {
			text, concerned = text+"+"+string(related.Rule), concerned || related.Rule == rule
		}
		if concerned || f.Severity != Info {
			all = append(all, text)
		}
	}
	return strings.Join(all, ", ")
}

// prose joins everything that the findings say.
func prose(r *Report) string {
	var all []string
	for _, f := range r.Findings {
		all = append(append(all, f.Subject.String(), f.Summary, f.Consequence, string(f.Fix.Risk), f.Fix.Advice),
			f.Fix.Commands...)
		for _, related := range f.Related {
			all = append(all, related.Summary)
		}
	}
	return strings.Join(all, "\n")
}
