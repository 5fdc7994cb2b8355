package simulation

// tierRules keep the bucket's copy whole, and replicas from letting go of anything else.
var tierRules = []rule{
	{
		name: "tier-upload-only-committed", becomes: skipped,
		test:   "TestOnlyCommittedBatchesAreExported",
		unseen: "a round asks for no more than the high watermark either",
	},
	{
		name: "tier-deposed-leader-cannot-commit", becomes: alwaysFalse,
		test: "TestTheRoundOfADeposedLeaderIsNotCommitted", in: "node",
	},
	{
		name: "tier-one-round-at-a-time", becomes: alwaysFalse,
		test:   "TestARoundFollowsOnlyTheOneThatItHasSeen",
		unseen: tooRare,
	},
	{
		name: "tier-read-back", becomes: alwaysFalse,
		test: "TestAnObjectThatIsStoredWrongIsPutAgain", in: "node",
		unseen: "its bucket stores what it is given",
	},
	{
		name: "tier-renew-after-missed-tombstone", becomes: alwaysFalse,
		test: "TestAKeyWhoseTombstoneWasNeverUploadedLeavesTheBucket", in: "node",
		unseen: "its tombstones and markers outlast a run",
	},
	{
		name: "tier-renewal-awaits-watermark", becomes: alwaysFalse,
		test:   "TestACopyBeginsAgainOnlyIfItThenReachesAsFar",
		unseen: tooRare,
	},
	{
		name: "tier-offload-only-archived", becomes: alwaysTrue,
		test: "TestAnOutageStopsNoProducerAndSkipsNoRecord", in: "node",
	},
	{
		name: "tier-archived-aborts", becomes: alwaysFalse,
		test: "TestANewReplicaTakesProducersAndAbortsFromTheBucket", in: "node",
	},
	{
		name: "tier-adopt-producers", becomes: skipped,
		test: "TestALogThatAdoptsKnowsRetriesAndOpenTransactions",
	},
	{
		name: "tier-doubted-leader-waits", becomes: alwaysFalse,
		test: "TestTheBucketWinsOverALeaderThatHasLostRecords/tiered", in: "node",
	},
	{
		name: "tier-later-epoch-differs", becomes: alwaysFalse,
		test:   "TestWhatALogSharesWithItsArchive",
		unseen: tooRare,
	},
	{
		name: "tier-one-tidier-at-a-time", becomes: alwaysFalse,
		test:   "TestOfTwoPassesOverTheSameRowsOneCommits",
		unseen: tooRare,
	},
	{
		name: "tier-floor-refuses", becomes: alwaysFalse,
		test:   "TestWhatACollectorMayHaveDeletedIsNeverNamed",
		unseen: tooRare,
	},
	{
		name: "tier-collect-below-floor", becomes: alwaysTrue,
		test: "TestThePacksOfASlowRoundAreNotCollected", in: "node",
	},
	{
		name: "tier-check-owner", becomes: alwaysFalse,
		test: "TestAClusterDeletesNothingFromABucketThatItHasLost", in: "node",
		unseen: "nobody else claims its bucket",
	},
}
