package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/tools/plan"
)

// The generators draw whole numbers, so that the checks are exact and share no arithmetic with the planner.
// Rates are in KB/s, and shares in percent.

type drawnGroup struct{ rate, consumers, most, outage, drain int }

type drawnTopic struct {
	peak, producer, use, replicas, current, join int
	keyed                                        bool
	groups                                       []drawnGroup
}

func sometimes(t *rapid.T, name string, least, most int) int {
	return rapid.OneOf(rapid.Just(0), rapid.IntRange(least, most)).Draw(t, name)
}

func optional(format string, value int) string {
	if value == 0 {
		return ""
	}
	return fmt.Sprintf(" "+format, value)
}

var topics = rapid.Custom(func(t *rapid.T) drawnTopic {
	d := drawnTopic{
		peak: rapid.IntRange(1, 500_000).Draw(t, "peak"), producer: rapid.IntRange(2000, 100_000).Draw(t, "producer"),
		use: rapid.IntRange(30, 100).Draw(t, "use"), replicas: rapid.IntRange(1, 4).Draw(t, "replicas"),
		current: sometimes(t, "current", 1, 16), join: sometimes(t, "join", 1, 2),
	}
	d.keyed = d.join > 0 || rapid.Bool().Draw(t, "keyed")
	for range rapid.IntRange(0, 2).Draw(t, "groups") {
		g := drawnGroup{
			rate: rapid.IntRange(2000, 100_000).Draw(t, "rate"), consumers: sometimes(t, "consumers", 1, 8),
			most: sometimes(t, "most", 8, 16),
		}
		g.outage = sometimes(t, "outage", 1, 120)
		if g.outage > 0 {
			g.drain = rapid.IntRange(30, 240).Draw(t, "drain")
		}
		d.groups = append(d.groups, g)
	}
	return d
})

func (d drawnTopic) String() string {
	parts := []string{
		fmt.Sprintf("throughput=%dKB/s producer_rate=%dKB/s utilization=%d%% replicas=%d retention=1d keys=%s",
			d.peak, d.producer, d.use, d.replicas,
			map[bool]string{true: "ordered", false: "none"}[d.keyed]) + optional("current_partitions=%d", d.current) +
			optional("join=set%d", d.join),
	}
	for i, g := range d.groups {
		parts = append(parts,
			fmt.Sprintf("group=g%d consumer_rate=%dKB/s", i, g.rate)+optional("consumers=%d", g.consumers)+
				optional("max_consumers=%d", g.most)+optional("outage=%dmin", g.outage)+
				optional("drain=%dmin", g.drain))
	}
	return strings.Join(parts, " | ")
}

// keepsUp reports whether the busiest of so many members carries its partitions, steadily and after an outage.
func (d drawnTopic) keepsUp(g drawnGroup, partitions, members int) bool {
	held := (partitions + members - 1) / members
	return held*d.peak*100 <= partitions*g.rate*d.use && held*d.peak*(g.drain+g.outage) <= partitions*g.rate*g.drain
}

func (d drawnTopic) fits(partitions int) bool {
	return d.peak*100 <= partitions*d.producer*d.use &&
		!slices.ContainsFunc(d.groups, func(g drawnGroup) bool { return !d.keepsUp(g, partitions, partitions) })
}

func require(t *rapid.T, holds bool, format string, args ...any) {
	t.Helper()
	if !holds {
		t.Fatalf(format, args...)
	}
}

func drawPlan(t *rapid.T, cluster string) ([]drawnTopic, plan.Plan) {
	drawn := rapid.SliceOfN(topics, 1, 3).Draw(t, "topics")
	texts := make([]string, len(drawn))
	for i, d := range drawn {
		texts[i] = cluster + " " + d.String()
	}
	result, err := plan.Make(sheetOf(texts...))
	require(t, err == nil, "%v", err)
	return drawn, result
}

func TestAPlanMeetsItsTopicsConstraints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		drawn, result := drawPlan(t,
			"priced="+fmt.Sprint(rapid.Bool().Draw(t, "priced"))+
				optional("broker_count=%d", sometimes(t, "brokers", 4, 9)))
		joined := map[int]int{}
		for i, d := range drawn {
			topic := result.Topics[i]
			count, floor := topic.Partitions, topic.MinPartitions
			require(t, d.fits(floor) && (floor == 1 || !d.fits(floor-1)), "%d is not the floor", floor)
			require(t, d.fits(count) && count >= d.current, "%d partitions are too few", count)
			require(t, !d.keyed || d.current == 0 || count%d.current == 0, "%d is no multiple of %d", count, d.current)
			require(t, d.join == 0 || joined[d.join] == 0 || joined[d.join] == count, "a join has %d and %d",
				joined[d.join], count)
			joined[d.join] = count
			kept := slices.ContainsFunc(drawn, func(other drawnTopic) bool { return other.current == count })
			require(t, kept || count != 1 && count != 3, "%d was not pinned", count)

			feasible := true
			for j, g := range d.groups {
				members := *topic.Groups[j].Consumers
				require(t, members <= count && d.keepsUp(g, count, members), "%d members cannot share %d partitions",
					members, count)
				require(t, members == max(1, g.consumers) || !d.keepsUp(g, count, members-1), "%d members are too many",
					members)
				require(t, kept || g.consumers == 0 || count%g.consumers == 0, "%d is no multiple of %d consumers",
					count, g.consumers)
				possible := g.most == 0 || d.keepsUp(g, g.most, g.most)
				require(t, !possible || g.most == 0 || members <= g.most, "%d members, where %d could do",
					members, g.most)
				feasible = feasible && possible
			}
			require(t, feasible == (len(topic.Problems) == 0), "problems: %v", topic.Problems)
		}
	})
}

func TestAPlanHasTheFewestBrokersThatSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		network := rapid.IntRange(50_000, 2_000_000).Draw(t, "network")
		disk := rapid.IntRange(50_000, 2_000_000).Draw(t, "disk")
		size, limit := rapid.IntRange(1, 20).Draw(t, "size"), rapid.IntRange(100, 4000).Draw(t, "limit")
		racks, failed := rapid.IntRange(1, 4).Draw(t, "racks"), rapid.IntRange(0, 2).Draw(t, "failed")
		failedRacks := rapid.IntRange(0, racks-1).Draw(t, "failedRacks")
		drawn, result := drawPlan(t, fmt.Sprintf("network=%dKB/s disk_bandwidth=%dKB/s disk_size=%dTB "+
			"replica_limit=%d racks=%d failed_brokers=%d failed_racks=%d",
			network, disk, size, limit, racks, failed, failedRacks))

		var in, out, io, stored, replicas, widest int
		for i, d := range drawn {
			in += d.peak * d.replicas
			out += d.peak * (d.replicas - 1 + max(1, len(d.groups)))
			io += d.peak * (d.replicas + 1)
			storage := int(*result.Topics[i].StorageBytes)
			require(t, storage > d.peak*1000*86400*d.replicas, "%d bytes do not hold a day", storage)
			stored += storage
			replicas += result.Topics[i].Partitions * d.replicas
			widest = max(widest, d.replicas)
		}
		fits := func(brokers int) bool {
			left := brokers - brokers/racks*failedRacks - failed
			return brokers >= widest && left > 0 && 10*max(in, out) <= 8*left*network && 10*io <= 8*left*disk &&
				stored <= left*size*8e11 && replicas+100*min(3, widest) <= left*limit
		}
		brokers := result.Cluster.Brokers
		require(t, brokers%racks == 0 && fits(brokers) && !fits(brokers-racks), "%d brokers are not the fewest: %q",
			brokers, result.Cluster.Explanation)
	})
}
