package doctor

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

// metadataRefresh is how long a Java consumer may take to notice a new partition.
const metadataRefresh = 5 * time.Minute

// idleMembers counts the members that have no partition, apart from those that
// a resize's withheld partitions are due to.
func idleMembers(g *admin.Group) (idle int) {
	for _, m := range g.Members {
		if m.PartitionCount() == 0 {
			idle++
		}
	}
	for _, withheld := range g.Withheld {
		idle -= len(withheld)
	}
	return max(idle, 0)
}

// settledGroups yields the groups of some kind whose assignment stands.
func (a *audit) settledGroups(isOfKind func(*admin.Group) bool, otherwise string) iter.Seq2[*admin.Group, []*reading] {
	a.applies(false, otherwise)
	return func(yield func(*admin.Group, []*reading) bool) {
		for g, readings := range a.groups() {
			switch {
			case !isOfKind(g):
			case g.Stable():
				if !yield(g, readings) {
					return
				}
			case len(g.Members) > 0 || g.ProtocolType == "consumer" && len(g.OpaqueMembers) > 0:
				a.cannotJudge(groupSubject(g), "a rebalance is under way (look again)")
			}
		}
	}
}

// isPlain reports whether a group's members are consumers that each have partitions to themselves.
func isPlain(g *admin.Group) bool { return !g.Streams && !g.Shares() }

func subscribed(readings []*reading) (topics []*admin.Topic) {
	for _, r := range readings {
		if len(r.members) > 0 {
			topics = append(topics, r.topic)
		}
	}
	return topics
}

func checkIdleMembers(a *audit) {
	for g, readings := range a.settledGroups(isPlain, "no consumer group has members") {
		a.judged()
		idle, topics := idleMembers(g), subscribed(readings)
		if idle == 0 || len(topics) == 0 {
			continue
		}
		f := Finding{
			Severity: Info, Subject: groupSubject(g, topics...),
			Summary: fmt.Sprintf("%s of its %s %s no partition",
				words.Number(idle), words.Count(len(g.Members), "member"), agree(idle, "has", "have")),
			Measure:     measure(idle, 1, "idle members"),
			Consequence: "A partition has one reader in a group, so the rest only stand by.",
			Fix:         Fix{Advice: "Run fewer members, unless they are meant as standbys."},
			causes: []cause{
				{UnownedPartitions, groupSubject(g)}, {RangeAssignor, groupSubject(g)},
				{TooFewPartitions, groupSubject(g)},
			},
		}
		late := slices.IndexFunc(readings, func(r *reading) bool {
			return slices.ContainsFunc(r.topic.Partitions, r.behind)
		})
		switch {
		case late >= 0:
			r := readings[late]
			t := r.topic
			f.Severity, f.Measure.Threshold = Warning, 0
			f.Summary += ", while others are behind"
			f.Consequence = "A partition has one reader in a group, so more members cannot help it catch up."
			f.Fix = a.resize(multiple(len(t.Active()), len(t.Active())+idle), t)
			if f.Fix.Risk == Irreversible { // and so no copy, which spreads it
				f.Fix.Advice += " New partitions take none of the backlog."
			}
			if len(r.on(frozen)) == 0 && a.areHot(t, r.where(r.behind)) {
				f.causes = append(f.causes, cause{HotPartition, about(t)})
			}
			f.causes = append(f.causes, cause{GroupLag, r.subject()})
		case idle == 1:
			continue // a standby
		case slices.ContainsFunc(readings, func(r *reading) bool { return r.active() && !r.keepsUp() }):
			f.Summary += ", while records wait"
			f.Fix = Fix{
				Advice: "Keep them until the group has caught up. If its lag rises, " +
					"the topic needs more partitions, which a watch tells.",
				Commands: []string{a.partita("doctor", "", "--topic="+topics[0].Name, "--watch", "1m")},
			}
		}
		f.Summary += "."
		a.suggestShareGroup(&f.Fix, g, topics)
		a.report(f)
	}
}

func checkRangeAssignor(a *audit) {
	// In a rebalance the assignor is not named.
	mayUseRange := func(g *admin.Group) bool { return isPlain(g) && (g.Assignor == "range" || g.Assignor == "") }
	for g, readings := range a.settledGroups(mayUseRange, "no group uses the range assignor") {
		a.judged()
		topics := subscribed(readings)
		joined := slices.ContainsFunc(topics, func(t *admin.Topic) bool {
			return slices.ContainsFunc(a.config.partners(t.Name), func(name string) bool {
				return slices.Contains(names(topics), name)
			})
		})
		if g.Assignor != "range" || idleMembers(g) == 0 || joined {
			continue
		}
		most := 0
		for _, m := range g.Members {
			if lateMember(m, readings...) {
				most = max(most, m.PartitionCount())
			}
		}
		if most < 2 {
			continue
		}
		a.report(Finding{
			Severity: Warning, Subject: groupSubject(g, topics...),
			Summary: fmt.Sprintf("The range assignor leaves %s idle, while one with %s is behind.",
				words.Count(idleMembers(g), "member"), words.Count(most, "partition")),
			Measure:     measure(most, 2, "partitions of a lagging member"),
			Consequence: "It deals out each topic from the first member on, so the last members never get work.",
			Fix: Fix{
				Advice: "Put the cooperative sticky assignor first in partition.assignment.strategy, and keep range " +
					"after it until every member has restarted. Or set group.remote.assignor to uniform. " +
					"If the group joins these topics it needs range: declare that with --join.",
			},
		})
	}
}

func checkUnowned(a *audit) {
	notStreams := func(g *admin.Group) bool { return !g.Streams }
	for g, readings := range a.settledGroups(notStreams, "no consumer group has members") {
		a.judged()
		for _, r := range readings {
			a.reportWithheld(r)
			unowned := unownedIn(a.Snapshot, g.Name, r.topic.Name)
			if len(unowned) == 0 {
				continue
			}
			f := Finding{
				Severity: Warning, Subject: r.subject(), Confidence: Likely,
				Summary: fmt.Sprintf("No member reads %s.", numbered(unowned)),
				Measure: measure(len(unowned), 0, "partitions without a reader"),
				Consequence: "Records there wait. After partitions are added this can last 5 minutes, " +
					"and then auto.offset.reset=latest skips them.",
				Fix: a.unownedFix(r, unowned),
			}
			if g.Shares() {
				f.Consequence = "Records there wait. The broker assigns a partition once it has stored the group's " +
					"state for it, which should take seconds."
				f.Fix.Advice = "Look again in a minute. If it lasts, look in the log of the group's coordinator."
			} else if slices.Contains(g.Grown, r.topic.Name) {
				f.Consequence = "Records there wait. The topic has grown, and for some seconds after a release from " +
					"a hold this is normal."
				f.Fix.Advice = "Look again in half a minute. If it lasts, restart one member to force a rebalance."
			}
			if isUnwrittenEnd(r.topic, unowned) {
				f.Severity = Info
				f.Consequence = "No record waits there yet. After partitions are added, members can take 5 minutes " +
					"to notice."
			}
			if a.outlasts(metadataRefresh, func(look *admin.Snapshot) bool {
				return len(without(unowned, unownedIn(look, g.Name, r.topic.Name))) < len(unowned)
			}) {
				f.Severity = Error
				f.Confidence = Certain
				f.Consequence = "Records there have waited for over 5 minutes, and will until they expire."
			}
			a.report(f)
		}
	}
}

// isUnwrittenEnd reports whether these are a topic's last partitions, and have never had a record.
func isUnwrittenEnd(t *admin.Topic, partitions []int32) bool {
	last := t.Active()[len(t.Active())-len(partitions):]
	return partitions[0] > 0 && last[0].Number == partitions[0] &&
		!slices.ContainsFunc(last, func(p *admin.Partition) bool { return p.Log == nil || p.Log.End > 0 })
}

// reportWithheld explains what would otherwise look like idle members, unowned partitions and a stuck group.
func (a *audit) reportWithheld(r *reading) {
	if withheld := r.group.Withheld[r.topic.Name]; len(withheld) > 0 {
		a.report(Finding{
			Severity: Info, Subject: r.subject(),
			Summary: fmt.Sprintf(
				"A resize withholds %s until the group has read the older records of their keys.", numbered(withheld)),
			Measure:         measure(len(withheld), 0, "withheld partitions"),
			explainsNothing: true,
			Consequence:     "That keeps each key in order. Meanwhile members may idle, and records there wait.",
			Fix: Fix{
				Advice:   "None is needed: the hold ends by itself.",
				Commands: []string{a.partita("group describe", r.group.Name)},
			},
		})
	}
}
