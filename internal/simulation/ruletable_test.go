package simulation

const (
	tooRare        = "it matters only in a race that random faults seldom bring about"
	noTransactions = "no simulated client uses transactions"
)

// rules are those that Kafka learned by losing data, by the number of their KIP.
var rules = []rule{
	{
		name: "101 never cut to the watermark", file: "replica/partition.go", test: "TestFollowerKeepsRecordsAboveItsWatermark",
		old:  "// Whoever sees the log and then takes the lock finds the leadership too.",
		with: "bounds, _ := l.Records().Bounds(); _ = l.Truncate(bounds.Watermark, now())",
	},
	{
		name: "101 cut where the epoch ended", file: "replica/subscription.go", test: "TestDivergentTailIsCut",
		old: "(epoch < s.request.LastEpoch || end < s.request.End)", with: "bounds.End < s.request.End",
	},
	{
		name: "101 a restart begins an epoch", file: "controller/draft.go", test: "TestDecisions/restart",
		old: "if p.newEpoch || p.Leader != from.Leader {", with: "if p.Leader != from.Leader {",
	},
	{
		name: "279 step back until both agree", file: "replica/subscription.go", test: "TestFollowerStepsBackThroughEpochs",
		old: "epoch < s.request.LastEpoch || ", with: "",
	},
	{
		name: "320 reads check the epoch", file: "replica/partition.go", test: "TestReadsCheckTheLeaderEpoch",
		old: "p.use(p.checkLeader(epoch))", with: "p.use(p.checkLeader(kafka.NoEpoch))",
	},
	{
		name: "320 copying checks the epoch", file: "replica/subscription.go", test: "TestFollowerInAnotherEpochGetsNothing",
		old: ".lead(s.request.Epoch)", with: ".lead(kafka.NoEpoch)",
		unseen: "the check of where epochs ended stands behind it",
	},
	{
		name: "207 no latest offset below the epoch", file: "replica/read.go", test: "TestNewLeaderShowsNoLowerLatestOffset",
		old: "case bounds.Watermark < p.epochStart():", with: "case false:",
	},
	{
		name: "207 joiners reach the epoch", file: "replica/leadership.go", test: "TestJoinerMustReachTheEpochsStart",
		old: " && f.synced >= l.epochStart", with: "",
		unseen: tooRare,
	},
	{
		name: "497 changes name the partition epoch", file: "controller/isr.go", test: "TestDecisions/kip497",
		old: " || p.PartitionEpoch != change.PartitionEpoch", with: "",
		unseen: tooRare,
	},
	{
		name: "497 wait for the old set", file: "replica/leadership.go", test: "TestWatermarkWaitsForBothSetsOfAPendingChange",
		old: "return l.inISR(f) || f.awaited ||", with: "return l.inISR(f) && l.proposal == nil || f.awaited ||",
	},
	{
		name: "497 wait for the new set", file: "replica/leadership.go", test: "TestWatermarkWaitsForBothSetsOfAPendingChange",
		old: " || l.proposal != nil && slices.Contains(l.proposal.isr, f.node)", with: "",
	},
	{
		name: "841 inactive nodes do not join", file: "controller/isr.go", test: "TestDecisions/kip841",
		old: "if !node.Active() ||", with: "if node == nil ||",
		unseen: "the controller drops such a node again in the same decision",
	},
	{
		name: "841 inactive nodes are not elected", file: "controller/settle.go", test: "TestDecisions/kip841",
		old: "case !node.Active():", with: "case node == nil:",
	},
	{
		name: "903 earlier runs do not join", file: "controller/isr.go", test: "TestDecisions/kip903",
		old: " || !slices.Contains(change.Joining, Joiner{id, node.Epoch})", with: "",
		unseen: tooRare,
	},
	{
		name: "890 a transaction begins with the coordinator's word", file: "api/produce_txn.go", test: "TestATransactionBeginsWithTheCoordinatorsWord", in: "node",
		old: "receipt, err := &batches[i], noReceipt, refusals[i]", with: "receipt, err := &batches[i], noReceipt, error(nil); _ = refusals",
		unseen: noTransactions,
	},
	{
		name: "890 a marker voids that word", file: "log/transactions.go", test: "TestAWriteThatItsMarkerOvertakesIsRefused",
		old: " || guard.Proof == kafka.Verified && p != nil && p.markerEnd > guard.Since", with: "",
		unseen: noTransactions,
	},
	{
		name: "890 so does a new leader epoch", file: "replica/append.go", test: "TestAGuardEndsWithItsLeaderEpoch",
		old: "w.Guard.Epoch != p.state.LeaderEpoch", with: "false",
		unseen: noTransactions,
	},
	{
		name: "890 a late marker ends nothing", file: "log/transactions.go", test: "TestTheSecondGenerationFencesByEpoch",
		old: "m.Bumped && ", with: "false && ",
		unseen: noTransactions,
	},
	{
		name: "966 the watermark stands still", file: "replica/leadership.go", test: "TestWatermarkStandsStillBelowTheMinimum",
		old: "if l.belowMinimum() {", with: "if false {",
	},
	{
		name: "966 dropped replicas stay electable", file: "controller/settle.go", test: "TestDecisions/kip966_eligible",
		old: "p.Eligible = without(p.complete(), p.ISR...)", with: "p.Eligible = nil",
	},
	{
		name: "966 a new directory is not electable", file: "controller/nodes.go", test: "TestDecisions/kip966_lost",
		old: "earlier.Directory != node.Directory", with: "false",
	},
	{
		name: "966 a damaged replica is not electable", file: "controller/isr.go", test: "TestDecisions/damage",
		old: "p.disqualify(node)", with: "p.leave(node)",
	},
	{
		name: "966 a crash without sync is noticed", file: "store/unsynced.go", test: "TestOnlyACrashWithoutSyncMayHaveLost",
		old: "s.markUnsynced(!s.sync)", with: "s.markUnsynced(false)",
	},
	{
		name: "966 a crash without sync is not electable", file: "controller/lifecycle.go", test: "TestLongestLogLeadsAfterEveryNodeLostData",
		old: "d.registerNode(node, c.options.MayHaveLostData)", with: "d.registerNode(node, false)",
	},
	{
		name: "966 wait for every report", file: "controller/settle.go", test: "TestDecisions/kip966_longest",
		old: "p.Awaited = without(among(p.Replicas, p.Awaited), p.ISR...)", with: "p.Awaited = nil",
		unseen: tooRare,
	},
	{
		name: "966 elect the highest epoch", file: "controller/recovery.go", test: "TestDecisions/kip966_longest",
		old: "cmp.Compare(a.epoch, b.epoch), ", with: "",
	},
	{
		name: "966 elect the highest end", file: "controller/recovery.go", test: "TestDecisions/kip966_longest",
		old: ", cmp.Compare(a.end, b.end)", with: "",
	},
	{
		name: "966 log the possible loss", file: "controller/elect.go", test: "TestDecisions/kip966_longest",
		old: `d.note(slog.LevelWarn, "elected a leader that may lack`, with: `new(decision).note(slog.LevelWarn, "elected a leader that may lack`,
		unseen: "it changes only what is logged",
	},
	{
		name: "966 an operator can override", file: "controller/elect.go", test: "TestDecisions/kip966_override",
		old: `d.electDespiteLoss(p, leader, "an operator asked for an unclean election")`, with: "",
		unseen: "every simulated node comes back",
	},
}
