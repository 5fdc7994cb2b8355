package doctor

import (
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// unassign takes partitions of orders away from their members.
func unassign(f *fixture, partitions ...int32) {
	for _, m := range f.billing.Members {
		m.Assigned["orders"] = without(m.Assigned["orders"], partitions)
	}
}

// grown leaves six of twelve members idle, and the commits on their partitions standing still.
func grown(f *fixture) {
	f.Software = admin.Partita
	f.consume(12, f.orders)
	unassign(f, 6, 7, 8, 9, 10, 11)
	f.lag(1000, 6, 7, 8, 9, 10, 11)
}

func withheld(f *fixture) {
	grown(f)
	f.billing.Withheld = map[string][]int32{"orders": {6, 7, 8, 9, 10, 11}}
	f.watch(admin.Behind, 50, 0)
}

// twoTopics leaves two of four members idle, while the others have a partition of each topic.
func twoTopics(f *fixture) { f.consume(4, f.topic("orders", 2, 3), f.topic("payments", 2, 3)) }

// aged makes the oldest unread record of a partition so old.
func aged(f *fixture, age time.Duration) {
	write(f.orders.Partitions[0], daily, admin.Week, 0)
	f.lag(kafka.Offset(daily*age.Hours()/24), 0)
}

func trimmed(f *fixture, unread kafka.Offset) {
	f.orders.Partitions[0].Log.Start = 2*daily - 10
	f.lag(10+unread, 0)
}

func openFor(f *fixture, age time.Duration) {
	p := f.orders.Partitions[3]
	p.Log.Stable -= 5000
	p.Producers = []admin.Producer{{ID: 7, LastWrite: now.Add(-age), OpenSince: p.Log.Stable}}
	f.lag(5000, 3)
	f.watch(admin.Behind, 0, 0)
}

var groupCases = map[RuleID][]ruleCase{
	IdleMembers: {
		{
			"two idle", func(f *fixture) { f.consume(14, f.orders) }, "info idle-members",
			"2 of its 14 members have no partition",
		},
		{
			"while the rest lag", func(f *fixture) { f.consume(13, f.orders); f.lag(1000) }, "warning idle-members",
			"moves data\nCopy orders to 24 partitions: changing its count in place could reorder 50% of its keys",
		},
		{
			"the same on Partita",
			func(f *fixture) { f.Software = admin.Partita; f.consume(13, f.orders); f.lag(1000) },
			"warning idle-members", "partita topic resize orders --to 24 -b kafka:9092",
		},
		{"a standby", func(f *fixture) { f.consume(13, f.orders); f.lag(100) }, "", ""},
		{"rebalancing", func(f *fixture) { f.consume(14, f.orders); f.billing.State = "PreparingRebalance" }, "", ""},
		{"Streams", func(f *fixture) { f.consume(14, f.orders); f.billing.Streams = true }, "", ""},
		{"withheld by a growth", func(f *fixture) { withheld(f); f.lag(1000, 0) }, "", ""},
	},
	RangeAssignor: {
		{
			"idle beside a lagging member", func(f *fixture) { twoTopics(f); f.lag(1000) },
			"warning range-assignor+idle-members", "leaves 2 members idle",
		},
		{"nobody lags", twoTopics, "", ""},
		{
			"a declared join",
			func(f *fixture) { twoTopics(f); f.lag(1000); f.Joins = [][]string{{"orders", "payments"}} },
			"warning idle-members", "topic copy payments payments-4",
		},
	},
	UnownedPartitions: {
		{
			"just released", func(f *fixture) { grown(f); f.billing.Grown = []string{"orders"} },
			"warning unowned-partitions+idle-members", "Look again in half a minute",
		},
		{
			"at one look", func(f *fixture) { unassign(f, 9, 10, 11) }, "warning unowned-partitions",
			"No member reads partitions 9-11",
		},
		{
			"within the refresh", func(f *fixture) { unassign(f, 9, 10, 11); f.watch(4*time.Minute, 0, 0) },
			"warning unowned-partitions", "",
		},
		{
			"past the refresh", func(f *fixture) { grown(f); f.watch(admin.Behind, 50, 0) },
			"error unowned-partitions+idle-members+group-lag", "",
		},
		{"withheld by a growth", withheld, "info unowned-partitions", "A resize withholds partitions 6-11"},
		{"just added, and empty", func(f *fixture) {
			unassign(f, 11)
			write(f.orders.Partitions[11], 0, 0, 0)
		}, "info unowned-partitions", "No record waits there yet"},
		{"rebalancing", func(f *fixture) { unassign(f, 11); f.billing.State = "Reconciling" }, "", ""},
	},
	GroupLag: {
		{
			"frozen for five minutes", func(f *fixture) { f.lag(5, 2); f.watch(admin.Behind, 0, 0) },
			"warning group-lag",
			"does not move on partition 2, with 5 records",
		},
		{
			"losing ground", func(f *fixture) { f.lag(1000); f.watch(time.Minute, 100, 50) }, "warning group-lag",
			"losing ground on partitions 0-11, with 12,000 records",
		},
		{"frozen for four", func(f *fixture) { f.lag(5, 2); f.watch(4*time.Minute, 0, 0) }, "", ""},
		{"catching up", func(f *fixture) { f.lag(1000); f.watch(admin.Behind, 50, 80) }, "", ""},
		{"rising by a record or two", func(f *fixture) { f.lag(90); f.watch(time.Minute, 10, 9) }, "", ""},
		{"no members", func(f *fixture) { f.consume(0, f.orders); f.lag(1000); f.watch(admin.Behind, 50, 0) }, "", ""},
		{"only markers remain", func(f *fixture) {
			f.orders.Partitions[2].Producers = make([]admin.Producer, 3)
			f.lag(3, 2)
			f.watch(admin.Behind, 0, 0)
		}, "", ""},
		{"withheld by a growth", withheld, "", ""},
	},
	RetentionLoss: {
		{
			"past 80 percent", func(f *fixture) { aged(f, 135*time.Hour) }, "warning retention-loss",
			"--set retention.ms=1209600000",
		},
		{
			"deleted unread", func(f *fixture) { trimmed(f, 500) }, "error retention-loss",
			"500 records of partition 0 were deleted",
		},
		{"abandoned", func(f *fixture) { f.consume(0, f.orders); trimmed(f, 500) }, "info retention-loss", ""},
		{"just short of 80 percent", func(f *fixture) { aged(f, 134*time.Hour) }, "", ""},
		{"deleted, but moving", func(f *fixture) { trimmed(f, 500); f.watch(time.Minute, 0, 100) }, "", ""},
		{"a marker deleted", func(f *fixture) { trimmed(f, 1) }, "", ""},
		{"compacted", func(f *fixture) { aged(f, 135*time.Hour); f.orders.Settings.Compacted = true }, "", ""},
	},
	TooFewPartitions: {
		{
			"most lose ground",
			func(f *fixture) {
				f.consume(13, f.orders)
				f.lag(1000, 0, 1, 2, 3, 4, 5, 6)
				f.watch(admin.Behind, 50, 40)
			},
			"warning too-few-partitions+idle-members+group-lag", "copy orders orders-24 --partitions 24",
		},
		{
			"half do",
			func(f *fixture) {
				f.consume(12, f.orders)
				f.lag(1000, 0, 1, 2, 3, 4, 5)
				f.watch(admin.Behind, 50, 40)
			},
			"warning group-lag", "",
		},
		{
			"there is room for members",
			func(f *fixture) { f.consume(6, f.orders); f.lag(1000); f.watch(admin.Behind, 50, 40) },
			"warning group-lag",
			"Add members",
		},
		{
			"the members hang", func(f *fixture) { f.consume(12, f.orders); f.lag(1000); f.watch(admin.Behind, 50, 0) },
			"warning group-lag", "handler that hangs",
		},
	},
	HangingTransaction: {
		{
			"past the timeout", func(f *fixture) { openFor(f, 21*time.Minute) }, "warning hanging-transaction",
			"abort --topic=orders --partition 3 --start-offset 52600",
		},
		{"stamped with an old time", func(f *fixture) {
			openFor(f, 21*time.Minute)
			f.Earlier[0].Topics[0].Partitions[3].Log.Stable--
		}, "", ""},
		{"within it", func(f *fixture) { openFor(f, 20*time.Minute) }, "", ""},
		{
			"within a longer one",
			func(f *fixture) { openFor(f, 21*time.Minute); f.Brokers[0].MaxTransactionTimeout = time.Hour }, "", "",
		},
	},
}
