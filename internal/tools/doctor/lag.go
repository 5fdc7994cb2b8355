package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	risingLooks = 3
	// defaultTransactionTimeout is Kafka's transaction.max.timeout.ms.
	defaultTransactionTimeout = 15 * time.Minute
	transactionGrace          = 5 * time.Minute
)

// stall is how a group fails to keep up with a topic.
type stall struct {
	frozen []int32 // partitions whose commit stands still with records waiting
	losing []int32 // partitions that are read, but more slowly than they are written
	lag    int64   // on all of those
}

func (a *audit) stall(r *reading) (s stall) {
	for _, p := range r.topic.Partitions {
		now, ok := positionIn(a.Snapshot, r.group.Name, r.topic.Name, p.Number)
		if !ok || !r.active() || r.withheld(p) {
			continue
		}
		frozen := a.outlasts(admin.Behind, func(look *admin.Snapshot) bool {
			then, ok := positionIn(look, r.group.Name, r.topic.Name, p.Number)
			return ok && then.commit == now.commit && then.readable > slackOf(p)
		})
		rising, moved := a.trend(r, p, now)
		switch {
		case frozen || rising && !moved && r.late(p):
			s.frozen = append(s.frozen, p.Number)
		case rising && r.late(p):
			s.losing = append(s.losing, p.Number)
		default:
			continue
		}
		s.lag += now.lag
	}
	return s
}

// trend reports whether the lag rose from each of the last looks to the next, and whether the commit moved meanwhile.
func (a *audit) trend(r *reading, p *admin.Partition, now position) (rising, moved bool) {
	if len(a.Earlier) < risingLooks-1 {
		return false, false
	}
	next := now
	for _, look := range slices.Backward(a.Earlier[len(a.Earlier)-(risingLooks-1):]) {
		then, ok := positionIn(look, r.group.Name, r.topic.Name, p.Number)
		if !ok || then.readable >= next.readable {
			return false, false
		}
		next = then
	}
	return true, next.commit != now.commit
}

func checkLag(a *audit) {
	for g, readings := range a.groups() {
		for _, r := range readings {
			a.judged()
			s := a.stall(r)
			stalled := slices.Concat(s.frozen, s.losing)
			if len(stalled) == 0 {
				continue
			}
			f := Finding{
				Severity: Warning, Subject: r.subject(), Confidence: Likely,
				Summary: fmt.Sprintf("Over 5 minutes behind on %s and losing ground, with %s waiting.",
					numbered(stalled), words.Count(s.lag, "record")),
				Measure:     measure(s.lag, 0, "records waiting"),
				Consequence: "The delay grows until retention deletes records that were never read.",
				Fix: Fix{
					Advice:   "Add members, up to one for each partition, or make the handler faster.",
					Commands: []string{a.partita("group describe", g.Name)},
				},
				causes: a.lagCauses(r, stalled),
			}
			if g.Shares() {
				f.Fix.Advice = shareLagAdvice
			}
			if len(s.losing) == 0 {
				f.Summary = fmt.Sprintf("The %s does not move on %s, with %s waiting.",
					commitOf(g), numbered(stalled), words.Count(s.lag, "record"))
				f.Fix.Advice = "Look in the members' logs for a record that they keep retrying, " +
					"or a handler that hangs."
			}
			switch lag, known := g.TopicLag(r.topic).Records(); {
			case !known:
				f.Summary += " The lag in the whole topic is unknown."
			case lag != s.lag:
				f.Summary += fmt.Sprintf(" The lag in the whole topic is %s.", words.Number(lag))
			}
			a.report(f)
		}
	}
}

func (a *audit) lagCauses(r *reading, stalled []int32) []cause {
	var causes []cause
	if len(without(stalled, unownedIn(a.Snapshot, r.group.Name, r.topic.Name))) == 0 {
		causes = append(causes, cause{UnownedPartitions, r.subject()})
	}
	if hot := a.skew(r.topic).hottest; hot != nil && slices.Equal(stalled, []int32{hot.Number}) {
		causes = append(causes, cause{HotPartition, about(r.topic)})
	}
	return append(causes, cause{TooFewPartitions, r.subject()}, cause{RangeAssignor, r.subject()})
}

func checkTooFew(a *audit) {
	for g, readings := range a.groups() {
		hasSeveral := func(m admin.Member) bool { return m.PartitionCount() > 1 }
		if !g.Stable() || g.Shares() || slices.ContainsFunc(g.Members, hasSeveral) {
			continue
		}
		for _, r := range readings {
			a.judged()
			// A commit that stands still is a broken consumer, which more partitions would not mend.
			losing, count := len(a.stall(r).losing), len(r.topic.Active())
			if 2*losing <= count || len(g.Withheld[r.topic.Name]) > 0 ||
				len(unownedIn(a.Snapshot, g.Name, r.topic.Name)) > 0 {
				continue
			}
			fix := a.resize(multiple(count, max(2*count, len(r.members))), r.topic)
			fix.Advice += " Then add members. A faster handler would help without that, and also with the backlog."
			a.suggestShareGroup(&fix, g, subscribed(readings))
			a.report(Finding{
				Severity: Warning, Subject: r.subject(), Confidence: Likely,
				Summary: fmt.Sprintf(
					"Every partition has a member to itself, and still %s of the %s %s further behind.",
					words.Number(losing), words.Number(count), agree(losing, "falls", "fall")),
				Measure:     measure(100*ratio(losing, count), 50, "percent of partitions losing ground"),
				Consequence: "The group cannot scale out: more members would idle.",
				Fix:         fix,
			})
		}
	}
}

func checkRetention(a *audit) {
	for _, readings := range a.groups() {
		for _, r := range readings {
			if r.topic.Settings != nil && !r.topic.Compacted() {
				a.judged()
				a.reportRetention(r)
			}
		}
	}
}

func (a *audit) reportRetention(r *reading) {
	var lost, expiring []int32
	var lostRecords int64
	settings, group := r.topic.Settings, r.group.Name
	for _, p := range r.topic.Partitions {
		now, ok := positionIn(a.Snapshot, group, r.topic.Name, p.Number)
		if !ok {
			continue
		}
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
				if p.Log == nil || producer.OpenSince != p.Log.Stable || age <= timeout+transactionGrace {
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
