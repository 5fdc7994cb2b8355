package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/narrate"
)

// sealLimit is above the watch for late writes, and the time that a producer which wakes in it takes to switch.
const sealLimit = 30 * time.Minute

func (a *audit) resizedTopics() []*admin.Topic {
	topics := a.judgedTopics(func(t *admin.Topic) bool { return t.Resizing != nil })
	if len(topics) == 0 && a.onPartita() {
		a.applies(false, "no topic has been resized")
	}
	return topics
}

func checkStuckResizes(a *audit) {
	for _, t := range a.resizedTopics() {
		f := Finding{
			Severity: Warning, Subject: about(t), Measure: measure(1, 0, "stuck resizes"),
			Consequence: "It does not finish until that is mended, and no further resize can follow it.",
			Fix: Fix{
				Advice:   "Mend what it waits for. The broker then goes on by itself.",
				Commands: []string{a.partita("topic describe", t.Name)},
			},
		}
		isOverdue := func(g ext.Growth) bool { return len(narrate.Unsealed(g)) > 0 && a.Taken.Sub(g.At) > sealLimit }
		carry := narrate.Carrying(*t.Resizing)
		var said narrate.Remark
		switch waits := waitOf(t.Resizing.Progress); {
		case slices.ContainsFunc(t.Resizing.Growths, isOverdue):
			said, _ = narrate.Switch(*t.Resizing)
			f.Consequence = "The resize began over 30 minutes ago, and groups get no newer record of a moved key."
		case waits == ext.AwaitsUpgrade || waits == ext.AwaitsRoom || waits == ext.AwaitsNodes:
			said, _ = narrate.Next(*t.Resizing, a.Taken)
		case carry != nil && carry.Copied == carry.Partitions && carry.CleansAt == nil && a.lacksAReplica(t):
			said, _ = narrate.Carry(*t.Resizing, a.Taken)
		case waits == ext.AwaitsReaders:
			said, _ = narrate.Next(*t.Resizing, a.Taken)
			f.Severity, f.Consequence = Info, "Clients see the retired partitions until then."
		default:
			continue
		}
		f.Summary = said.Text
		a.report(f)
	}
}

// waitOf is empty unless a resize waits for something that time alone does not end.
func waitOf(p *ext.Progress) ext.Awaited {
	if p == nil || p.WaitsFor == nil || p.Until != nil {
		return ""
	}
	return *p.WaitsFor
}

func (a *audit) lacksAReplica(t *admin.Topic) bool {
	return slices.ContainsFunc(t.Partitions, func(p *admin.Partition) bool {
		return slices.ContainsFunc(p.Replicas, func(id int32) bool { return slices.Contains(a.down, id) })
	})
}

// checkBreaches forgets a resize after a week, since nothing undoes a breach.
func checkBreaches(a *audit) {
	report := func(t *admin.Topic, subject Subject, summary string, breaches int) {
		a.report(Finding{
			Severity: Warning, Subject: subject, Summary: summary, Measure: measure(breaches, 0, "breaches"),
			Consequence: "An application that keeps the last value it read may have an old one for such a key.",
			Fix: Fix{
				Advice:   "Check the results of what read it around the resize, or have it read those records again.",
				Commands: []string{a.partita("topic describe", t.Name)},
			},
		})
	}
	for _, t := range a.resizedTopics() {
		recent, breaches := false, 0
		for _, g := range t.Resizing.Growths {
			if a.Taken.Sub(g.At) <= admin.Week {
				recent, breaches = true, breaches+g.Breaches
			}
		}
		if breaches > 0 {
			report(t, about(t), fmt.Sprintf("A resize let newer records out %s without proof that the older ones "+
				"had been read.", words.Count(breaches, "time")), breaches)
		}
		for _, h := range a.Breached {
			if recent && h.Topic == t.Name && !a.ignores(h.Group) {
				summary := fmt.Sprintf("The group was given newer records %s before it had committed the older ones.",
					words.Count(h.Breaches, "time"))
				report(t, Subject{Group: &h.Group, Topics: []string{t.Name}}, summary, int(h.Breaches))
			}
		}
	}
}

func checkLoad(a *audit) {
	topics := a.judgedTopics(func(t *admin.Topic) bool { return t.Load != nil && t.Load.Target != nil })
	if len(topics) == 0 && a.onPartita() {
		a.applies(false, "no topic has a target: set resize.auto.target.records.per.second, "+
			"or wait until a group has been behind")
	}
	for _, t := range topics {
		if t.Load.Advice != nil && t.Goal == nil && t.Load.Partitions == len(t.Active()) {
			a.reportLoad(t, t.Load.Advice)
		}
	}
}

func (a *audit) reportLoad(t *admin.Topic, advice *ext.Advice) {
	f := Finding{
		Severity: Info, Subject: about(t), Confidence: Likely,
		Summary: fmt.Sprintf("Its load calls for %s in place of %s: %s.",
			words.Count(advice.To, "partition"), words.Number(t.Load.Partitions), advice.Because),
		Measure:     measure(t.Load.BusiestRate, *t.Load.Target, "records a second in the busiest partition"),
		Consequence: "The broker is about to resize it by itself.",
		Fix:         Fix{Advice: "None is needed."},
	}
	if len(advice.Obstacles) == 0 {
		a.report(f)
		return
	}
	var reasons []string
	for _, o := range advice.Obstacles {
		reasons = append(reasons, o.Reason)
	}
	f.Consequence = "The broker does not resize it by itself: " + strings.Join(reasons, "; ") + "."
	if advice.To > t.Load.Partitions {
		f.Severity = Warning
	}
	f.Fix = a.loadFix(t, advice)
	a.report(f)
}

// loadFix offers the resize by hand only where that would help, and nothing is known against it.
func (a *audit) loadFix(t *admin.Topic, advice *ext.Advice) Fix {
	ofThePolicy := []ext.ObstacleKind{ext.NotOptedIn, ext.OutOfBounds, ext.Resting, ext.Breached}
	var remedies []string
	byHand := true
	for _, o := range advice.Obstacles {
		if o.Kind == ext.HotKey {
			return Fix{Advice: "More partitions cannot help: " + o.Remedy + "."}
		}
		byHand = byHand && (slices.Contains(ofThePolicy, o.Kind) || o.Kind == ext.Compacted)
		if o.Remedy != "" && !slices.Contains(remedies, o.Remedy) {
			remedies = append(remedies, o.Remedy)
		}
	}
	if !byHand {
		return Fix{
			Advice:   "First " + strings.Join(remedies, "; and ") + ". The preview shows what a resize would do.",
			Commands: []string{a.partita("topic resize", t.Name, "--to", fmt.Sprint(advice.To), "--dry-run")},
		}
	}
	fix := a.resize(advice.To, t)
	if len(remedies) > 0 {
		fix.Advice += " To leave it to the broker, " + strings.Join(remedies, ", and ") + "."
	}
	return fix
}
