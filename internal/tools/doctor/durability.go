package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

const safeReplicas = 3

func checkFewReplicas(a *audit) {
	if !a.applies(a.config.Profile != Dev, "the profile is dev") ||
		!a.applies(len(a.Brokers)+len(a.down) >= safeReplicas, "there are fewer than 3 brokers") {
		return
	}
	all := a.judgedTopics(func(*admin.Topic) bool { return true })
	report := func(severity Severity, replicas int, consequence string, test func(*admin.Topic) bool) {
		topics := slices.DeleteFunc(slices.Clone(all), func(t *admin.Topic) bool {
			return t.ReplicationFactor() != replicas || !test(t)
		})
		if len(topics) == 0 {
			return
		}
		a.report(Finding{
			Severity: severity, Subject: about(topics...),
			Summary: fmt.Sprintf("Only %s, in a cluster that has room for %d.",
				words.Count(replicas, "replica"), safeReplicas),
			Measure:     measure(replicas, safeReplicas, "replicas"),
			Consequence: consequence,
			Fix:         a.reassign("Raise the replica count to 3.", a.even(topics, safeReplicas), "--replicas", "3"),
		})
	}
	report(Error, 1,
		"A broker's restart stops the groups and transactions that it coordinates, and a lost disk loses their state.",
		func(t *admin.Topic) bool { return kafka.IsInternalTopic(t.Name) })
	report(Warning, 1, "A broker's restart takes its partitions offline, and a lost disk loses their records.",
		func(t *admin.Topic) bool { return !kafka.IsInternalTopic(t.Name) })
	report(Info, 2, "While one broker is down, writes either stop or have a single copy.", func(*admin.Topic) bool {
		return true
	})
}

func checkMinISR(a *audit) {
	type shape struct{ minISR, replicas int }
	alike := map[shape][]*admin.Topic{}
	var shapes []shape
	for _, t := range a.judgedTopics(hasSettings) {
		s := shape{t.Settings.MinISR, t.ReplicationFactor()}
		if alike[s] == nil {
			shapes = append(shapes, s)
		}
		alike[s] = append(alike[s], t)
	}
	for _, s := range shapes {
		f := Finding{
			Subject: about(alike[s]...),
			Summary: fmt.Sprintf("min.insync.replicas is %d, with %s.", s.minISR, words.Count(s.replicas, "replica")),
		}
		better := max(s.replicas-1, 1)
		switch {
		case s.minISR > s.replicas && !a.CapsMinISR:
			f.Severity = Error
			f.Consequence = "Before Kafka 3.7, which these brokers seem to be, every write with acks=all is refused."
		case s.minISR >= s.replicas && s.replicas > 1:
			f.Severity, f.Consequence = Warning, "Restarting any one of their brokers stops writes with acks=all."
		case s.minISR == 1 && s.replicas >= safeReplicas:
			f.Severity = Info
			f.Consequence = "A write with acks=all can be acknowledged with a single copy."
			better = 2
		default:
			continue
		}
		f.Measure = measure(s.minISR, better, "in-sync replicas required")
		f.Fix = a.minISRFix(alike[s], s.replicas, better)
		a.report(f)
	}
}

func checkUnclean(a *audit) {
	topics := a.judgedTopics(func(t *admin.Topic) bool { return t.Settings != nil && t.ReplicationFactor() > 1 })
	a.applies(len(topics) > 0, "no topic has a second replica")
	topics = slices.DeleteFunc(topics, func(t *admin.Topic) bool {
		return !t.Settings.Unclean || !t.Settings.UncleanOnTopic && a.config.Profile == Managed
	})
	if len(topics) == 0 {
		return
	}
	fix := Fix{
		Advice:   "Turn it off, unless being available matters more than the records.",
		Commands: a.configure(topics, "--set", "unclean.leader.election.enable=false"),
	}
	if slices.ContainsFunc(topics, func(t *admin.Topic) bool { return !t.Settings.UncleanOnTopic }) {
		fix.Advice += " It is also the brokers' default, which new topics inherit."
	}
	a.report(Finding{
		Severity: Warning, Subject: about(topics...), Summary: "unclean.leader.election.enable is on.",
		Measure: measure(len(topics), 0, "topics"),
		Consequence: "A replica that is out of sync may become leader, " +
			"and the acknowledged records that it lacks are lost.",
		Fix: fix,
	})
}

func checkRacks(a *audit) {
	rackOf := map[int32]string{}
	for _, b := range a.Brokers {
		if b.Rack != "" {
			rackOf[b.ID] = b.Rack
		}
	}
	racks := len(distinct(slices.Collect(maps.Values(rackOf))))
	if racks == 1 && !a.can(len(a.down) == 0, brokerDown) ||
		!a.applies(racks > 1, "the brokers do not name two racks") {
		return
	}
	lacksRack := func(p *admin.Partition) bool {
		return slices.ContainsFunc(p.Replicas, func(id int32) bool { return rackOf[id] == "" })
	}
	crowded := func(p *admin.Partition) bool {
		var used []string
		for _, id := range p.Replicas {
			used = append(used, rackOf[id])
		}
		return !p.Moving() && !lacksRack(p) && len(distinct(used)) < min(len(used), racks)
	}
	var misplaced []*admin.Topic
	count := 0
	for t := range a.topics() {
		switch {
		case slices.ContainsFunc(t.Partitions, (*admin.Partition).Moving):
			a.cannotJudge(about(t), reassigning)
		case slices.ContainsFunc(t.Partitions, lacksRack):
			a.cannotJudge(about(t), "a replica's broker names no rack (start it, with broker.rack set)")
		case a.applies(t.ReplicationFactor() > 1, "no topic has a second replica"):
			a.judged()
		}
		partitions := slices.DeleteFunc(slices.Clone(t.Partitions), func(p *admin.Partition) bool {
			return !crowded(p)
		})
		if len(partitions) > 0 {
			misplaced = append(misplaced, &admin.Topic{Name: t.Name, Partitions: partitions})
			count += len(partitions)
		}
	}
	if count > 0 {
		a.report(Finding{
			Severity: Warning, Subject: about(misplaced...),
			Summary: fmt.Sprintf("%s %s several replicas in one rack and none in another of the %d.",
				words.Count(count, "partition"), agree(count, "has", "have"), racks),
			Measure:     measure(count, 0, "partitions"),
			Consequence: "Losing that rack stops their writes, or takes them offline.",
			Fix:         a.reassign("Spread them over the racks.", a.even(misplaced, 0)),
		})
	}
}

func checkThrottles(a *audit) {
	if !a.applies(a.config.Profile != Managed, "the provider manages throttles") ||
		!a.can(!a.Reassigning, reassigning) {
		return
	}
	a.judgedBrokers()
	topics := a.topicsWhere(func(t *admin.Topic) bool { return t.Settings != nil && t.Settings.Throttled })
	subject := about(topics...)
	commands := a.configure(topics, "--delete", "leader.replication.throttled.replicas",
		"--delete", "follower.replication.throttled.replicas")
	for _, b := range a.Brokers {
		if b.Throttled {
			subject.Brokers = append(subject.Brokers, b.ID)
			commands = append(commands, a.kafkaTool("kafka-configs", "--alter", "--broker", fmt.Sprint(b.ID),
				"--delete-config", "leader.replication.throttled.rate,follower.replication.throttled.rate"))
		}
	}
	if len(commands) > 0 {
		a.report(Finding{
			Severity: Warning, Subject: subject,
			Summary:     "Replication is throttled, but no partition is being reassigned.",
			Measure:     measure(len(commands), 0, "throttled topics and brokers"),
			Consequence: "A replica that falls out of sync catches up slowly, or never.",
			Fix:         Fix{Advice: "Remove the throttle.", Commands: commands},
		})
	}
}
