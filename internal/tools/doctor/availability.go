package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

func (a *audit) isUp(id int32) bool {
	return slices.ContainsFunc(a.Brokers, func(b *admin.Broker) bool { return b.ID == id })
}

// findDown returns the brokers that hold replicas and are not up.
func (a *audit) findDown() []int32 {
	holders := map[int32]bool{}
	for _, t := range a.Topics {
		for _, p := range t.Partitions {
			for _, id := range p.Replicas {
				holders[id] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(holders)), a.isUp)
}

// damage counts the partitions that one cause has hit.
type damage struct {
	topics     []string
	partitions int
	grave      int // of those, the ones without a leader, or below min.insync.replicas
}

func (d *damage) add(t *admin.Topic, grave bool) {
	if len(d.topics) == 0 || d.topics[len(d.topics)-1] != t.Name {
		d.topics = append(d.topics, t.Name)
	}
	d.partitions++
	if grave {
		d.grave++
	}
}

func (d *damage) String() string {
	return words.Count(d.partitions, "partition") + " of " + words.Some(d.topics, maxNames)
}

func checkOffline(a *audit) {
	failed := map[int32]*damage{} // by broker that is up
	for _, b := range a.Brokers {
		if slices.ContainsFunc(b.Dirs, func(d admin.LogDir) bool { return d.Offline }) {
			failed[b.ID] = &damage{}
		}
	}
	var leaderless damage
	var absent []int32
	for t := range a.topics() {
		a.judged()
		for _, p := range t.Partitions {
			explained := false
			for _, id := range p.OfflineReplicas {
				if a.isUp(id) {
					entry(failed, id).add(t, p.Leader < 0)
					explained = true
				}
			}
			if p.Leader < 0 && !explained {
				leaderless.add(t, true)
				absent = append(absent, slices.DeleteFunc(slices.Clone(p.Replicas), a.isUp)...)
			}
		}
	}
	if leaderless.partitions > 0 {
		a.reportLeaderless(&leaderless, distinct(absent))
	}
	for _, b := range a.Brokers {
		if failed[b.ID] != nil {
			a.reportFailedStorage(b, failed[b.ID])
		}
	}
}

// are writes "Broker 3 is down".
func are(brokers []int32, state string) string {
	return listed("Broker", texts(brokers)) + agree(len(brokers), " is ", " are ") + state
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

func (a *audit) reportLeaderless(d *damage, absent []int32) {
	f := Finding{
		Severity: Error, Subject: Subject{Topics: d.topics},
		Summary:     fmt.Sprintf("%s %s no leader.", d, agree(d.partitions, "has", "have")),
		Measure:     measure(d.partitions, 0, "partitions without a leader"),
		Consequence: "They can be neither written nor read.",
		Fix: Fix{
			Advice: "Their brokers are up, so look in the controller's log for why it elects none. " +
				"An unclean election would lose records.",
			Commands: []string{a.partita("cluster status", "")},
		},
	}
	if len(absent) > 0 {
		f.Subject.Brokers = a.down
		f.Summary = are(a.down, "down") + ", so " + f.Summary
		f.Fix.Advice = "Start " + Subject{Brokers: absent}.String() +
			" again. Leaders return by themselves; an unclean election would lose records."
	}
	a.report(f)
}

func (a *audit) reportFailedStorage(b *admin.Broker, d *damage) {
	var paths []string
	for _, dir := range b.Dirs {
		if dir.Offline {
			paths = append(paths, dir.Path)
		}
	}
	summary := "Its storage has failed"
	if len(paths) > 0 {
		summary += " in " + words.Some(paths, maxNames)
	}
	if d.partitions > 0 {
		summary += fmt.Sprintf(", which costs %s a replica and %s of them the leader", d, words.Number(d.grave))
	}
	a.report(Finding{
		Severity: Error, Subject: Subject{Brokers: []int32{b.ID}, Topics: d.topics}, Summary: summary + ".",
		Measure:     measure(max(len(paths), 1), 0, "failed log directories"),
		Consequence: "The replicas there serve nothing and copy nothing.",
		Fix: Fix{
			Advice: "The broker's log names the fault. Repair the disk, and restart the broker. Replace it only " +
				"if all its partitions have a leader elsewhere: for the others it may hold the only copy.",
		},
	})
}

func checkUnderReplicated(a *audit) {
	var byDown damage
	var absent []int32
	byLagging := map[int32]*damage{}
	for t := range a.topics() {
		if slices.ContainsFunc(t.Partitions, func(p *admin.Partition) bool { return p.Leader < 0 }) {
			a.cannotJudge(about(t), "a partition has no leader to be in sync with (mend that first)")
		} else if a.applies(t.ReplicationFactor() > 1, "no topic has a second replica") {
			a.judged()
		}
		for _, p := range t.Partitions {
			missing := p.Missing()
			if p.Leader < 0 || len(missing) == 0 {
				continue
			}
			grave := t.Settings != nil && len(p.ISR) < min(t.Settings.MinISR, len(p.Replicas)-len(p.Adding))
			for _, id := range missing {
				if a.isUp(id) {
					entry(byLagging, id).add(t, grave)
				}
			}
			if gone := slices.DeleteFunc(missing, a.isUp); len(gone) > 0 {
				byDown.add(t, grave)
				absent = append(absent, gone...)
			}
		}
	}
	if byDown.partitions > 0 {
		a.reportShort(&byDown, distinct(absent), "down",
			"Start what is down. If a broker is gone for good, "+
				"`partita cluster decommission` moves its replicas to others.")
	}
	for _, id := range slices.Sorted(maps.Keys(byLagging)) {
		a.reportShort(byLagging[id], []int32{id}, "out of sync",
			"Check its disk, its network and any replication throttle. After a restart it only needs time.")
	}
}

func (a *audit) reportShort(d *damage, brokers []int32, state, advice string) {
	f := Finding{
		Severity: Warning, Subject: Subject{Brokers: brokers, Topics: d.topics},
		Summary: fmt.Sprintf("%s, so %s %s a replica", are(brokers, state), d,
			agree(d.partitions, "lacks", "lack")),
		Measure:     measure(d.partitions, 0, "under-replicated partitions"),
		Consequence: "One more failure may stop writes or take them offline.",
		Fix:         Fix{Advice: advice, Commands: []string{a.partita("cluster status", "")}},
		causes:      []cause{{Offline, Subject{Brokers: brokers}}},
	}
	if d.grave > 0 {
		f.Severity, f.Consequence = Error, "Below min.insync.replicas, writes with acks=all are refused."
		f.Summary += fmt.Sprintf(", and %s %s below min.insync.replicas",
			words.Number(d.grave), agree(d.grave, "is", "are"))
	}
	if _, unknown := a.gap(admin.Reassignments); unknown && a.isUp(brokers[0]) {
		f.Confidence = Likely
	}
	f.Summary += "."
	a.report(f)
}
