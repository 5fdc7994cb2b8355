package doctor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	// defaultTransactionTimeout is Kafka's transaction.max.timeout.ms.
	defaultTransactionTimeout = 15 * time.Minute
	transactionGrace          = 5 * time.Minute
)

func checkLag(a *audit) {
	a.applies(false, "no group has members")
	for _, readings := range a.groups() {
		for _, r := range readings {
			if !r.active() {
				continue
			}
			if stalled := distinct(slices.Concat(r.on(frozen), r.on(losing))); len(stalled) > 0 {
				a.judged()
				a.reportLag(r, stalled)
			} else if doubt := r.doubt(); doubt != "" {
				a.cannotJudge(r.subject(), doubt)
			} else {
				a.judged()
			}
		}
	}
}

func (r *reading) lagOn(partitions []int32) (lag int64) {
	for _, number := range partitions {
		lag += r.group.PartitionLag(r.topic, r.topic.Partitions[number]).AtLeast
	}
	return lag
}

func (a *audit) reportLag(r *reading, stalled []int32) {
	g, waiting := r.group, r.lagOn(stalled)
	f := Finding{
		Severity: Warning, Subject: r.subject(), Confidence: Likely,
		Summary: fmt.Sprintf("It is losing ground on %s, with %s waiting.",
			numbered(stalled), words.Count(waiting, "record")),
		Measure:     measure(waiting, 0, "records waiting"),
		Consequence: "The delay grows until retention deletes records that were never read.",
		Fix: Fix{
			Advice:   "Add members, up to one for each partition, or make the handler faster.",
			Commands: []string{a.partita("group describe", g.Name)},
		},
		causes: a.lagCauses(r, stalled),
	}
	switch {
	case len(r.on(losing)) == 0:
		f.Summary = fmt.Sprintf("The %s does not move on %s, with %s waiting.",
			commitOf(g), numbered(stalled), words.Count(waiting, "record"))
		f.Fix.Advice = "Look in the members' logs for a record that they keep retrying, or a handler that hangs. " +
			"One that takes minutes over the records of a poll looks the same."
	case g.Shares():
		f.Fix.Advice = shareLagAdvice
	case len(r.members) >= len(r.topic.Active()):
		f.Fix.Advice = "More members cannot help, since a partition has one reader. Make the handler faster, " +
			"and look for a slow member or a hot key there."
	}
	switch lag, known := g.TopicLag(r.topic).Records(); {
	case !known:
		f.Summary += " The lag in the whole topic is unknown."
	case lag != waiting:
		f.Summary += fmt.Sprintf(" The lag in the whole topic is %s.", words.Number(lag))
	}
	a.report(f)
}

func (a *audit) lagCauses(r *reading, stalled []int32) []cause {
	var causes []cause
	if len(without(stalled, unownedIn(a.Snapshot, r.group.Name, r.topic.Name))) == 0 {
		causes = append(causes, cause{UnownedPartitions, r.subject()})
	}
	if len(r.on(frozen)) == 0 && a.areHot(r.topic, stalled) {
		causes = append(causes, cause{HotPartition, about(r.topic)})
	}
	return append(causes, cause{TooFewPartitions, r.subject()}, cause{RangeAssignor, r.subject()})
}

func (a *audit) areHot(t *admin.Topic, partitions []int32) bool {
	return len(without(partitions, a.skew(t).hot())) == 0
}

func checkTooFew(a *audit) {
	notShared := func(g *admin.Group) bool { return !g.Shares() }
	for g, readings := range a.settledGroups(notShared, "no consumer group has members") {
		for _, r := range readings {
			if !r.active() {
				continue
			}
			// A commit that stands still is a broken consumer, which more partitions would not mend.
			behind, count := r.on(losing), len(r.topic.Active())
			switch atLimit := r.isAtLimit(readings) && len(unownedIn(a.Snapshot, g.Name, r.topic.Name)) == 0; {
			case atLimit && 2*len(behind) > count:
				a.judged()
				a.reportTooFew(r, behind, subscribed(readings))
			case atLimit && 2*(len(behind)+len(r.on(unclear))) > count:
				a.cannotJudge(r.subject(), r.doubt())
			default:
				a.judged()
			}
		}
	}
}

// isAtLimit reports whether more members could not relieve those that read the topic: none has two of its
// partitions, or one of another topic on which it is behind too.
func (r *reading) isAtLimit(all []*reading) bool {
	return len(r.group.Withheld[r.topic.Name]) == 0 && !slices.ContainsFunc(r.members, func(m admin.Member) bool {
		active := 0
		for _, number := range m.Assigned[r.topic.Name] {
			if int(number) < len(r.topic.Active()) {
				active++
			}
		}
		others := slices.DeleteFunc(slices.Clone(all), func(other *reading) bool { return other == r })
		return active > 1 || active == 1 && !r.group.Streams && lateMember(m, others...)
	})
}

func (a *audit) reportTooFew(r *reading, behind []int32, topics []*admin.Topic) {
	count := len(r.topic.Active())
	fix := a.resize(multiple(count, max(2*count, len(r.members))), r.topic)
	if len(r.members) > count {
		fix.Advice += " The idle members then get work."
	} else {
		fix.Advice += " Then add members."
	}
	fix.Advice += " A faster handler would help without that, and also with the backlog."
	a.suggestShareGroup(&fix, r.group, topics)
	a.report(Finding{
		Severity: Warning, Subject: r.subject(), Confidence: Likely,
		Summary: fmt.Sprintf("Every partition has a member to itself, and still %s of the %s %s further behind.",
			words.Number(len(behind)), words.Number(count), agree(len(behind), "falls", "fall")),
		Measure:     measure(100*ratio(len(behind), count), 50, "percent of partitions losing ground"),
		Consequence: "The group cannot scale out: members beyond the count of partitions idle.",
		Fix:         fix,
	})
}

func checkRetention(a *audit) {
	a.applies(false, "no group reads a topic that is not compacted")
	lacksOffsets := map[*admin.Topic]bool{}
	for t := range a.readers {
		lacksOffsets[t] = slices.ContainsFunc(t.Partitions, func(p *admin.Partition) bool {
			return p.Log == nil || p.Log.At == nil
		})
	}
	for _, readings := range a.groups() {
		for _, r := range readings {
			if r.topic.Settings != nil && !r.topic.Compacted() {
				a.noteRetentionVerdict(r, lacksOffsets[r.topic])
				a.reportRetention(r)
			}
		}
	}
}

// noteRetentionVerdict needs to know, wherever records are, how far the group has read and how old the rest is.
// A group without members costs only its commits, since a large topic may have many such groups.
func (a *audit) noteRetentionVerdict(r *reading, lacksOffsets bool) {
	unplaced := func(p *admin.Partition) bool {
		_, placed := positionOf(r.group, r.topic, p)
		return !placed && p.Log.Start < p.Log.End
	}
	lagsUndated := func(number int32) bool {
		at, placed := positionIn(a.Snapshot, r.group.Name, r.topic.Name, number)
		return placed && at.lag > slackOf(r.topic.Partitions[number]) && r.topic.Partitions[number].Log.First.IsZero()
	}
	committed := slices.Collect(maps.Keys(r.group.Commits[r.topic.Name]))
	switch {
	case lacksOffsets || r.group.Commits == nil:
		a.cannotJudge(r.subject(), noOffsets)
	case r.active() && slices.ContainsFunc(r.topic.Partitions, unplaced):
		a.cannotJudge(r.subject(), notCommitted)
	case r.topic.Settings.Expiring() > 0 && slices.ContainsFunc(committed, lagsUndated):
		a.cannotJudge(r.subject(), undated)
	default:
		a.judged()
	}
}

func (a *audit) reportRetention(r *reading) {
	var lost, expiring []int32
	var lostRecords int64
	settings, group := r.topic.Settings, r.group.Name
	for _, number := range slices.Sorted(maps.Keys(r.group.Commits[r.topic.Name])) {
		now, ok := positionIn(a.Snapshot, group, r.topic.Name, number)
		if !ok {
			continue
		}
		p := r.topic.Partitions[number]
		moving := slices.ContainsFunc(a.Earlier, func(look *admin.Snapshot) bool {
			then, ok := positionIn(look, group, r.topic.Name, p.Number)
			return ok && then.commit != now.commit
		})
		if gone := a.deletedUnread(now, p); gone > slackOf(p) && !moving {
			lost, lostRecords = append(lost, p.Number), lostRecords+gone
		} else if age := settings.Expiring(); age > 0 && r.waitsLonger(p, age) {
			expiring = append(expiring, p.Number)
		}
	}
	f := Finding{Subject: r.subject(), Confidence: Likely}
	switch {
	case len(lost) > 0:
		f.Severity, f.Measure = Error, measure(lostRecords, 0, "records deleted unread")
		f.Summary = fmt.Sprintf("%s of %s %s deleted before the group read them.",
			words.Count(lostRecords, "record"), numbered(lost), agree(lostRecords, "was", "were"))
		f.Consequence = "The group will never see them, and with auto.offset.reset=latest it skips the rest too."
		if r.group.Shares() {
			f.Consequence = "The group will never see them."
		}
	case len(expiring) > 0:
		f.Severity, f.Measure = Warning, measure(len(expiring), 0, "partitions past 80 percent of retention")
		f.Summary = fmt.Sprintf("Unread records in %s are over %s old, and retention is %s.",
			numbered(expiring), span(settings.Expiring()), span(settings.Retention))
		f.Consequence = "They will be deleted unread unless the group gets to them first."
	default:
		return
	}
	f.Fix = a.retentionFix(r, lost)
	if !r.active() {
		f.Severity = Info
	}
	a.report(f)
}

// openedLately reports whether a watch saw a partition's stable offset move, whatever the timestamps say.
func (a *audit) openedLately(t *admin.Topic, p *admin.Partition) bool {
	return slices.ContainsFunc(a.Earlier, func(look *admin.Snapshot) bool {
		then := look.Partition(t.Name, p.Number)
		return then != nil && then.Log != nil && (then.Log.Stable < p.Log.Stable || then.Log.Stable == then.Log.End)
	})
}

func checkTransactions(a *audit) {
	var timeout time.Duration
	for _, b := range a.Brokers {
		timeout = max(timeout, b.MaxTransactionTimeout)
	}
	if timeout == 0 {
		timeout = defaultTransactionTimeout
	}
	for t := range a.topics() {
		a.judged()
		var blocked []int32
		var oldest time.Duration
		var hidden kafka.Offset
		for _, p := range t.Partitions {
			for _, producer := range p.Producers {
				age := a.Taken.Sub(producer.LastWrite)
				if p.Log == nil || producer.OpenSince != p.Log.Stable || age <= timeout+transactionGrace ||
					a.openedLately(t, p) {
					continue
				}
				blocked = append(blocked, p.Number)
				oldest = max(oldest, age)
				hidden = hidden + p.Log.End - p.Log.Stable
			}
		}
		if len(blocked) == 0 {
			continue
		}
		a.report(Finding{
			Severity: Warning, Subject: about(t), Confidence: Likely,
			Summary: fmt.Sprintf("A transaction on %s is still open, and its last record is %s old.",
				numbered(blocked), span(oldest)),
			Measure: measure(oldest.Minutes(), (timeout + transactionGrace).Minutes(), "minutes open"),
			Consequence: fmt.Sprintf(
				"read_committed consumers cannot pass it, which hides %s, and compaction stops there.",
				words.Count(hidden, "record")),
			Fix: a.hangingFix(t, t.Partitions[blocked[0]]),
		})
	}
}
