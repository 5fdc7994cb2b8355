package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/tools/admin"
)

// RuleID names a rule, for ever.
type RuleID string

// The rules, in the order of their numbers.
const (
	Offline            RuleID = "offline"
	UnderReplicated    RuleID = "under-replicated"
	FewReplicas        RuleID = "few-replicas"
	MinISR             RuleID = "min-isr"
	UncleanElection    RuleID = "unclean-election"
	RackSpread         RuleID = "rack-spread"
	BrokerImbalance    RuleID = "broker-imbalance"
	PreferredLeaders   RuleID = "preferred-leaders"
	ReplicaLimit       RuleID = "replica-limit"
	DiskUsage          RuleID = "disk-usage"
	LeftoverThrottle   RuleID = "leftover-throttle"
	SegmentCount       RuleID = "segment-count"
	IdleMembers        RuleID = "idle-members"
	RangeAssignor      RuleID = "range-assignor"
	UnownedPartitions  RuleID = "unowned-partitions"
	GroupLag           RuleID = "group-lag"
	RetentionLoss      RuleID = "retention-loss"
	TooFewPartitions   RuleID = "too-few-partitions"
	HangingTransaction RuleID = "hanging-transaction"
	HotPartition       RuleID = "hot-partition"
	SkewCause          RuleID = "skew-cause"
	MixedHashes        RuleID = "mixed-hashes"
	SplitKeys          RuleID = "split-keys"
	JoinMismatch       RuleID = "join-mismatch"
	KeylessRecords     RuleID = "keyless-records"
	UnusedPartitions   RuleID = "unused-partitions"
	PlanDrift          RuleID = "plan-drift"
	AwkwardCount       RuleID = "awkward-count"
	DamagedRecords     RuleID = "damaged-records"
	StuckResize        RuleID = "stuck-resize"
	OrderBreach        RuleID = "order-breach"
	CountMisfit        RuleID = "count-misfit"
	StreamsTopics      RuleID = "streams-topics"
	BucketUploads      RuleID = "bucket-uploads"
)

// Rule is one check.
type Rule struct {
	ID     RuleID         `json:"rule"`
	Number int            `json:"number"`
	Title  string         `json:"title"`
	Needs  []admin.Source `json:"needs"` // it is skipped without one of these
	Uses   []admin.Source `json:"uses"`  // it sees more with these

	check func(*audit)
}

// Rules returns every rule, by number.
func Rules() []Rule {
	type from = []admin.Source
	rules := []Rule{
		{
			ID: Offline, Title: "A partition has no leader, or a log directory has failed", Uses: from{admin.LogDirs},
			check: checkOffline,
		},
		{
			ID: UnderReplicated, Title: "Replicas are out of sync",
			Uses:  from{admin.TopicSettings, admin.Reassignments},
			check: checkUnderReplicated,
		},
		{ID: FewReplicas, Title: "A topic has fewer than three replicas", check: checkFewReplicas},
		{
			ID: MinISR, Title: "min.insync.replicas does not fit the replica count", Needs: from{admin.TopicSettings},
			check: checkMinISR,
		},
		{
			ID: UncleanElection, Title: "A replica that is out of sync may lead", Needs: from{admin.TopicSettings},
			check: checkUnclean,
		},
		{
			ID: RackSpread, Title: "A partition's replicas share a rack", Uses: from{admin.Reassignments},
			check: checkRacks,
		},
		{
			ID: BrokerImbalance, Title: "A broker has more than its share of replicas, leaders or bytes",
			Uses: from{admin.Reassignments, admin.LogDirs}, check: checkBalance,
		},
		{ID: PreferredLeaders, Title: "Partitions are not led by their preferred broker", check: checkPreferredLeaders},
		{
			ID: ReplicaLimit, Title: "A broker or the cluster has too many partitions",
			Uses:  from{admin.BrokerSettings},
			check: checkReplicaLimit,
		},
		{ID: DiskUsage, Title: "A disk is nearly full", Needs: from{admin.LogDirs}, check: checkDisks},
		{
			ID: LeftoverThrottle, Title: "A throttle outlasted its reassignment",
			Needs: from{admin.TopicSettings, admin.BrokerSettings, admin.Reassignments}, check: checkThrottles,
		},
		{
			ID: SegmentCount, Title: "There are too many segments, or they roll too fast",
			Needs: from{admin.TopicSettings, admin.LogDirs}, Uses: from{admin.Offsets}, check: checkSegments,
		},
		{
			ID: IdleMembers, Title: "Members of a group have no partition", Needs: from{admin.Members},
			Uses: from{admin.Offsets, admin.Commits, admin.Samples}, check: checkIdleMembers,
		},
		{
			ID: RangeAssignor, Title: "The range assignor leaves members idle while others lag",
			Needs: from{admin.Members, admin.Offsets, admin.Commits}, check: checkRangeAssignor,
		},
		{
			ID: UnownedPartitions, Title: "A subscribed partition has no reader", Needs: from{admin.Members},
			check: checkUnowned,
		},
		{
			ID: GroupLag, Title: "A group is stuck or falling behind",
			Needs: from{admin.EarlierLooks, admin.Members, admin.Offsets, admin.Commits}, check: checkLag,
		},
		{
			ID: RetentionLoss, Title: "Unread records are about to expire, or have",
			Needs: from{admin.Offsets, admin.Commits, admin.TopicSettings}, Uses: from{admin.Members},
			check: checkRetention,
		},
		{
			ID: TooFewPartitions, Title: "A group falls behind with one partition for each member",
			Needs: from{admin.EarlierLooks, admin.Members, admin.Offsets, admin.Commits},
			Uses:  from{admin.Samples}, check: checkTooFew,
		},
		{
			ID: HangingTransaction, Title: "A transaction is open past every timeout",
			Needs: from{admin.Offsets, admin.Producers},
			Uses:  from{admin.BrokerSettings}, check: checkTransactions,
		},
		{
			ID: HotPartition, Title: "One partition takes much of a topic's traffic", Needs: from{admin.Offsets},
			Uses: from{admin.LogDirs, admin.TopicSettings, admin.Commits}, check: checkHotPartitions,
		},
		{
			ID: SkewCause, Title: "A hot key, too few keys or the partitioner causes skew",
			Needs: from{admin.Offsets, admin.Samples}, check: checkSkewCause,
		},
		{
			ID: MixedHashes, Title: "Producers of one topic hash keys differently",
			Needs: from{admin.Offsets, admin.Samples},
			Uses:  from{admin.TopicSettings}, check: checkMixedHashes,
		},
		{
			ID: SplitKeys, Title: "Keys of a compacted topic are stranded in the wrong partition",
			Needs: from{admin.Offsets, admin.Samples, admin.TopicSettings}, check: checkSplitKeys,
		},
		{
			ID: JoinMismatch, Title: "Joined topics have a key in different partitions",
			Uses:  from{admin.Samples, admin.Members},
			check: checkJoins,
		},
		{
			ID: KeylessRecords, Title: "Records have no key", Needs: from{admin.Offsets, admin.Samples},
			check: checkKeyless,
		},
		{
			ID: UnusedPartitions, Title: "A topic is far too wide, or unused",
			Needs: from{admin.Offsets, admin.Members, admin.Commits, admin.TopicSettings}, check: checkUnused,
		},
		{
			ID: PlanDrift, Title: "A topic has drifted from the plan", Needs: from{admin.PlanFile},
			Uses: from{admin.Offsets, admin.LogDirs}, check: checkPlan,
		},
		{
			ID: AwkwardCount, Title: "A partition count divides badly",
			Uses:  from{admin.Members, admin.Offsets, admin.Commits},
			check: checkCounts,
		},
		{
			ID: DamagedRecords, Title: "Records are damaged, and not healed", Needs: from{admin.Damage},
			check: checkDamagedRecords,
		},
		{ID: StuckResize, Title: "A resize is stuck", Needs: from{admin.ResizeSteps}, check: checkStuckResizes},
		{
			ID: OrderBreach, Title: "A resize let records out of key order", Needs: from{admin.ResizeSteps},
			Uses: from{admin.Members}, check: checkBreaches,
		},
		{
			ID: CountMisfit, Title: "A topic's load calls for another partition count", Needs: from{admin.Load},
			check: checkLoad,
		},
		{
			ID: StreamsTopics, Title: "Streams' internal topics do not fit its inputs",
			Needs: from{admin.Members, admin.Commits}, Uses: from{admin.TopicSettings, admin.Offsets, admin.Samples},
			check: checkStreamsTopics,
		},
		{
			ID: BucketUploads, Title: "The bucket is behind, or work with it fails", Needs: from{admin.Uploads},
			check: checkBucket,
		},
	}
	for i := range rules {
		r := &rules[i]
		switch r.ID { // what ACLs hide, no rule has judged
		case DiskUsage, BucketUploads:
		case BrokerImbalance, PreferredLeaders, ReplicaLimit:
			r.Needs = append(r.Needs, admin.EveryTopic)
		default:
			r.Needs = append(r.Needs, admin.TopicList)
		}
		if slices.Contains(r.Needs, admin.Members) || slices.Contains(r.Needs, admin.Commits) {
			r.Needs = append(r.Needs, admin.GroupList)
		}
		r.Number, r.Needs, r.Uses = i+1, filled(r.Needs), filled(r.Uses)
	}
	return rules
}

// ParseRule returns the rule with that id, in any letter case, or that number.
func ParseRule(text string) (RuleID, error) {
	id := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "_", "-")
	rules := Rules()
	isNamed := func(r Rule) bool { return string(r.ID) == id || strconv.Itoa(r.Number) == id }
	if i := slices.IndexFunc(rules, isNamed); i >= 0 {
		return rules[i].ID, nil
	}
	isClose := func(r Rule) bool { return len(id) > 2 && strings.Contains(string(r.ID), id) }
	if i := slices.IndexFunc(rules, isClose); i >= 0 {
		return "", fmt.Errorf("there is no rule %q (did you mean %s?)", text, rules[i].ID)
	}
	return "", fmt.Errorf("there is no rule %q", text)
}
