package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	// saneSegmentAge is short, since retention and compaction wait for a segment to close.
	saneSegmentAge   = time.Hour
	saneSegmentBytes = 1 << 30
)

// minISRFix never lowers the setting to a single copy where there are two.
func (a *audit) minISRFix(topics []*admin.Topic, replicas, better int) Fix {
	if replicas == 2 {
		const advice = "Raise the replica count to 3. Setting it to 1 would acknowledge writes with a single copy."
		return a.reassign(advice, a.even(topics, safeReplicas), "--replicas", "3")
	}
	fix := Fix{Advice: fmt.Sprintf("Set it to %d.", better)}
	ready := keep(topics, func(t *admin.Topic) bool {
		short := func(p *admin.Partition) bool { return len(p.ISR) < better }
		return better < t.Settings.MinISR || !slices.ContainsFunc(t.Partitions, short)
	})
	if len(ready) < len(topics) {
		fix.Advice += " Where too few replicas are in sync, that would stop writes, so wait until they are."
	}
	fix.Commands = a.configure(ready, "--set", "min.insync.replicas="+strconv.Itoa(better))
	return fix
}

// segmentFix sets values, since the brokers' defaults may be the cause.
func (a *audit) segmentFix(topics []*admin.Topic) Fix {
	fix := Fix{Advice: "Raise segment.ms or segment.bytes. Retention and compaction then act later by as much."}
	for _, t := range topics {
		var flags []string
		if t.Settings.SegmentAge < minRollTime {
			flags = append(flags, "--set", fmt.Sprint("segment.ms=", saneSegmentAge.Milliseconds()))
		}
		byBytes := *t.Settings
		byBytes.SegmentAge = saneSegmentAge
		hasty := func(p *admin.Partition) bool { return a.rollTime(&byBytes, p) < minRollTime }
		if t.Settings.SegmentBytes < saneSegmentBytes && slices.ContainsFunc(t.Partitions, hasty) {
			flags = append(flags, "--set", fmt.Sprint("segment.bytes=", saneSegmentBytes))
		}
		if len(flags) > 0 {
			fix.Commands = append(fix.Commands, a.partita("topic config", t.Name, flags...))
		}
	}
	return fix
}

// electCommand is ours only where that would move no replica.
func (a *audit) electCommand() string {
	if a.Software == admin.Partita && len(a.even(a.Topics, 0)) == 0 {
		return a.partita("cluster rebalance", "")
	}
	return a.kafkaTool(leaderElection, "--election-type", "preferred", "--all-topic-partitions")
}

// hangingFix aborts nothing. A transaction that only looks old may yet commit, and would then lack these records.
func (a *audit) hangingFix(t *admin.Topic, blocked *admin.Partition) Fix {
	abort := a.kafkaTool("kafka-transactions", "abort", "--topic="+t.Name,
		"--partition", fmt.Sprint(blocked.Number), "--start-offset", fmt.Sprint(blocked.Log.Stable))
	return Fix{
		Commands: []string{a.kafkaTool("kafka-transactions", "find-hanging", "--topic="+t.Name)},
		Advice: "Ask whether its coordinator has forgotten it, since a producer may stamp records with old times. " +
			"Abort only one that the command lists, which discards its records for good: `" + abort + "`.",
	}
}

// startAtOldest commits for a stopped group, so that auto.offset.reset=latest cannot skip what partitions hold.
func (a *audit) startAtOldest(r *reading, partitions []int32) string {
	return a.partita("group reset", r.group.Name, "--to-earliest", "--topic="+r.topic.Name+":"+words.Ranges(partitions))
}

// unownedFix forces a rebalance, but first gives the group a commit wherever it has none.
func (a *audit) unownedFix(r *reading, unowned []int32) Fix {
	uncommitted := keep(unowned, func(partition int32) bool {
		_, committed := r.group.Commits[r.topic.Name][partition]
		return !committed
	})
	const check = " If that does not help, check the group's assignor."
	// Partita itself starts a group at the first record of a partition that was added.
	grown := slices.Contains(r.group.Grown, r.topic.Name)
	if len(uncommitted) == 0 || r.group.Commits == nil || r.group.Shares() || grown {
		return Fix{
			Advice:   "Restart one member to force a rebalance." + check,
			Commands: []string{a.partita("group describe", r.group.Name)},
		}
	}
	return Fix{
		Advice: "Stop the members, have the group start there at the oldest record, and start them. A rebalance " +
			"alone would skip those records under auto.offset.reset=latest." + check,
		Commands: []string{a.startAtOldest(r, uncommitted)},
	}
}

// retentionFix saves what can be saved for a group that has lost records in some partitions, or is about to.
func (a *audit) retentionFix(r *reading, lost []int32) Fix {
	var fix Fix
	settings := r.topic.Settings
	switch {
	case len(lost) == 0:
		fix.Advice = "Double the retention while the group catches up, if the disks have room."
		if settings.RetentionBytes > 0 {
			fix.Advice += " retention.bytes may delete them sooner."
		}
		fix.Commands = a.configure([]*admin.Topic{r.topic}, "--set",
			fmt.Sprint("retention.ms=", 2*settings.Retention.Milliseconds()))
	case r.group.Shares():
		fix.Advice = "Replay the records from their source, and keep records for longer."
	default:
		fix.Advice = "While the group is stopped, move it to the oldest record that is left, or it may skip the " +
			"rest when it starts. Replay the lost ones from their source, and keep records for longer."
		fix.Commands = []string{a.startAtOldest(r, lost)}
	}
	switch {
	case r.active() && len(lost) > 0 && !r.group.Shares():
		fix.Advice = "Find out why it does not commit. " + fix.Advice
	case !r.active() && r.group.Shares(): // which never expires
		fix.Advice = "No member reads this topic: delete the group if it is abandoned. " + fix.Advice
	case !r.active():
		fix.Advice = "No member reads this topic: let the commits expire if the group is abandoned. " + fix.Advice
	}
	return fix
}

// warnOfRekeying is for a topic whose keys are its records' identity.
func (a *audit) warnOfRekeying(t *admin.Topic) string {
	_, apps := a.tiedTo([]*admin.Topic{t})
	if t.Compacted() || len(a.config.partners(t.Name))+len(apps) > 0 {
		return " Compaction, a join or an application's state depends on these keys, so give other keys or " +
			"another partitioner only to a new topic."
	}
	return ""
}
