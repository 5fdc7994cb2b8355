package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/tools/admin"
)

func TestEmptyClusterPassesOnlyRulesAboutBrokers(t *testing.T) {
	f := newFixture()
	f.Topics, f.Groups = nil, nil
	f.watch(admin.Behind, 0, 0)
	for _, c := range f.diagnose().Coverage {
		ofBrokers := slices.Contains([]RuleID{ReplicaLimit, DiskUsage, LeftoverThrottle}, c.Rule)
		if (c.Status == Passed) != ofBrokers || !ofBrokers && c.Reason == nil {
			t.Errorf("got %+v", c)
		}
	}
}

func TestWhatWasNotJudgedDoesNotPass(t *testing.T) {
	for _, c := range []struct {
		reason string
		change func(*fixture)
		rules  []RuleID
	}{
		{"a rebalance", func(f *fixture) { f.billing.State = "PreparingRebalance"; f.watch(time.Minute, 0, 0) },
			[]RuleID{IdleMembers, RangeAssignor, UnownedPartitions, TooFewPartitions}},
		{"a reassignment", func(f *fixture) { f.Reassigning = true }, []RuleID{BrokerImbalance, LeftoverThrottle}},
		{"a broker is down", func(f *fixture) { f.Software = admin.Partita; f.kill(3) },
			[]RuleID{BrokerImbalance, DiskUsage, DamagedRecords}},
		{"no leader", func(f *fixture) { f.orders.Partitions[0].Leader = -1 }, []RuleID{UnderReplicated}},
		{"offsets are unknown", func(f *fixture) { f.watch(time.Minute, 0, 0); f.orders.Partitions[0].Log = nil },
			[]RuleID{GroupLag, RetentionLoss, HotPartition, UnusedPartitions}},
		{"no commit", func(f *fixture) { f.watch(time.Minute, 0, 0); delete(f.billing.Commits["orders"], 3) },
			[]RuleID{GroupLag, RetentionLoss}},
		{"stand still", func(f *fixture) { f.consume(12, f.orders); f.lag(1000); f.watch(5*time.Second, 50, 0) },
			[]RuleID{GroupLag, TooFewPartitions}},
		{"no timestamps", func(f *fixture) {
			f.consume(3, f.topic("orders", 24, 3))
			f.lag(50)
			stamp(f, time.Time{})
			planned(f, PlannedTopic{Name: "orders", PeakRecords: 1})
		}, []RuleID{RetentionLoss, UnusedPartitions, PlanDrift}},
		{"no size of a disk", func(f *fixture) { f.Brokers[0].Dirs[0].TotalBytes = -1 }, []RuleID{DiskUsage}},
		{"names no rack", func(f *fixture) { racks(f, "a", "b") }, []RuleID{RackSpread}},
		{"hidden", func(f *fixture) {
			f.Gaps = map[admin.Source]admin.Gap{admin.TopicList: {Reason: "hidden", Partial: true}}
		}, []RuleID{Offline, MinISR, HotPartition, AwkwardCount}},
		{"hidden", func(f *fixture) {
			f.Gaps = map[admin.Source]admin.Gap{admin.GroupList: {Reason: "hidden", Partial: true}}
		}, []RuleID{IdleMembers, RetentionLoss, UnusedPartitions}},
	} {
		f := newFixture()
		c.change(f)
		report := f.diagnose()
		for _, rule := range c.rules {
			if got := verdictOf(report, rule); !strings.HasPrefix(got, "skipped") || !strings.Contains(got, c.reason) {
				t.Errorf("%s: got %q, want it skipped for %q", rule, got, c.reason)
			}
		}
	}
}
